#include "agents/kube/controller/supervisor.hpp"

#include "core/model/text.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/decision.hpp"
#include "core/policy/deletion.hpp"
#include "core/policy/terms.hpp"

namespace bivy::pods {
namespace {

constexpr Duration kLongestBackoff = 5min;
/// A check holds no lease, so its agent writes nothing until it ends.
constexpr Duration kLongestCheck = 5min;

/// The first retry comes at once, since an eviction is the usual cause.
Duration backoffAfter(int failures) {
  return std::min<Duration>(1s * ((1 << std::clamp(failures - 1, 0, 10)) - 1), kLongestBackoff);
}

void note(StoredRecord& stored, EventType type, std::string message, Time now) {
  stored.note({now, type, stored.name(), "", std::move(message)});
}

/// Fences the agent that works on the record.
void closeAssignment(StoredRecord& stored) {
  stored.holding.fence();
  stored.assignment.open = false;
  stored.assignment.proposal.reset();
}

/// Fences the agent, and makes the record a tombstone with no cloud call.
void end(StoredRecord& stored, Phase phase, std::string message, Time now) {
  closeAssignment(stored);
  stored.status.phase = phase;
  stored.status.endedAt = now;
  note(stored, phase == Phase::Destroyed ? EventType::Destroyed : EventType::Released,
       std::move(message), now);
}

std::string namesOf(const std::vector<Record>& records) {
  std::vector<std::string> names;
  std::ranges::transform(records, std::back_inserter(names), &Record::name);
  return join(names);
}

}  // namespace

Result<> amend(const RecordSecrets& secrets, StoredRecord& stored,
               const std::function<void(StoredRecord&)>& change) {
  auto draft = stored;
  change(draft);
  if (toJson(draft) == toJson(stored) && draft.packedJournal == stored.packedJournal) return {};
  BIVY_TRY(secrets.write(draft));
  stored = std::move(draft);
  return {};
}

void abandon(StoredRecord& stored, const std::string& why, Time now) {
  auto& left = stored.status.blockers = {};
  const auto journal = stored.journal().value_or(Journal());
  for (const auto& [key, part] : journal.parts()) {
    if (!part.mayExist()) continue;
    left.push_back({part.plan.kind, part.id, part.id.empty() ? key + " may have been made" : ""});
  }
  end(stored, Phase::Released,
      fmt::format("{}. `bivy sweep --provider {} --uid {}` finds what is left{}{}", why,
                  stored.spec().provider, stored.uid, left.empty() ? "" : ": ", describe(left)),
      now);
}

Supervisor::Supervisor(const Context& context, const ResourceObject& resource, StoredRecord& stored,
                       LastHeartbeat& heartbeat, RequeueAfter& requeue, Conditions& conditions)
    : context_(context),
      resource_(resource),
      stored_(stored),
      heartbeat_(heartbeat),
      requeue_(requeue),
      conditions_(conditions),
      neighbours_(context, resource.key()),
      now_(context.runtime.now()) {}

bool Supervisor::reachedOrRequeue(Time time) {
  if (time > now_.wall) requeue_.within(time - now_.wall);
  return time <= now_.wall;
}

Result<> Supervisor::run() {
  auto credentials = syncCredentials(context_.client, context_.settings, resource_);
  if (!credentials && credentials.error().retryable()) return Failure(credentials.error());
  credentials_ = credentials ? *credentials : Credentials{.unusable = credentials.error()};

  BIVY_TRY(chooseFields());
  BIVY_TRY(updateRequests());
  if (BIVY_TRY(finishWithoutAgent())) return {};

  auto wanted = BIVY_TRY(wantedJob());
  conditions_.settled = !wanted || wanted->task == Task::Check;
  conditions_.resuming = createOutstanding();
  if (wanted && wanted->task == Task::Create && BIVY_TRY(failOverdueCreate())) wanted.reset();
  if (stored_.assignment.open) {
    BIVY_TRY(followAgent(wanted));
  } else if (wanted) {
    BIVY_TRY(assign(*wanted));
  }
  const auto& assignment = stored_.assignment;
  if (assignment.open) conditions_.job = context_.launcher.keyOf(resource_, assignment).name;
  return {};
}

Result<> Supervisor::chooseFields() {
  const auto choose = [this](const Resource& document) {
    fields_ = CheckedFields::of(document);
    JsonArray inputs{toJson(fields_), Json(resource_.metadata.annotation(kRetryAnnotation))};
    // No provider checks these hooks, but only a create runs them.
    if (const auto& hooks = document.spec.hooks.postCreate) inputs.push_back(toJson(*hooks));
    createSpec_ = {.revision = digestOf(inputs),
                   .agent = digestOf({toJson(resource_.agent), context_.settings.image}),
                   .credentials = credentials_.version};
  };
  const auto fallBack = [&](Cause why) -> Result<> {
    conditions_.refused = std::move(why);
    choose(stored_.requests.document);
    return {};
  };
  const auto& document = resource_.document;
  if (!document) return fallBack({"Invalid", document.error().message});
  if (const auto objection = policy::checkProvider(stored_, document->spec.provider)) {
    return fallBack(toCause(*objection));
  }
  choose(*document);
  const auto& assignment = stored_.assignment;
  const bool underWay = assignment.open && assignment.order.revision == createSpec_.revision;
  if (stored_.leaving() || underWay || createSpec_.revision == stored_.applied) return {};
  auto obstacle = BIVY_TRY(neighbours_.obstacleTo(*document));
  return obstacle ? fallBack(std::move(obstacle->cause)) : Result<>();
}

/// Takes the edits that no provider has to check.
Result<> Supervisor::takeEdits(Record& record) {
  const auto& edited = resource_.document->spec;
  auto& spec = record.requests.document.spec;
  spec.hooks = edited.hooks;
  if (record.deletion()) {
    spec.vars = edited.vars;
    return {};
  }
  spec.timeout = edited.timeout;
  spec.onFailure = edited.onFailure;

  auto draft = record;
  policy::editProtection(draft, edited);
  policy::Verdict objection;
  if (draft.requests.wantsHold() != record.requests.wantsHold()) {
    objection = BIVY_TRY(neighbours_.checkHold(draft));
  }
  if (!objection) record = std::move(draft);
  if (resource_.claim) {
    takeClaim(record, *resource_.claim);
  } else if (auto late = policy::editTtl(record, edited, now_.wall)) {
    objection = std::move(late);
  }
  if (objection) conditions_.refused = toCause(*objection);
  return {};
}

/// Turns the deletion of the Resource into a request, or says what blocks it.
Result<> Supervisor::takeDeletion(Record& record) {
  // The object's own fields count even in an invalid document, and outrank a hold from the marks.
  auto asked = record;
  auto& desired = asked.requests.desired;
  desired = desired.withdrawn().withProtection(resource_.protected_);
  asked.requests.document.spec.destructionPolicy =
      resource_.neverDestroyed ? DestructionPolicy::Never : DestructionPolicy::OnDeletion;

  const auto after = policy::afterDeletion(asked, {.time = now_.wall});
  if (const auto users = usersOf(resource_.metadata); !users.empty() && !resource_.protected_) {
    conditions_.blocked = {"InUse", "tests are using it: " + join(users)};
  } else if (const auto objection =
                 policy::checkDeletion(asked, BIVY_TRY(neighbours_.dependents()))) {
    conditions_.blocked = toCause(*objection);
  } else if (after.deletion) {
    record.requests.desired = after;
  } else {
    releasing_ = !record.deletion();
    conditions_.blocked = {"Releasing", "it is released once its marks carry a hold"};
  }
  if (record.deletion()) conditions_.blocked.reset();
  return {};
}

/// No command binds Resources together, so each is a batch of its own.
void Supervisor::applyPolicy(Record& record, policy::Neighbours neighbours) {
  auto member = record;
  policy::setOnFailure(member, resource_.protected_);
  // A create with no scope has made nothing, and waits for an edit.
  const auto& status = record.status;
  if (status.phase == Phase::Failed && status.scope && !stored_.rebuilt && !createOutstanding()) {
    neighbours.batch = {.outcome = GroupOutcome::CreateFailed};
  }
  const auto decision = policy::decide(member, neighbours, now_.wall);
  if (decision.requeueAfter) requeue_.within(*decision.requeueAfter);
  if (decision.requests && decision.requests->desired.deletion) {
    record.requests.desired = decision.requests->desired;
  }
}

Result<> Supervisor::updateRequests() {
  Record record = stored_;
  if (resource_.document) BIVY_TRY(takeEdits(record));
  const auto neighbours = BIVY_TRY(neighbours_.dependencies(record));
  terms_ = wantedTerms(record, peersOf(neighbours, now_.wall));
  applyPolicy(record, neighbours);
  // No edit takes a deletion back. Only its agent can, for what the cloud shows.
  if (resource_.deleted() && (!record.deletion() || record.deletionProvisional())) {
    BIVY_TRY(takeDeletion(record));
  }
  // The owners of finalizers are not told of a rollback, and no expiry need end its wait.
  if (record.deletion() && (resource_.deleted() || record.deletedFor(DeletionCause::Expiry))) {
    record.requests.finalizers = resource_.foreignFinalizers();
  }

  // With no scope there are no marks to rewrite.
  const auto& status = stored_.status;
  const bool termsFree = !status.scope && !stored_.assignment.open && status.terms != terms_;
  if (!termsFree && toJson(record.requests) == toJson(stored_.requests)) return {};
  return amend([&](StoredRecord& draft) {
    draft.requests = record.requests;
    draft.assignment.retryAt = {};
    if (termsFree) draft.status.terms = terms_;
  });
}

Result<bool> Supervisor::finishWithoutAgent() {
  const auto& status = stored_.status;
  const auto finish = [this](const std::function<void(StoredRecord&)>& change) -> Result<bool> {
    BIVY_TRY(amend(change));
    conditions_ = {};
    return true;
  };
  const bool deletion = stored_.deletion().has_value();
  if (releasing_ && status.terms.hold) {
    return finish(
        [&](StoredRecord& draft) { abandon(draft, "it stays in the cloud, held", now_.wall); });
  }
  // The write that ends the record also fences its agent, so no scope can follow.
  if (deletion && !status.scope && !stored_.rebuilt) {
    return finish([&](StoredRecord& draft) {
      end(draft, Phase::Destroyed, "nothing had been made", now_.wall);
    });
  }
  if ((deletion || releasing_) && resource_.abandoned()) {
    return finish(
        [&](StoredRecord& draft) { abandon(draft, "abandoned, with no cloud call", now_.wall); });
  }
  if (!deletion || status.scope) return false;
  conditions_.blocked = {
      "RecordLost",
      fmt::format("its record was lost before it said where it lives. Use `bivy sweep "
                  "--uid {}`, and then delete it with the annotation {}=true",
                  resource_.uid, kAbandonAnnotation)};
  return true;
}

bool Supervisor::createOutstanding() const {
  if (stored_.rebuilt || stored_.leaving()) return false;
  if (createSpec_.revision != stored_.applied) return true;
  // The create failed before it reached the cloud, so another image or other credentials may help.
  return !stored_.status.scope && !credentials_.unusable &&
         (stored_.assignment.open || createSpec_ != stored_.assignment.order);
}

bool Supervisor::checkDue() {
  return resource_.checkEvery && stored_.phase() == Phase::Ready && !stored_.drift &&
         reachedOrRequeue(stored_.checkedAt.value_or(Time()) + *resource_.checkEvery);
}

Result<std::optional<JobSpec>> Supervisor::wantedJob() {
  auto jobSpec = createSpec_;
  if (createOutstanding()) return jobSpec;
  if (!stored_.deletion()) {
    jobSpec.task = Task::Mark;
    jobSpec.revision = digestOf(toJson(terms_));
    const bool due = stored_.status.scope && !stored_.rebuilt && stored_.status.terms != terms_;
    if (due) return jobSpec;
    jobSpec.task = Task::Check;
    return checkDue() ? std::optional(jobSpec) : std::nullopt;
  }
  // Dependents are destroyed first, but only after an agent has confirmed the deletion.
  if (stored_.deletionProvisional() && !BIVY_TRY(neighbours_.dependents()).empty()) {
    jobSpec.task = Task::Mark;
    jobSpec.revision = "confirm";
    return jobSpec;
  }
  const auto space =
      BIVY_TRY(context_.client.find(kube::kNamespaces, {"", resource_.metadata.namespace_}));
  jobSpec.task = Task::Destroy;
  jobSpec.revision.clear();
  jobSpec.confined = credentials_.unusable || !space || kube::metadataOf(*space).deletionTimestamp;
  return jobSpec;
}

/// Times out a create that has no running agent. A running agent enforces the timeout itself.
Result<bool> Supervisor::failOverdueCreate() {
  const auto& assignment = stored_.assignment;
  const auto timeout = stored_.spec().timeout;
  if (assignment.number == 0 || (assignment.open && assignment.started) ||
      assignment.order.task != Task::Create || assignment.order.revision != createSpec_.revision ||
      assignment.order.agent != createSpec_.agent ||
      (!assignment.open && assignment.failures == 0) ||
      !reachedOrRequeue(assignment.since + timeout)) {
    return false;
  }
  const auto job = context_.launcher.keyOf(resource_, assignment);
  const auto cause = credentials_.unusable ? credentials_.unusable->message
                     : assignment.open     ? BIVY_TRY(context_.launcher.diagnose(job))
                                           : assignment.trouble;
  const Error error{ErrorClass::Fatal,
                    fmt::format("timed out after {}, with no agent at work{}{}",
                                formatDuration(timeout), cause.empty() ? "" : ": ", cause)};
  BIVY_TRY(context_.launcher.remove(job));
  BIVY_TRY(amend([&](StoredRecord& draft) {
    closeAssignment(draft);
    draft.assignment.order = createSpec_;
    draft.assignment.failures = 0;
    draft.applied = createSpec_.revision;
    draft.status.failure = error;
    if (draft.status.phase == Phase::Creating) draft.status.phase = Phase::Failed;
    note(draft, EventType::Failed, error.message, now_.wall);
  }));
  BIVY_TRY(context_.launcher.revoke(resource_.uid));
  return true;
}

Result<> Supervisor::followAgent(const std::optional<JobSpec>& wanted) {
  const auto& assignment = stored_.assignment;
  const auto& jobSpec = assignment.order;
  const auto job = context_.launcher.keyOf(resource_, assignment);
  if (assignment.finished) return endAssignment(assignment.recalledAt ? "" : assignment.trouble);

  // A running agent follows new terms by itself, and stops by itself if its credentials fail.
  const bool outdated =
      wanted && (wanted->task != jobSpec.task
                     ? wanted->task > jobSpec.task
                     : wanted->agent != jobSpec.agent ||
                           (jobSpec.task == Task::Create && wanted->revision != jobSpec.revision) ||
                           (!assignment.started && wanted->confined != jobSpec.confined));
  if (outdated || assignment.recalledAt || (!wanted && !assignment.started)) return recall(job);

  const auto state = BIVY_TRY(context_.launcher.stateOf(job, assignment));
  if (state == Launcher::JobState::Ended) {
    return endAssignment(fmt::format("the Job {} was cut off: {}", job.name,
                                     BIVY_TRY(context_.launcher.diagnose(job))));
  }
  if (state == Launcher::JobState::Queued) {
    return endAssignment(
        fmt::format("Kueue held up the Job {}, so another takes its place", job.name));
  }
  if (!assignment.started && state == Launcher::JobState::Absent) return launch();
  if (!assignment.started) {
    const auto waited = now_.wall - assignment.since;
    requeue_.within(std::clamp<Duration>(waited / 2, 2s, 30s));
    if (waited < 2s) return {};
    const auto cause = BIVY_TRY(context_.launcher.diagnose(job));
    if (cause.empty()) return {};
    conditions_.waiting = {"AgentNotStarted", fmt::format("the Job {}: {}", job.name, cause)};
    if (jobSpec.task == Task::Destroy) conditions_.blocked = conditions_.waiting;
    return {};
  }

  if (heartbeat_.version != stored_.resourceVersion)
    heartbeat_ = {stored_.resourceVersion, now_.boot};
  const auto silence = jobSpec.task == Task::Check ? kLongestCheck : context_.settings.lease;
  if (const auto left = heartbeat_.since + silence - now_.boot; left > 0s) {
    requeue_.within(left);
    return {};
  }
  BIVY_TRY(endAssignment(fmt::format("the agent of the Job {} fell silent", job.name)));
  return context_.launcher.remove(job);
}

/// Stops the agent. It gets one lease period to wait for its calls, which leaves nothing in doubt.
Result<> Supervisor::recall(const kube::Key& job) {
  const auto recalledAt = stored_.assignment.recalledAt;
  if (stored_.holding.holder != 0 &&
      !reachedOrRequeue(recalledAt.value_or(now_.wall) + context_.settings.lease)) {
    if (recalledAt) return {};
    return amend([this](StoredRecord& draft) { draft.assignment.recalledAt = now_.wall; });
  }
  BIVY_TRY(endAssignment(""));
  return context_.launcher.remove(job);
}

Result<> Supervisor::endAssignment(const std::string& reason) {
  BIVY_TRY(amend([&](StoredRecord& draft) {
    auto& assignment = draft.assignment;
    const bool done = assignment.finished && assignment.trouble.empty();
    if (done && assignment.order.task == Task::Create) draft.applied = assignment.order.revision;
    // An agent of another version may think that it is done when we do not.
    const bool undone = assignment.order.task == Task::Destroy ||
                        (assignment.order.task == Task::Mark && draft.status.terms != terms_);
    const bool failed = !reason.empty() || (done && undone);
    if (!assignment.finished && failed) note(draft, EventType::Blocked, reason, now_.wall);
    const auto& blockers = draft.status.blockers;
    assignment.trouble = assignment.finished && !blockers.empty() ? describe(blockers) : reason;
    assignment.failures = failed ? std::clamp(assignment.failures, 0, 1000) + 1 : 0;
    // An upgrade may rightly outlast the timeout, so the agent that takes it over gets a new one.
    constexpr int kMostTakeovers = 3;
    if (draft.status.wasReady && assignment.started && assignment.failures <= kMostTakeovers) {
      assignment.since = now_.wall;
    }
    assignment.retryAt = now_.wall + backoffAfter(assignment.failures);
    if (resource_.checkEvery) draft.checkedAt = now_.wall;
    closeAssignment(draft);
  }));
  return context_.launcher.revoke(resource_.uid);
}

Result<> Supervisor::assign(const JobSpec& jobSpec) {
  if (jobSpec.task == Task::Destroy) {
    // This read follows the deletion's commit, so it shows a dependent admitted meanwhile.
    if (const auto dependents = BIVY_TRY(neighbours_.dependents()); !dependents.empty()) {
      conditions_.blocked = {"HasDependents",
                             "these depend on it, and go first: " + namesOf(dependents)};
      return {};
    }
  }
  const auto last = stored_.assignment;
  const bool again = last.failures > 0 && last.order == jobSpec;
  if (again && !reachedOrRequeue(last.retryAt)) {
    conditions_.waiting = {"Retrying", last.trouble, Cause::Report::None};
    return {};
  }
  BIVY_TRY(amend([&](StoredRecord& draft) {
    draft.assignment = {.number = std::clamp(last.number, 0, 1 << 30) + 1,
                        .open = true,
                        .order = jobSpec,
                        .since = again ? last.since : now_.wall,
                        .failures = again ? last.failures : 0,
                        .trouble = again ? last.trouble : ""};
    if (jobSpec.task == Task::Create) draft.assignment.proposal = fields_;
    for (const auto& hook : draft.spec().hooks.preDestroy) {
      if (!jobSpec.confined || contains(draft.status.hooksDone, hook.name)) continue;
      draft.status.hooksDone.push_back(hook.name);
      note(draft, EventType::Notice,
           fmt::format("hook {} is skipped: the destroy runs in the controller's namespace",
                       hook.name),
           now_.wall);
    }
  }));
  return launch();
}

Result<> Supervisor::launch() {
  const auto& assignment = stored_.assignment;
  if (const auto& error = credentials_.unusable; error && !assignment.order.confined) {
    conditions_.waiting = {"AgentNotStarted", error->message};
    return {};
  }
  auto names = stored_.spec().dependsOn;
  if (assignment.order.task == Task::Create) {
    std::ranges::copy(fields_.dependsOn, std::back_inserter(names));
  }
  return context_.launcher.launch(resource_, assignment, neighbours_.uidsOf(names));
}

}  // namespace bivy::pods
