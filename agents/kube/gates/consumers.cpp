// This file deletes the Resources and Claims of ProvisioningRequests, and records the results that
// decide it.

#include "agents/kube/gates/steps.hpp"

namespace bivy::gates {
namespace {

using kube::Client;

/// A Resource has this annotation, followed by a Job's name, with the result of that consumer.
const std::string kConsumerPrefix = "consumer.bivy.dev/";
/// This annotation has the result of a Workload. No Job can have its name.
const std::string kWorkloadResult = kConsumerPrefix + "Workload";

enum class WorkloadState { Open, Finished, Failed };

/// Reads the Workload, since before 0.18.3 Kueue keeps the request of one that has finished.
Result<WorkloadState> workloadOf(const Client& client, const kube::Metadata& resource) {
  const auto name = resource.annotation(kWorkloadAnnotation);
  if (name.empty()) return WorkloadState::Open;
  const auto workload = BIVY_TRY(findIfServed(client, kWorkloads, {resource.namespace_, name}));
  if (!workload || kube::metadataOf(*workload).uid != resource.annotation(kWorkloadUidAnnotation)) {
    return WorkloadState::Open;
  }
  const auto conditions = kube::conditionsOf(*workload);
  if (!isTrue(conditions, "Finished")) return WorkloadState::Open;
  return findCondition(conditions, "Finished")->reason == "Failed" ? WorkloadState::Failed
                                                                   : WorkloadState::Finished;
}

/// A Job that finished before the Resource was made used an earlier request of that name.
bool hasResultFor(const JobView& job, const kube::Metadata& resource) {
  return job.finishedAt && job.finishedAt >= resource.creationTimestamp;
}

/// The Jobs that consume a request. One that runs counts even while it has no pod.
struct Consumers {
  bool running = false;
  bool waiting = false;
  /// Whether all that have finished have passed. It is empty while none has finished.
  std::optional<bool> passed;
};

Result<Consumers> consumersOf(const Client& client, const kube::Metadata& resource) {
  Consumers consumers{.passed = allPassed(resource, kConsumerPrefix)};
  for (const auto& job : BIVY_TRY(listJobs(client, resource.namespace_))) {
    if (job.request != resource.annotation(kRequestAnnotation)) continue;
    if (!job.over()) {
      (job.suspended ? consumers.waiting : consumers.running) = true;
    } else if (hasResultFor(job, resource)) {
      consumers.passed = consumers.passed.value_or(true) && job.passed;
    }
  }
  return consumers;
}

/// Returns whether the nodes never joined, and nobody has asked to keep them for inspection.
bool isGivenUp(const Json& request, const ResourceView& resource) {
  const auto conditions = kube::conditionsOf(request);
  return isTrue(conditions, "Failed") &&
         findCondition(conditions, "Failed")->reason == kNodesNotReady && !resource.keptOnFailure &&
         !resource.protected_;
}

/// Returns the Resources that were made for the request of `job`, and that a failure would keep.
Result<std::vector<ResourceView>> resourcesAwaiting(const Client& client, const JobView& job) {
  std::vector<ResourceView> resources;
  if (job.request.empty()) return resources;
  const kube::Query query{.namespace_ = job.metadata.namespace_, .metadataOnly = true};
  for (const auto* type : {&kResources, &kClaims}) {
    if (type == &kClaims && !BIVY_TRY(client.discover(type->apiVersion, type->kind))) continue;
    for (const auto& item : BIVY_TRY(client.list(*type, query))) {
      const auto listed = kube::metadataOf(item);
      if (listed.annotation(kRequestAnnotation) != job.request) continue;
      const auto view = BIVY_TRY(findView(client, *type, listed.key()));
      if (view && view->keepsFailures()) resources.push_back(*view);
    }
  }
  return resources;
}

/// The name in an annotation's key has at most 63 characters, and ends with a letter or digit.
std::string resultKeyOf(const JobView& job) {
  const auto name = job.metadata.name.substr(0, 63);
  return kConsumerPrefix + name.substr(0, name.find_last_not_of("-.") + 1);
}

}  // namespace

Result<Recheck> trackConsumer(const Client& client, const kube::Key& job) {
  const auto view = BIVY_TRY(findAs<JobView>(client, kube::kJobs, job));
  if (!view) return Recheck();
  const auto resources = BIVY_TRY(resourcesAwaiting(client, *view));
  if (!view->over() && !resources.empty()) {
    BIVY_TRY(setFinalizer(client, kube::kJobs, view->metadata, kConsumerFinalizer, true));
    return Recheck();
  }
  for (const auto& resource : resources) {
    if (!hasResultFor(*view, resource.metadata)) continue;
    BIVY_TRY(writeResult(client, resource, resultKeyOf(*view), view->passed));
  }
  BIVY_TRY(setFinalizer(client, kube::kJobs, view->metadata, kConsumerFinalizer, false));
  return Recheck();
}

Result<Recheck> retireCapacity(const Client& client, const kube::Key& resource) {
  const auto view = BIVY_TRY(findCapacity(client, resource));
  if (!view || view->metadata.annotation(kRequestAnnotation).empty()) return Recheck();
  const auto& metadata = view->metadata;
  const kube::Key key{resource.namespace_, metadata.annotation(kRequestAnnotation)};
  const auto request = BIVY_TRY(findRequest(client, key));
  const bool requested =
      request && kube::metadataOf(*request).uid == metadata.annotation(kRequestUidAnnotation);
  const bool lost = view->loss(client.host().now()).has_value();
  // The request is told why while there is still a Resource to say so.
  if (lost && requested && !hasEnded(kube::conditionsOf(*request))) return Recheck();

  const auto workload = BIVY_TRY(workloadOf(client, metadata));
  const bool askedFor = requested && !metadata.deletionTimestamp &&
                        workload == WorkloadState::Open && !isGivenUp(*request, *view);
  const bool serving = metadata.hasFinalizer(kUsedByRequest) && !lost;
  if (askedFor && !(serving && view->dueForDeletion(true))) return Recheck();

  if (serving) {
    if (view->keepsFailures() && workload == WorkloadState::Failed) {
      BIVY_TRY(writeResult(client, *view, kWorkloadResult, false));
      return Recheck();
    }
    const auto jobs = BIVY_TRY(consumersOf(client, metadata));
    if (jobs.running || (view->keepsFailures() && !jobs.passed.value_or(true))) return Recheck();
    if (askedFor && (jobs.waiting || !jobs.passed.has_value())) return Recheck();
    for (const auto& pod : BIVY_TRY(livePods(client, key.namespace_))) {
      if (consumedRequest(pod) == key.name) return kPodPoll;
    }
  }
  if (metadata.deletionTimestamp) {
    BIVY_TRY(setFinalizer(client, view->type(), metadata, kUsedByRequest, false));
  } else {
    BIVY_TRY(deleteResource(client, *view));
  }
  return Recheck();
}

}  // namespace bivy::gates
