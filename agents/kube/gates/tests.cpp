// This file starts test Jobs when their Resources and Claims are Ready, and records their results.

#include "agents/kube/gates/steps.hpp"

namespace bivy::gates {
namespace {

using kube::Client;

constexpr std::size_t kLongestName = 63;

std::string timestamp(const Client& client) {
  return formatTime(std::chrono::floor<std::chrono::seconds>(client.host().now()));
}

bool isName(const std::string& text) {
  return text.size() <= kLongestName && !text.starts_with('.') &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string::npos;
}

std::optional<Cause> mistakeIn(const JobView& job) {
  if (!isName(job.metadata.name)) {
    return Cause{"Invalid", "a test's name has at most 63 characters"};
  }
  const bool listsResources = job.metadata.annotations.contains(kResourcesAnnotation);
  if (!listsResources || (!job.resources.empty() && std::ranges::all_of(job.resources, isName))) {
    return std::nullopt;
  }
  return Cause{"Invalid", fmt::format("{} must name Resources of this namespace, such as \"a,b\"",
                                      kResourcesAnnotation)};
}

class Test {
 public:
  Test(const Client& client, Json object)
      : client_(client), object_(std::move(object)), job_(object_) {}

  Result<Recheck> drive() {
    if (job_.over() || !job_.isTest) {
      if (job_.tracked()) BIVY_TRY(conclude());
    } else if (!job_.tracked()) {
      BIVY_TRY(setFinalizer(client_, kube::kJobs, job_.metadata, kTestFinalizer, true));
    } else if (!job_.finishing) {
      return startOrWait();
    }
    return Recheck();
  }

 private:
  std::string inUseFinalizer() const { return kInUsePrefix + job_.metadata.name; }

  Result<std::optional<ResourceView>> read(const std::string& name) const {
    return findView(client_, kResources, {job_.metadata.namespace_, name});
  }

  bool isOurs(const ResourceView& claim) const {
    return claim.metadata.annotation(kJobUidAnnotation) == job_.metadata.uid;
  }

  Result<Recheck> startOrWait() {
    if (const auto mistake = mistakeIn(job_)) return failWith(*mistake);
    for (const auto& name : job_.resources) {
      auto resource = BIVY_TRY(read(name));
      if (!resource) {
        if (job_.started()) return failWith(deleted(kResources, name));
        postNotice("Waiting", fmt::format("Resource \"{}\" does not exist yet", name));
      } else if (const auto cause = consider(*std::move(resource))) {
        return failWith(*cause);
      }
    }
    // The claim is made last, so that its ttl does not run while the test waits for the rest.
    if (ready_.size() < job_.resources.size()) return recheck_;
    if (job_.claims()) {
      if (const auto cause = BIVY_TRY(claim())) return failWith(*cause);
      if (ready_.size() == job_.resources.size()) return recheck_;
    }
    BIVY_TRY(start(ready_));
    return recheck_;
  }

  /// Adds `resource` to `ready_` if the test can use it. Returns why it never can.
  std::optional<Cause> consider(ResourceView resource) {
    const auto now = client_.host().now();
    const bool inUse = job_.started() && resource.metadata.hasFinalizer(inUseFinalizer());
    if (auto cause = inUse ? resource.loss(now) : resource.obstacle(now)) return cause;
    if (const auto left = resource.untilExpiry(now)) {
      recheck_ = std::min(*left, recheck_.value_or(*left));
    }
    if (resource.ready || inUse) ready_.push_back(std::move(resource));
    return std::nullopt;
  }

