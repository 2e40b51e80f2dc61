#pragma once

// Limits of EBS and Kubernetes that need no call to check. Errors name a member of `field`.

#include <bivy/error.hpp>
#include <bivy/json.hpp>

namespace bivy::aws {

struct VolumeRequest {
  std::string type;
  /// The size in GiB; the snapshot's if absent.
  std::optional<int> size;
  std::optional<int> iops;
  std::optional<int> throughput;
  bool isRoot = false;
};

Result<> checkVolume(const VolumeRequest& volume, const std::string& field);

/// The syntax that the keys of labels and taints share.
Result<> checkKubernetesKey(const std::string& key, const std::string& field);
/// The syntax that their values share. A value may be empty.
Result<> checkKubernetesValue(const std::string& value, const std::string& field);
Result<> checkKubernetesLabels(const StringMap& labels, const std::string& field);

/// Refuses labels with which a kubelet does not start.
Result<> checkNodeLabels(const StringMap& labels, const std::string& field);

}  // namespace bivy::aws
