#include "agents/kube/gates/objects.hpp"

#include <sstream>

namespace bivy::gates {
namespace {

using kube::textAt;
using kube::valueAt;

constexpr const char* kPassed = "Passed";
constexpr const char* kFailed = "Failed";

std::vector<std::string> namesIn(std::string list) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  std::vector<std::string> names;
  for (std::string name; words >> name;) {
    if (!contains(names, name)) names.push_back(name);
  }
  return names;
}

Cause failed(const ResourceView& view) {
  return {view.type().kind + "Failed",
          fmt::format("{} failed: {}", view.title(), view.failure.value().message)};
}

}  // namespace

JobView::JobView(const Json& job)
    : metadata(kube::metadataOf(job)),
      isTest(metadata.annotations.contains(kResourcesAnnotation) || claims()),
      resources(namesIn(metadata.annotation(kResourcesAnnotation))),
      request(consumedRequest(kube::metadataOf(valueAt(job, "/spec/template")))),
      suspended(valueAt(job, "/spec/suspend") == true) {
  const auto conditions = kube::conditionsOf(job);
  passed = isTrue(conditions, "Complete");
  if (passed || isTrue(conditions, "Failed")) {
    finishedAt = findCondition(conditions, passed ? "Complete" : "Failed")
                     ->lastTransitionTime.value_or(Time());
  }
  finishing = isTrue(conditions, "FailureTarget") || isTrue(conditions, "SuccessCriteriaMet");
}

ResourceView::ResourceView(const Json& resource)
    : isClaim(textAt(resource, "/kind") == kClaims.kind),
      metadata(kube::metadataOf(resource)),
      destructionPolicy(readAt<DestructionPolicy>(
          resource, isClaim ? "/status/destructionPolicy" : "/spec/destructionPolicy")),
      protected_(valueAt(resource, "/spec/protected") == true),
      keptOnFailure(textAt(resource, "/spec/onFailure") == "keep"),
      timeout(parseDuration(textAt(resource, "/spec/timeout")).value_or(kDefaultTimeout)),
      phase(textAt(resource, "/status/phase")),
      expires(parseTime(textAt(resource, "/status/expires"))),
      resources(readAt<std::vector<std::string>>(resource, "/status/resources")) {
  for (const auto& condition : kube::conditionsOf(resource)) {
    // No edit mends a Claim that has failed.
    const bool lasting = isClaim && condition.type == "Failed";
    const auto generation = condition.observedGeneration.value_or(metadata.generation);
    if (generation != metadata.generation && !lasting) continue;
    if (condition.type == "Ready") {
      ready = condition.status == "True";
      if (ready) readySince = condition.lastTransitionTime;
      progress = condition.message;
    } else if (condition.type == "Failed" && condition.status == "True") {
      failure = {condition.reason, condition.message};
    }
  }
}

std::optional<Cause> ResourceView::loss(Time now) const {
  const bool expired = failure && failure->reason == kExpired;
  if (expired || (expires && *expires <= now)) {
    return Cause{type().kind + "Expired", title() + " has expired"};
  }
  if (isClaim && failure) return failed(*this);
  if (phase == "Destroyed" || phase == "Released") return deleted(type(), metadata.name);
  return std::nullopt;
}

std::optional<Cause> ResourceView::obstacle(Time now) const {
  if (failure && failure->reason != kExpired) return failed(*this);
  if (auto lost = loss(now)) return lost;
  if (metadata.deletionTimestamp || phase == "Destroying") return deleted(type(), metadata.name);
  return std::nullopt;
}

Recheck ResourceView::untilExpiry(Time now) const {
  return expires && *expires > now ? Recheck(*expires - now) : std::nullopt;
}

bool ResourceView::dueForDeletion(bool passed) const {
  // A failed Resource is left to its `onFailure`, and stays to say what went wrong.
  return !protected_ && !failure && policy::endsWithTest(destructionPolicy, passed);
}

Cause deleted(const kube::Type& type, const std::string& name) {
  return {type.kind + "Deleted", fmt::format("{} \"{}\" was deleted", type.kind, name)};
}

Result<std::optional<ResourceView>> findView(const kube::Client& client, const kube::Type& type,
                                             const kube::Key& key) {
  // After an upgrade, the definition of Claims may not have been applied yet.
  if (type.kind != kClaims.kind) return findAs<ResourceView>(client, type, key);
  const auto object = BIVY_TRY(findIfServed(client, type, key));
  return object ? std::optional<ResourceView>(std::in_place, *object) : std::nullopt;
}

Result<std::optional<ResourceView>> findCapacity(const kube::Client& client, const kube::Key& key) {
  auto resource = findView(client, kResources, key);
  return resource && !*resource ? findView(client, kClaims, key) : std::move(resource);
}

Result<std::optional<Json>> findRequest(const kube::Client& client, const kube::Key& key) {
  auto request = findIfServed(client, kRequests, key);
  if (request && *request && kube::metadataOf(**request).deletionTimestamp) request->reset();
  return request;
}

bool hasEnded(const kube::Conditions& request) {
  return isTrue(request, "Failed") || isTrue(request, "CapacityRevoked");
}

Result<std::vector<JobView>> listJobs(const kube::Client& client,
                                      const std::string& namespaceName) {
  std::vector<JobView> jobs;
  BIVY_TRY(client.forEach(kube::kJobs, {namespaceName},
                          [&](const Json& job) { jobs.emplace_back(job); }));
  return jobs;
}

Result<std::vector<kube::Metadata>> livePods(const kube::Client& client,
                                             const std::string& namespaceName) {
  const kube::Query query{.namespace_ = namespaceName, .fields = kLivePods, .metadataOnly = true};
  std::vector<kube::Metadata> pods;
  BIVY_TRY(client.forEach(kube::kPods, query,
                          [&](const Json& pod) { pods.push_back(kube::metadataOf(pod)); }));
  return pods;
}

std::string consumedRequest(const kube::Metadata& pod) {
  const auto name = pod.annotation("autoscaling.x-k8s.io/consume-provisioning-request");
  return name.empty()
             ? pod.annotation("cluster-autoscaler.kubernetes.io/consume-provisioning-request")
             : name;
}

std::optional<bool> allPassed(const kube::Metadata& resource, const std::string& prefix) {
  std::optional<bool> passed;
  for (const auto& [key, result] : resource.annotations) {
    if (key.starts_with(prefix)) passed = passed.value_or(true) && result == kPassed;
  }
  return passed;
}

Result<> writeResult(const kube::Client& client, const ResourceView& read, const std::string& key,
                     bool passed) {
  const auto* result = passed ? kPassed : kFailed;
  if (read.metadata.annotation(key) == result) return {};
  BIVY_TRY(patchAsRead(client, read.type(), read.metadata,
                       {{"metadata", {{"annotations", {{key, result}}}}}}));
  return {};
}

Result<> deleteResource(const kube::Client& client, const ResourceView& read) {
  const auto& metadata = read.metadata;
  BIVY_TRY(client.remove(read.type(), metadata.key(), {metadata.uid, metadata.resourceVersion}));
  return {};
}

}  // namespace bivy::gates
