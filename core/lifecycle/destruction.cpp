// The half of the lifecycle that follows a deletion request.

#include "core/lifecycle/garbage.hpp"
#include "core/lifecycle/lifecycle.hpp"
#include "core/lifecycle/plan_diff.hpp"
#include "core/manifest/references.hpp"

namespace bivy {
namespace {

std::vector<Blocker> waitsOnOthers(const char* kind, const std::vector<std::string>& names,
                                   const char* reason, const char* advice) {
  std::vector<Blocker> blockers;
  blockers.reserve(names.size());
  for (const auto& name : names) blockers.push_back({kind, name, reason, advice});
  return blockers;
}

std::vector<std::string> fieldsReferringTo(const std::vector<std::string>& resources,
                                           JsonObject config) {
  std::vector<std::string> fields;
  for (auto& field : config) {
    bool refers = false;
    Expansion expansion{[&](const Reference& reference) {
      refers |= contains(resources, reference.source);
      return std::optional<Json>();
    }};
    expansion.expand(field.value(), "");
    if (refers) fields.emplace_back(field.key());
  }
  return fields;
}

const char* describe(DeletionCause cause) {
  switch (cause) {
    case DeletionCause::Rollback:
      return "rolling back";
    case DeletionCause::Expiry:
      return "expired";
    case DeletionCause::RunDied:
      return "its run has died";
    case DeletionCause::Requested:
      break;
  }
  return "";
}

}  // namespace

void Lifecycle::advanceDestruction(const Peers& peers) {
  if (!deleting_) {
    if (!context_.agenda.drained()) return;
    creation_.reset();
    markCheck_.reset();
    access_ = secretAccess_;
    deleting_ = true;
    since_ = context_.agenda.now.boot;
    record_.status.blockers.clear();
  }
  if (peers.dependenciesGoing != dependenciesGoing_) {
    dependenciesGoing_ = peers.dependenciesGoing;
    context_.fieldsGoing = fieldsReferringTo(dependenciesGoing_, record_.spec().config);
  }
  if (!destroying_) {
    if (!confirmDeletion(peers)) return;
    beginDestruction();
  }
  if (!limits_.mayDestroy) return halt({ErrorClass::Transient, "the destroy is left to another"});
  // The scope comes first, so that wrong credentials stop the command at once and reach no hook.
  if (record_.status.scope && !confirmScope(peers)) {
    outOfTime(false);
  } else if (!teardown_ && !clearToTearDown(peers)) {
    if (!stopping_) keepHeartbeat(peers);
  } else if (teardown_ || context_.agenda.idle()) {
    tearDown(peers);
  }
}

/// Returns true if someone asked for the deletion, or the marks show that nobody wants it.
bool Lifecycle::confirmDeletion(const Peers& peers) {
  auto& status = record_.status;
  if (!record_.deletionProvisional() || !status.scope) return true;
  if (outOfTime(false) || !confirmScope(peers)) return false;

  auto& agenda = context_.agenda;
  const auto& deletion = *record_.deletion();
  if (deletion.expiry && *deletion.expiry > agenda.cloudNow() + kClockTolerance) {
    withdrawDeletion("it has not expired by the cloud's time, which is " +
                     formatTime(std::chrono::floor<std::chrono::seconds>(agenda.cloudNow())));
    return false;
  }
  if (deletion.expiry && !agenda.reached(*deletion.expiry)) return false;

  // `onFailure` asks for a rollback, and a missing permission is the usual reason for one.
  const bool mustRead = deletion.cause != DeletionCause::Rollback;
  if (!markCheck_) markCheck_.emplace(context_, record_, mustRead);
  using enum MarkCheck::Verdict;
  const auto verdict = markCheck_->advance();
  const auto& unlisted = markCheck_->unlisted();
  status.blockers = unlisted ? std::vector{toBlocker(*unlisted)} : std::vector<Blocker>();
  if (verdict == Changed) withdrawDeletion(adoptMarks(peers));
  if (verdict == Unreadable && mustRead) {
    halt({ErrorClass::Denied, "its marks cannot be read, and may say that it is wanted"});
  }
  return verdict == Unchanged || (verdict == Unreadable && !mustRead);
}

void Lifecycle::withdrawDeletion(std::string reason) {
  auto& requests = record_.requests;
  // The end of its group must not ask for the same deletion again.
  if (record_.deletedFor(DeletionCause::RunDied)) requests.run.clear();
  requests.desired = requests.desired.withdrawn();
  record_.status.blockers.clear();
  requestsEdited_ = true;
  context_.agenda.note(EventType::Notice, "", "not destroyed: " + std::move(reason));
  stop(Ending::Done, std::nullopt);
}

void Lifecycle::beginDestruction() {
  auto& status = record_.status;
  destroying_ = true;
  status.phase = Phase::Destroying;
  status.blockers.clear();
  if (status.scope) status.outputs = formOutputs(status.outputTemplate, context_.journal);
  context_.agenda.note(EventType::Destroying, "", describe(record_.deletion()->cause));
}

/// Returns true once the dependents are gone, the hooks are done, and no finalizer is left.
bool Lifecycle::clearToTearDown(const Peers& peers) {
  auto& status = record_.status;
  const auto waitFor = [&](std::vector<Blocker> blockers, bool heldByOthers) {
    if (blockers != status.blockers) {
      for (const auto& [kind, id, reason, advice] : blockers) {
        context_.agenda.note(EventType::Waiting, "", fmt::format("{} {}: {}", kind, id, reason));
      }
    }
    status.blockers = std::move(blockers);
    outOfTime(heldByOthers);
    return false;
  };

  if (!peers.dependents.empty()) {
    if (peers.dependentStays) halt({ErrorClass::InUse, "something that is wanted depends on it"});
    return waitFor(waitsOnOthers("resource", peers.dependents, "depends on it and goes first", ""),
                   false);
  }
  if (status.scope && !hooks_.advance()) {
    const auto& blocker = hooks_.blocker();
    status.blockers = blocker ? std::vector{*blocker} : std::vector<Blocker>();
    if (blocker) halt({ErrorClass::Fatal, "a hook with onError: block has not succeeded"});
    outOfTime(false);
    return false;
  }
  const auto& finalizers = record_.requests.finalizers;
  if (!status.startedAt || finalizers.empty() || finalizersOutOfTime(peers)) return true;
  return waitFor(waitsOnOthers("finalizer", finalizers, "has not been removed",
                               "have its owner remove it, or use `bivy finalizer remove`"),
                 true);
}

bool Lifecycle::finalizersOutOfTime(const Peers& peers) {
  const auto& inForce = record_.status.terms;
  auto expiry = record_.deletion()->expiry;
  if (!inForce.hold) {
    expiry = earliest(expiry, earliest(inForce.expires, wantedTerms(record_, peers).expires));
  }
  return expiry && context_.agenda.reached(*expiry + kFinalizerGraceInSettles * context_.settle);
}

/// Keeps up a run's heartbeat during its destroy, or a sweep could take it from under a hook.
void Lifecycle::keepHeartbeat(const Peers& peers) {
  auto& agenda = context_.agenda;
  auto& requests = record_.requests;
  if (!peers.heartbeat || !record_.status.scope) return;
  if (agenda.reached(nextBeat_)) {
    nextBeat_ = agenda.now.boot + *peers.heartbeat / kBeatsPerHeartbeat;
    agenda.reached(nextBeat_);
    requests.heartbeatExpires = expiryAfter(agenda.cloudNow(), *peers.heartbeat);
    requestsEdited_ = true;
  }
  rewriteMarks(wantedTerms(record_, peers));
}

void Lifecycle::tearDown(const Peers& peers) {
  auto& status = record_.status;
  const auto& requests = record_.requests;
  if (!teardown_ && status.startedAt && !requests.finalizers.empty()) {
    context_.agenda.note(EventType::Notice, "",
                         "it has expired, so the destroy goes on without the finalizers " +
                             join(requests.finalizers));
  }
  if (!status.scope) return forget(Phase::Destroyed, "nothing had been made");

  if (!teardown_) {
    for (const auto& [key, part] : context_.journal.parts()) {
      if (!part.doomed) context_.journal.edit(key).doomed = true;
    }
    Teardown::Options options{.uid = record_.uid,
                              .since = record_.deletion()->time,
                              .dependenciesGoing = !peers.dependenciesGoing.empty()};
    if (context_.handsOutMark) options.blindUntil = context_.agenda.now.boot + context_.settle;
    teardown_.emplace(context_, std::move(options));
  }
  if (outOfTime(teardown_->heldByOthers())) return;
  const auto state = teardown_->advance();
  status.blockers = teardown_->blockers();
  teardown_->addKept(status.kept);
  if (state == Teardown::State::Done) forget(Phase::Destroyed, "");
  if (state == Teardown::State::Stuck) halt({ErrorClass::Denied, "cannot go on"});
}

}  // namespace bivy