  /// Makes the Job's Claim, or considers it. Returns why the test can never use it.
  Result<std::optional<Cause>> claim() {
    const auto& job = job_.metadata;
    auto found = BIVY_TRY(findView(client_, kClaims, job.key()));
    if (found && isOurs(*found)) return consider(*std::move(found));
    if (job_.started()) return std::optional(deleted(kClaims, job.name));
    if (found) {
      postNotice("Waiting", found->title() + " is not this Job's, and must go first");
      return std::nullopt;
    }
    JsonObject spec{{"pool", job.annotation(kPoolAnnotation)}};
    if (const auto ttl = job.annotation(kClaimTtlAnnotation); !ttl.empty()) spec["ttl"] = ttl;
    const kube::Metadata metadata{.namespace_ = job.namespace_,
                                  .name = job.name,
                                  .annotations = {{kJobUidAnnotation, job.uid}}};
    const auto refusal = BIVY_TRY(createOrRefusal(client_, kClaims, metadata, std::move(spec)));
    return refusal ? std::optional(Cause{"ClaimRefused", refusal->message}) : std::nullopt;
  }

  /// The finalizers come first. The API server adds none to a Resource that is being deleted.
  Result<> start(const std::vector<ResourceView>& resources) const {
    for (const auto& resource : resources) {
      BIVY_TRY(setFinalizer(client_, resource.type(), resource.metadata, inUseFinalizer(), true));
    }
    JsonObject changes;
    if (!job_.started()) {
      changes["metadata"] = {{"annotations", {{kStartedAnnotation, timestamp(client_)}}}};
    }
    // A started Job is resumed too, since applying its manifest again suspends it again.
    if (job_.suspended && !job_.queued()) changes["spec"] = JsonObject{{"suspend", false}};
    if (changes.empty()) return {};
    BIVY_TRY(patchAsRead(client_, kube::kJobs, job_.metadata, std::move(changes)));
    postNotice("ResourcesReady", "Its Resources are Ready, and are held until it ends");
    return {};
  }

  /// Given `FailureTarget`, Kubernetes stops the pods and then fails the Job with that reason.
  Result<Recheck> failWith(const Cause& cause) const {
    const auto now = timestamp(client_);
    auto conditions = kube::itemsAt(object_, "/status/conditions");
    conditions.push_back(toJson(
        kube::Condition{"FailureTarget", "True", cause.reason, cause.message, parseTime(now)}));
    JsonObject status{{"conditions", conditions}};
    // The API server accepts the end only of a Job that has begun.
    if (kube::valueAt(object_, "/status/startTime").is_null()) status["startTime"] = now;
    BIVY_TRY(patchAsRead(client_, kube::kJobs, job_.metadata, {{"status", status}},
                         kube::Section::Status));
    return Recheck();
  }

  /// A Resource gets no result from a Job that used a namesake, or that its failure kept waiting.
  bool takesResult(const ResourceView& resource) const {
    if (!resource.endsWithTests()) return false;
    return job_.started() ? resource.metadata.hasFinalizer(inUseFinalizer()) : !resource.failure;
  }

  /// The result goes on the Resources, since the Job may vanish and a later Resource of the same
  /// name must not inherit it. A Job that is deleted while it waits has none.
  Result<> conclude() const {
    const bool hasResult = (job_.started() || job_.finishedAt) && !mistakeIn(job_);
    const auto key = kResultPrefix + job_.metadata.name;
    for (const auto& name : hasResult ? job_.resources : std::vector<std::string>()) {
      const auto resource = BIVY_TRY(read(name));
      if (!resource || !takesResult(*resource)) continue;
      BIVY_TRY(writeResult(client_, *resource, key, job_.passed));
    }
    if (job_.claims() && job_.started()) {
      const auto claim = BIVY_TRY(findView(client_, kClaims, job_.metadata.key()));
      if (claim && isOurs(*claim) && claim->keepsFailures()) {
        BIVY_TRY(writeResult(client_, *claim, key, job_.passed));
      }
    }
    BIVY_TRY(setFinalizer(client_, kube::kJobs, job_.metadata, kTestFinalizer, false));
    return {};
  }

