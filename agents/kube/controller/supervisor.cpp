#include "agents/kube/controller/supervisor.hpp"

#include "core/model/text.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/decision.hpp"
#include "core/policy/deletion.hpp"
#include "core/policy/terms.hpp"

namespace bivy::pods {
namespace {

constexpr Duration kLongestBackoff = 5min;

/// The first retry comes at once, since an eviction is the usual cause.
Duration backoffAfter(int failures) {
  return std::min<Duration>(1s * ((1 << std::clamp(failures - 1, 0, 10)) - 1), kLongestBackoff);
}

void note(Dossier& dossier, EventType type, std::string message, Time now) {
  dossier.note({now, type, dossier.name(), "", std::move(message)});
}

std::string namesOf(const std::vector<Record>& dossiers) {
  std::vector<std::string> names;
  std::ranges::transform(dossiers, std::back_inserter(names), &Record::name);
  return join(names);
}

}  // namespace

Result<> amend(const Dossiers& dossiers, Dossier& dossier,
               const std::function<void(Dossier&)>& change) {
  auto draft = dossier;
  change(draft);
  if (toJson(draft) == toJson(dossier) && draft.packedJournal == dossier.packedJournal) return {};
  BIVY_TRY(dossiers.write(draft));
  dossier = std::move(draft);
  return {};
}

void closeAssignment(Dossier& dossier) {
  dossier.holding.fence();
  dossier.assignment.open = false;
  dossier.assignment.proposal.reset();
}

void end(Dossier& dossier, Phase phase, std::string message, Time now) {
  closeAssignment(dossier);
  dossier.status.phase = phase;
  dossier.status.endedAt = now;
  note(dossier, phase == Phase::Destroyed ? EventType::Destroyed : EventType::Released,
       std::move(message), now);
}

void abandon(Dossier& dossier, const std::string& why, Time now) {
  auto& left = dossier.status.blockers = {};
  const auto journal = dossier.journal().value_or(Journal());
  for (const auto& [key, part] : journal.parts()) {
    if (!part.mayExist()) continue;
    left.push_back({part.plan.kind, part.id, part.id.empty() ? key + " may have been made" : ""});
  }
  end(dossier, Phase::Released,
      fmt::format("{}. `bivy sweep --provider {} --uid {}` finds what is left{}{}", why,
                  dossier.spec().provider, dossier.uid, left.empty() ? "" : ": ", describe(left)),
      now);
}

Supervisor::Supervisor(const Context& context, const Subject& subject, Dossier& dossier,
                       Pulse& pulse, Reminder& reminder, Remarks& remarks)
    : context_(context),
      subject_(subject),
      dossier_(dossier),
      pulse_(pulse),
      reminder_(reminder),
      remarks_(remarks),
      neighbours_(context, subject.key()),
      now_(context.runtime.now()) {}

bool Supervisor::reached(Time time) {
  if (time > now_.wall) reminder_.within(time - now_.wall);
  return time <= now_.wall;
}

Result<> Supervisor::run() {
  auto credentials = keepCredentials(context_.client, context_.settings, subject_);
  if (!credentials && credentials.error().retryable()) return Failure(credentials.error());
  credentials_ = credentials ? *credentials : Credentials{.unusable = credentials.error()};

  BIVY_TRY(chooseRevision());
  BIVY_TRY(updateRequests());
  if (BIVY_TRY(finishWithoutAgent())) return {};

  auto wanted = BIVY_TRY(wantedOrder());
  remarks_.settled = !wanted;
  remarks_.resuming = createOutstanding();
  if (wanted && wanted->task == Task::Create && BIVY_TRY(failOverdueCreate())) wanted.reset();
  if (dossier_.assignment.open) {
    BIVY_TRY(followAgent(wanted));
  } else if (wanted) {
    BIVY_TRY(assign(*wanted));
  }
  const auto& assignment = dossier_.assignment;
  if (assignment.open) remarks_.job = context_.launcher.keyOf(subject_, assignment).name;
  return {};
}

Result<> Supervisor::chooseRevision() {
  const auto choose = [this](const Resource& document) {
    revision_ = Revision::of(document);
    createOrder_ = {
        .revision = digestOf({toJson(revision_), subject_.metadata.annotation(kRetryAnnotation)}),
        .agent = digestOf({toJson(subject_.agent), context_.settings.image}),
        .credentials = credentials_.version};
  };
  const auto fallBack = [&](Remark why) -> Result<> {
    remarks_.refused = std::move(why);
    choose(dossier_.requests.document);
    return {};
  };
  const auto& document = subject_.document;
  if (!document) return fallBack({"Invalid", document.error().message});
  if (const auto objection = policy::checkProvider(dossier_, document->spec.provider)) {
    return fallBack(toRemark(*objection));
  }
  choose(*document);
  const auto& assignment = dossier_.assignment;
  const bool underWay = assignment.open && assignment.order.revision == createOrder_.revision;
  if (dossier_.leaving() || underWay || createOrder_.revision == dossier_.applied) return {};
  auto obstacle = BIVY_TRY(neighbours_.obstacleTo(*document));
  return obstacle ? fallBack(std::move(obstacle->remark)) : Result<>();
}

/// Takes the edits that no provider has to check.
Result<> Supervisor::takeEdits(Record& record) {
  const auto& edited = subject_.document->spec;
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
  if (auto late = policy::editTtl(record, edited, now_.wall)) objection = std::move(late);
  if (objection) remarks_.refused = toRemark(*objection);
  return {};
}

/// Turns the deletion of the Resource into a request, or says what blocks it.
Result<> Supervisor::takeDeletion(Record& record) {
  // The object's own fields count even in an invalid document, and outrank a hold from the marks.
  auto asked = record;
  auto& desired = asked.requests.desired;
  desired = desired.withdrawn().withProtection(subject_.protected_);
  asked.requests.document.spec.destructionPolicy =
      subject_.keptForEver ? DestructionPolicy::Never : DestructionPolicy::OnDeletion;

  const auto after = policy::afterDeletion(asked, {.time = now_.wall});
  if (const auto users = usersOf(subject_.metadata); !users.empty() && !subject_.protected_) {
    remarks_.blocked = {"InUse", "tests are using it: " + join(users)};
  } else if (const auto objection =
                 policy::checkDeletion(asked, BIVY_TRY(neighbours_.dependents()))) {
    remarks_.blocked = toRemark(*objection);
  } else if (after.deletion) {
    record.requests.desired = after;
  } else {
    releasing_ = !record.deletion();
    remarks_.blocked = {"Releasing", "it is released once its marks carry a hold"};
  }
  if (record.deletion()) remarks_.blocked.reset();
  return {};
}

/// No command binds Resources together, so each is a batch of its own.
void Supervisor::applyPolicy(Record& record, policy::Neighbours neighbours) {
  auto member = record;
  member.requests.keepOnFailure = record.spec().onFailure == OnFailure::Keep || subject_.protected_;
  member.requests.rollsBack = policy::rollsBack(member);
  // A create with no scope has made nothing, and waits for an edit.
  const auto& status = record.status;
  if (status.phase == Phase::Failed && status.scope && !dossier_.rebuilt && !createOutstanding()) {
    neighbours.batch = {.outcome = GroupOutcome::CreateFailed};
  }
  const auto decision = policy::decide(member, neighbours, now_.wall);
  if (decision.requeueAfter) reminder_.within(*decision.requeueAfter);
  if (decision.requests && decision.requests->desired.deletion) {
    record.requests.desired = decision.requests->desired;
  }
}

Result<> Supervisor::updateRequests() {
  Record record = dossier_;
  if (subject_.document) BIVY_TRY(takeEdits(record));
  const auto neighbours = BIVY_TRY(neighbours_.dependencies(record));
  terms_ = wantedTerms(record, peersOf(neighbours, now_.wall));
  applyPolicy(record, neighbours);
  // No edit takes a deletion back. Only its agent can, for what the cloud shows.
  if (subject_.deleted() && (!record.deletion() || record.deletionProvisional())) {
    BIVY_TRY(takeDeletion(record));
  }
  // The owners of finalizers are not told of a rollback, and no expiry need end its wait.
  if (record.deletion() && (subject_.deleted() || record.deletedFor(DeletionCause::Expiry))) {
    record.requests.finalizers = subject_.foreignFinalizers();
  }

  // With no scope there are no marks to rewrite.
  const auto& status = dossier_.status;
  const bool termsFree = !status.scope && !dossier_.assignment.open && status.terms != terms_;
  if (!termsFree && toJson(record.requests) == toJson(dossier_.requests)) return {};
  return amend([&](Dossier& draft) {
    draft.requests = record.requests;
    draft.assignment.retryAt = {};
    if (termsFree) draft.status.terms = terms_;
  });
}

Result<bool> Supervisor::finishWithoutAgent() {
  const auto& status = dossier_.status;
  const auto finish = [this](const std::function<void(Dossier&)>& change) -> Result<bool> {
    BIVY_TRY(amend(change));
    remarks_ = {};
    return true;
  };
  const bool deletion = dossier_.deletion().has_value();
  if (releasing_ && status.terms.hold) {
    return finish(
        [&](Dossier& draft) { abandon(draft, "it stays in the cloud, held", now_.wall); });
  }
  // The write that ends it fences its agent too, so no scope can follow.
  if (deletion && !status.scope && !dossier_.rebuilt) {
    return finish(
        [&](Dossier& draft) { end(draft, Phase::Destroyed, "nothing had been made", now_.wall); });
  }
  if ((deletion || releasing_) && subject_.abandoned()) {
    return finish(
        [&](Dossier& draft) { abandon(draft, "abandoned, with no cloud call", now_.wall); });
  }
  if (!deletion || status.scope) return false;
  remarks_.blocked = {
      "RecordLost",
      fmt::format("its record was lost before it said where it lives. Use `bivy sweep "
                  "--uid {}`, and then delete it with the annotation {}=true",
                  subject_.uid, kAbandonAnnotation)};
  return true;
}

bool Supervisor::createOutstanding() const {
  if (dossier_.rebuilt || dossier_.leaving()) return false;
  if (createOrder_.revision != dossier_.applied) return true;
  // It failed before it reached the cloud, where another image or other credentials may help.
  return !dossier_.status.scope && !credentials_.unusable &&
         (dossier_.assignment.open || createOrder_ != dossier_.assignment.order);
}

Result<std::optional<Order>> Supervisor::wantedOrder() {
  auto order = createOrder_;
  if (createOutstanding()) return order;
  if (!dossier_.deletion()) {
    order.task = Task::Mark;
    order.revision = digestOf(toJson(terms_));
    const bool due = dossier_.status.scope && !dossier_.rebuilt && dossier_.status.terms != terms_;
    return due ? std::optional(order) : std::nullopt;
  }
  // Its dependents go first, but not before an agent has confirmed that it is to go.
  if (dossier_.deletionProvisional() && !BIVY_TRY(neighbours_.dependents()).empty()) {
    order.task = Task::Mark;
    order.revision = "confirm";
    return order;
  }
  const auto space =
      BIVY_TRY(context_.client.find(kube::kNamespaces, {"", subject_.metadata.namespace_}));
  order.task = Task::Destroy;
  order.revision.clear();
  order.confined = credentials_.unusable || !space || kube::metadataOf(*space).deletionTimestamp;
  return order;
}

/// An agent keeps the time itself. This is for a create that has none to do so.
Result<bool> Supervisor::failOverdueCreate() {
  const auto& assignment = dossier_.assignment;
  const auto timeout = dossier_.spec().timeout;
  if (assignment.number == 0 || (assignment.open && assignment.started) ||
      assignment.order.task != Task::Create || assignment.order.revision != createOrder_.revision ||
      assignment.order.agent != createOrder_.agent ||
      (!assignment.open && assignment.failures == 0) || !reached(assignment.since + timeout)) {
    return false;
  }
  const auto job = context_.launcher.keyOf(subject_, assignment);
  const auto cause = credentials_.unusable ? credentials_.unusable->message
                     : assignment.open     ? BIVY_TRY(context_.launcher.diagnose(job))
                                           : assignment.trouble;
  const Error error{ErrorClass::Fatal,
                    fmt::format("timed out after {}, with no agent at work{}{}",
                                formatDuration(timeout), cause.empty() ? "" : ": ", cause)};
  BIVY_TRY(context_.launcher.remove(job));
  BIVY_TRY(amend([&](Dossier& draft) {
    closeAssignment(draft);
    draft.assignment.order = createOrder_;
    draft.assignment.failures = 0;
    draft.applied = createOrder_.revision;
    draft.status.failure = error;
    if (draft.status.phase == Phase::Creating) draft.status.phase = Phase::Failed;
    note(draft, EventType::Failed, error.message, now_.wall);
  }));
  BIVY_TRY(context_.launcher.revoke(subject_.uid));
  return true;
}

Result<> Supervisor::followAgent(const std::optional<Order>& wanted) {
  const auto& assignment = dossier_.assignment;
  const auto& order = assignment.order;
  const auto job = context_.launcher.keyOf(subject_, assignment);
  if (assignment.finished) return conclude(assignment.recalledAt ? "" : assignment.trouble);

  // A running agent follows new terms by itself, and stops by itself if its credentials fail.
  const bool outdated =
      wanted && (wanted->task != order.task
                     ? wanted->task > order.task
                     : wanted->agent != order.agent ||
                           (order.task == Task::Create && wanted->revision != order.revision) ||
                           (!assignment.started && wanted->confined != order.confined));
  if (outdated || assignment.recalledAt || (!wanted && !assignment.started)) return recall(job);

  const auto state = BIVY_TRY(context_.launcher.stateOf(job, assignment));
  if (state == Launcher::JobState::Ended) {
    return conclude(fmt::format("the Job {} was cut off: {}", job.name,
                                BIVY_TRY(context_.launcher.diagnose(job))));
  }
  if (state == Launcher::JobState::Queued) {
    return conclude(fmt::format("Kueue held up the Job {}, so another takes its place", job.name));
  }
  if (!assignment.started && state == Launcher::JobState::Absent) return launch();
  if (!assignment.started) {
    const auto waited = now_.wall - assignment.since;
    reminder_.within(std::clamp<Duration>(waited / 2, 2s, 30s));
    if (waited < 2s) return {};
    const auto cause = BIVY_TRY(context_.launcher.diagnose(job));
    if (cause.empty()) return {};
    remarks_.waiting = {"AgentNotStarted", fmt::format("the Job {}: {}", job.name, cause)};
    if (order.task == Task::Destroy) remarks_.blocked = remarks_.waiting;
    return {};
  }

  if (pulse_.version != dossier_.resourceVersion) pulse_ = {dossier_.resourceVersion, now_.boot};
  if (const auto left = pulse_.since + context_.settings.lease - now_.boot; left > 0s) {
    reminder_.within(left);
    return {};
  }
  BIVY_TRY(conclude(fmt::format("the agent of the Job {} fell silent", job.name)));
  BIVY_TRY(context_.launcher.remove(job));
  return {};
}

/// An agent that lets its calls return leaves nothing in doubt, so it gets a lease period for that.
Result<> Supervisor::recall(const kube::Key& job) {
  const auto recalledAt = dossier_.assignment.recalledAt;
  if (dossier_.holding.holder != 0 &&
      !reached(recalledAt.value_or(now_.wall) + context_.settings.lease)) {
    if (recalledAt) return {};
    return amend([this](Dossier& draft) { draft.assignment.recalledAt = now_.wall; });
  }
  BIVY_TRY(conclude(""));
  BIVY_TRY(context_.launcher.remove(job));
  return {};
}

Result<> Supervisor::conclude(const std::string& trouble) {
  BIVY_TRY(amend([&](Dossier& draft) {
    auto& assignment = draft.assignment;
    const bool done = assignment.finished && assignment.trouble.empty();
    if (done && assignment.order.task == Task::Create) draft.applied = assignment.order.revision;
    // An agent of another version may think that it is done when we do not.
    const bool undone = assignment.order.task == Task::Destroy ||
                        (assignment.order.task == Task::Mark && draft.status.terms != terms_);
    const bool failed = !trouble.empty() || (done && undone);
    if (!assignment.finished && failed) note(draft, EventType::Blocked, trouble, now_.wall);
    const auto& blockers = draft.status.blockers;
    assignment.trouble = assignment.finished && !blockers.empty() ? describe(blockers) : trouble;
    assignment.failures = failed ? std::clamp(assignment.failures, 0, 1000) + 1 : 0;
    assignment.retryAt = now_.wall + backoffAfter(assignment.failures);
    closeAssignment(draft);
  }));
  return context_.launcher.revoke(subject_.uid);
}

Result<> Supervisor::assign(const Order& order) {
  if (order.task == Task::Destroy) {
    // Read after the request was committed, so a dependent that was admitted meanwhile shows.
    if (const auto dependents = BIVY_TRY(neighbours_.dependents()); !dependents.empty()) {
      remarks_.blocked = {"HasDependents",
                          "these depend on it, and go first: " + namesOf(dependents)};
      return {};
    }
  }
  const auto last = dossier_.assignment;
  const bool again = last.failures > 0 && last.order == order;
  if (again && !reached(last.retryAt)) {
    remarks_.waiting = {"Retrying", last.trouble};
    return {};
  }
  BIVY_TRY(amend([&](Dossier& draft) {
    draft.assignment = {.number = std::clamp(last.number, 0, 1 << 30) + 1,
                        .open = true,
                        .order = order,
                        .since = again ? last.since : now_.wall,
                        .failures = again ? last.failures : 0,
                        .trouble = again ? last.trouble : ""};
    if (order.task == Task::Create) draft.assignment.proposal = revision_;
    for (const auto& hook : draft.spec().hooks.preDestroy) {
      if (!order.confined || contains(draft.status.hooksDone, hook.name)) continue;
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
  const auto& assignment = dossier_.assignment;
  if (const auto& error = credentials_.unusable; error && !assignment.order.confined) {
    remarks_.waiting = {"AgentNotStarted", error->message};
    return {};
  }
  auto names = dossier_.spec().dependsOn;
  if (assignment.order.task == Task::Create) {
    std::ranges::copy(revision_.dependsOn, std::back_inserter(names));
  }
  return context_.launcher.launch(subject_, assignment, neighbours_.uidsOf(names));
}

}  // namespace bivy::pods
