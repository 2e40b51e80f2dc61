#pragma once

// What the gates read of Jobs, pods and Resources, and the small writes that they share.

#include "agents/kube/api.hpp"
#include "core/model/text.hpp"
#include "core/policy/deletion.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy::gates {

inline const kube::Type kRequests{"autoscaling.x-k8s.io/v1", "ProvisioningRequest",
                                  "provisioningrequests"};
inline const kube::Type kWorkloads{"kueue.x-k8s.io/v1beta2", "Workload", "workloads"};

/// This annotation of a Job lists the Resources that it needs, with commas.
inline constexpr const char* kResourcesAnnotation = "bivy.dev/resources";
/// These annotations of a Job name the Pool that it claims from, and the claim's ttl.
inline constexpr const char* kPoolAnnotation = "bivy.dev/pool";
inline constexpr const char* kClaimTtlAnnotation = "bivy.dev/claim-ttl";
/// The Claim of such a Job has the Job's name, and this annotation with its uid.
inline constexpr const char* kJobUidAnnotation = "bivy.dev/job-uid";
/// A Job has this annotation once it uses its Resources. Its end then counts as a result.
inline constexpr const char* kStartedAnnotation = "bivy.dev/started";
/// A Job has this finalizer until its result is on its Resources.
inline constexpr const char* kTestFinalizer = "bivy.dev/test";
/// A Resource has this annotation, followed by a Job's name, with the result of that test.
inline const std::string kResultPrefix = "test.bivy.dev/";
/// A request uses its Resource under this name, which no Job can have.
inline const std::string kRequestUser = "ProvisioningRequest";
inline const std::string kUsedByRequest = kInUsePrefix + kRequestUser;
/// A Resource or Claim that was made for a ProvisioningRequest has these annotations.
inline constexpr const char* kRequestAnnotation = "bivy.dev/provisioning-request";
inline constexpr const char* kRequestUidAnnotation = "bivy.dev/provisioning-request-uid";
/// That Resource also has these annotations if a Workload of Kueue owns the request.
inline constexpr const char* kWorkloadAnnotation = "bivy.dev/workload";
inline constexpr const char* kWorkloadUidAnnotation = "bivy.dev/workload-uid";
/// A Job that consumes such a Resource has this finalizer until its result is written there.
inline constexpr const char* kConsumerFinalizer = "bivy.dev/consumer";

/// The reason of a request that has failed although its Resource is Ready.
inline constexpr const char* kNodesNotReady = "NodesNotReady";
/// Selects by field the pods that have not ended.
inline constexpr const char* kLivePods = "status.phase!=Succeeded,status.phase!=Failed";

/// Pods are not watched: a cluster has too many, and few of them matter here.
inline constexpr Duration kPodPoll = 3s;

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
  /// The Job's end is decided, but its pods may still be stopping.
  bool finishing = false;

  bool started() const { return metadata.annotations.contains(kStartedAnnotation); }
  bool claims() const { return metadata.annotations.contains(kPoolAnnotation); }
  bool tracked() const { return metadata.hasFinalizer(kTestFinalizer); }
  /// Returns whether Kueue suspends and resumes the Job.
  bool queued() const { return metadata.labels.contains(kQueueLabel); }
  bool over() const { return finishedAt || metadata.deletionTimestamp; }
  bool needs(const std::string& resource) const { return contains(resources, resource); }
};

/// A Resource, or a Claim, which the gates use in the same way.
struct ResourceView {
  explicit ResourceView(const Json& resource);

  bool isClaim = false;
  kube::Metadata metadata;
  DestructionPolicy destructionPolicy = DestructionPolicy::OnDeletion;
  bool protected_ = false;
  bool keptOnFailure = false;
  Duration timeout = kDefaultTimeout;
  std::string phase;
  std::optional<Time> expires;
  /// `ready` and `failure` count only conditions of the current generation.
  bool ready = false;
  std::optional<Cause> failure;
  std::optional<Time> readySince;
  /// What the Resource is waiting for.
  std::string progress;
  /// The names of a Claim's Resources, once it is ready.
  std::vector<std::string> resources;

  const kube::Type& type() const { return isClaim ? kClaims : kResources; }
  /// Returns the kind and the quoted name, for messages.
  std::string title() const { return fmt::format("{} \"{}\"", type().kind, metadata.name); }
  /// Returns why the Resource's current users cannot go on using it.
  std::optional<Cause> loss(Time now) const;
  /// Returns why nobody should wait for the Resource.
  std::optional<Cause> obstacle(Time now) const;
  Recheck untilExpiry(Time now) const;
  bool endsWithTests() const { return policy::endsWithTest(destructionPolicy, true); }
  /// Returns whether a failed test would keep the Resource.
  bool keepsFailures() const {
    return policy::keptByTest(destructionPolicy, false) && !metadata.deletionTimestamp;
  }
  /// Returns whether the policy deletes the Resource, now that all of its tests have ended.
  bool dueForDeletion(bool passed) const;
};

Cause deleted(const kube::Type& type, const std::string& name);

template <class View>
Result<std::optional<View>> findAs(const kube::Client& client, const kube::Type& type,
                                   const kube::Key& key) {
  const auto object = BIVY_TRY(client.find(type, key));
  return object ? std::optional<View>(std::in_place, *object) : std::nullopt;
}

/// Finds a Resource or a Claim.
Result<std::optional<ResourceView>> findView(const kube::Client& client, const kube::Type& type,
                                             const kube::Key& key);
/// Finds the Resource that serves a ProvisioningRequest, or else the Claim.
Result<std::optional<ResourceView>> findCapacity(const kube::Client& client, const kube::Key& key);
/// Returns nothing for a request that is being deleted.
Result<std::optional<Json>> findRequest(const kube::Client& client, const kube::Key& key);
/// Returns whether a request with these conditions has failed or lost its capacity.
bool hasEnded(const kube::Conditions& request);

Result<std::vector<JobView>> listJobs(const kube::Client& client, const std::string& namespaceName);
/// Returns the pods that have not ended. A pod that is being deleted still runs.
Result<std::vector<kube::Metadata>> livePods(const kube::Client& client,
                                             const std::string& namespaceName);
/// Returns the name of the ProvisioningRequest that a pod consumes, or "".
std::string consumedRequest(const kube::Metadata& pod);

/// Returns whether all results under `prefix` have passed, or nothing if there are none.
std::optional<bool> allPassed(const kube::Metadata& resource, const std::string& prefix);

// These two fail with `kConflict` if the Resource has changed since it was read.
Result<> writeResult(const kube::Client& client, const ResourceView& read, const std::string& key,
                     bool passed);
Result<> deleteResource(const kube::Client& client, const ResourceView& read);

}  // namespace bivy::gates