  /// Posts an Event, named by its text so that it appears once. Nothing depends on it.
  void postNotice(const std::string& reason, const std::string& message) const {
    const auto& job = job_.metadata;
    const auto name = fmt::format("{}.{:x}", job.name, std::hash<std::string>()(job.uid + message));
    const auto sent =
        postEvent(client_, kube::kJobs, job, {name, false, reason, message, client_.host().now()});
    if (!sent) client_.host().log(LogLevel::Debug, sent.error().text());
  }

  const Client& client_;
  Json object_;
  JobView job_;
  std::vector<ResourceView> ready_;
  Recheck recheck_;
};

bool belongsTo(const kube::Metadata& pod, const std::string& job) {
  return pod.label("batch.kubernetes.io/job-name") == job ||
         std::ranges::any_of(pod.ownerReferences, [&](const kube::OwnerReference& owner) {
           return owner.kind == kube::kJobs.kind && owner.name == job;
         });
}

/// Removes the finalizer of one Job that is over, if its pods have stopped too.
Result<Recheck> removeFinishedUser(const Client& client, const kube::Metadata& resource,
                                   const std::vector<std::string>& users) {
  Recheck recheck;
  for (const auto& name : users) {
    const auto job = BIVY_TRY(findAs<JobView>(client, kube::kJobs, {resource.namespace_, name}));
    if (job && job->tracked() && job->needs(resource.name)) continue;
    const auto pods = BIVY_TRY(livePods(client, resource.namespace_));
    if (std::ranges::none_of(pods, [&](const auto& pod) { return belongsTo(pod, name); })) {
      BIVY_TRY(setFinalizer(client, kResources, resource, kInUsePrefix + name, false));
      break;
    }
    recheck = kPodPoll;
  }
  return recheck;
}

Result<> applyPolicy(const Client& client, const ResourceView& resource) {
  const auto& metadata = resource.metadata;
  const auto passed = allPassed(metadata, kResultPrefix);
  if (!passed || metadata.deletionTimestamp || !resource.dueForDeletion(*passed)) return {};
  for (const auto& job : BIVY_TRY(listJobs(client, metadata.namespace_))) {
    if (job.needs(metadata.name) && (job.tracked() || !job.over())) return {};
  }
  return deleteResource(client, resource);
}

}  // namespace

Result<Recheck> driveTest(const Client& client, const kube::Key& job) {
  auto object = BIVY_TRY(client.find(kube::kJobs, job));
  return object ? Test(client, *std::move(object)).drive() : Recheck();
}

Result<Recheck> concludeTests(const Client& client, const kube::Key& resource) {
  if (!isName(resource.name)) return Recheck();
  const auto view = BIVY_TRY(findAs<ResourceView>(client, kResources, resource));
  if (!view) return Recheck();
  auto users = usersOf(view->metadata);
  std::erase(users, kRequestUser);
  if (!users.empty()) return removeFinishedUser(client, view->metadata, users);
  BIVY_TRY(applyPolicy(client, *view));
  return Recheck();
}

Result<Recheck> releaseClaim(const Client& client, const kube::Key& claim) {
  const auto view = BIVY_TRY(findView(client, kClaims, claim));
  const auto jobUid = view ? view->metadata.annotation(kJobUidAnnotation) : "";
  if (jobUid.empty()) return Recheck();
  const auto job = BIVY_TRY(findAs<JobView>(client, kube::kJobs, claim));
  if (job && job->metadata.uid == jobUid && job->tracked() && job->claims()) return Recheck();
  for (const auto& pod : BIVY_TRY(livePods(client, claim.namespace_))) {
    if (pod.label("batch.kubernetes.io/controller-uid") == jobUid) return kPodPoll;
  }
  const auto& metadata = view->metadata;
  if (BIVY_TRY(setFinalizer(client, kClaims, metadata, kInUsePrefix + claim.name, false))) {
    return Recheck();
  }
  const bool kept =
      view->keepsFailures() && !view->failure && !allPassed(metadata, kResultPrefix).value_or(true);
  if (!kept && !metadata.deletionTimestamp) BIVY_TRY(deleteResource(client, *view));
  return Recheck();
}

}  // namespace bivy::gates
