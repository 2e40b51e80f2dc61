#pragma once

// What the gates read of Jobs, pods and Resources, and the small writes that they share.

#include "agents/kube/api.hpp"
#include "core/policy/deletion.hpp"

#include <bivy/kube/client.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::gates {

inline const kube::Type kRequests{"autoscaling.x-k8s.io/v1", "ProvisioningRequest",
                                  "provisioningrequests"};
inline const kube::Type kWorkloads{"kueue.x-k8s.io/v1beta2", "Workload", "workloads"};

/// On a Job: the Resources that it needs, with commas.
inline constexpr const char* kResourcesAnnotation = "bivy.dev/resources";
/// On a Job: it holds its Resources, and its end is a result.
inline constexpr const char* kStartedAnnotation = "bivy.dev/started";
/// On a Job, until its result is on its Resources.
inline constexpr const char* kTestFinalizer = "bivy.dev/test";
/// On a Resource, before the name of a Job: an annotation with the result.
inline const std::string kResultPrefix = "test.bivy.dev/";
/// A request uses its Resource under this name, which no Job can have.
inline const std::string kRequestUser = "ProvisioningRequest";
inline const std::string kUsedByRequest = kInUsePrefix + kRequestUser;
/// On a Resource that was made for a ProvisioningRequest.
inline constexpr const char* kRequestAnnotation = "bivy.dev/provisioning-request";
inline constexpr const char* kRequestUidAnnotation = "bivy.dev/provisioning-request-uid";
/// Beside those, if a Workload of Kueue owns the request.
inline constexpr const char* kWorkloadAnnotation = "bivy.dev/workload";
inline constexpr const char* kWorkloadUidAnnotation = "bivy.dev/workload-uid";
/// On a Job that consumes such a Resource, until its result is written there.
inline constexpr const char* kConsumerFinalizer = "bivy.dev/consumer";

/// The result of a Job.
inline constexpr const char* kPassed = "Passed";
inline constexpr const char* kFailed = "Failed";
/// The reason of a request that has failed although its Resource is Ready.
inline constexpr const char* kNodesNotReady = "NodesNotReady";
/// Selects by field the pods that have not ended.
inline constexpr const char* kLivePods = "status.phase!=Succeeded,status.phase!=Failed";

/// When to look again even if nothing changes.
using Recheck = std::optional<Duration>;
/// Pods are not watched: a cluster has too many, and few of them matter here.
inline constexpr Duration kPodPoll = 3s;

/// Why a Resource will not serve, in the terms of a condition.
struct Trouble {
  std::string reason;
  std::string message;
};

struct JobView {
  explicit JobView(const Json& job);

  kube::Metadata metadata;
  bool isTest = false;
  std::vector<std::string> resources;
  /// The ProvisioningRequest that its pods consume.
  std::string request;
  bool suspended = false;
  bool passed = false;
  std::optional<Time> finishedAt;
  /// Its end is decided, but its pods may still be stopping.
  bool finishing = false;

  bool started() const { return metadata.annotations.contains(kStartedAnnotation); }
  bool tracked() const { return metadata.hasFinalizer(kTestFinalizer); }
  /// Kueue suspends and resumes it.
  bool queued() const { return metadata.labels.contains(kQueueLabel); }
  bool over() const { return finishedAt || metadata.deletionTimestamp; }
  bool needs(const std::string& resource) const;
};

struct ResourceView {
  explicit ResourceView(const Json& resource);

  kube::Metadata metadata;
  DestructionPolicy destructionPolicy = DestructionPolicy::OnDeletion;
  bool protected_ = false;
  bool keptOnFailure = false;
  Duration timeout = kDefaultTimeout;
  std::string phase;
  std::optional<Time> expires;
  /// These two speak of the present spec.
  bool ready = false;
  std::optional<Trouble> failure;
  std::optional<Time> readySince;
  /// What it is waiting for.
  std::string progress;

  /// Why those who hold it cannot go on using it.
  std::optional<Trouble> loss(Time now) const;
  /// Why nobody should wait for it.
  std::optional<Trouble> obstacle(Time now) const;
  Recheck untilExpiry(Time now) const;
  bool endsWithTests() const;
  /// Whether a failed test would keep it.
  bool keepsFailures() const {
    return policy::keptByTest(destructionPolicy, false) && !metadata.deletionTimestamp;
  }
  /// Whether its policy says that it goes, now that all of its tests have ended.
  bool spent(bool allPassed) const;
};

Trouble deleted(const std::string& resource);

template <class View>
Result<std::optional<View>> findAs(const kube::Client& client, const kube::Type& type,
                                   const kube::Key& key) {
  const auto object = BIVY_TRY(client.find(type, key));
  return object ? std::optional<View>(std::in_place, *object) : std::nullopt;
}

/// An object is gone, too, once its whole kind is.
Result<std::optional<Json>> findIfServed(const kube::Client& client, const kube::Type& type,
                                         const kube::Key& key);
/// No value for one that is being deleted.
Result<std::optional<Json>> findRequest(const kube::Client& client, const kube::Key& key);
/// Whether a request with these conditions has failed or lost its capacity.
bool hasEnded(const kube::Conditions& request);

Result<std::vector<JobView>> listJobs(const kube::Client& client, const std::string& namespaceName);
/// Those that have not ended. One that is being deleted still runs.
Result<std::vector<kube::Metadata>> livePods(const kube::Client& client,
                                             const std::string& namespaceName);
/// Empty if a pod with these annotations consumes none.
std::string consumedRequest(const kube::Metadata& pod);

/// Fails with `kConflict` if the Resource has changed since it was read.
Result<> deleteResource(const kube::Client& client, const kube::Metadata& read);

}  // namespace bivy::gates
