#pragma once

// The user data with which a node joins an EKS cluster.

#include <bivy/json.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::aws {

inline constexpr std::string_view kNodeConfigType = "application/node.eks.aws";
inline constexpr std::string_view kShellScriptType = "text/x-shellscript; charset=utf-8";

struct Taint {
  std::string key;
  std::optional<std::string> value;
  std::string effect;
};
BOOST_DESCRIBE_STRUCT(Taint, (), (key, value, effect))

/// What a node must know to join a cluster.
struct Membership {
  std::string clusterName;
  std::string endpoint;
  std::string certificate;
  std::string serviceCidr;
  /// If this is empty, the node derives it.
  std::string dnsIp;
  StringMap labels;
  std::vector<Taint> taints;
};

/// Returns the NodeConfig for nodeadm. It is JSON, which is YAML too and leaves no doubt about
/// quoting.
std::string nodeConfig(const Membership& membership);

/// Returns the kubelet's flags for the node's labels and taints.
std::vector<std::string> kubeletFlags(const Membership& membership);

/// Returns Bottlerocket's `settings.kubernetes`.
JsonObject bottlerocketSettings(const Membership& membership);

/// Refuses user data that is longer than EC2 takes.
Result<std::string> checkUserDataSize(std::string text);

struct MimePart {
  std::string_view type;
  std::string text;
};

std::string multipart(const std::vector<MimePart>& parts);

}  // namespace bivy::aws
