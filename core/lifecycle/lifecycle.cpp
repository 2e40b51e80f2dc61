#include "core/lifecycle/lifecycle.hpp"

#include "core/lifecycle/plan_diff.hpp"

#include <bivy/host.hpp>

namespace bivy {

Error goneFromTheCloud() {
  return {ErrorClass::Conflict,
          "nothing of it is left in the cloud; create it again, or destroy it", true, kGone};
}

Lifecycle::Lifecycle(LifecycleContext& context, Record& record, Limits limits)
    : context_(context),
      record_(record),
      limits_(limits),
      since_(context.agenda.now.boot),
      scopeCheck_(context),
      marks_(context),
      hooks_(context, record, record.status.hooksDone) {}

void Lifecycle::create(JsonObject config, StringMap access) {
  since_ = context_.agenda.now.boot;
  access_ = std::move(access);
  creation_.emplace(context_, record_, marks_, std::move(config));
  postCreate_.emplace(context_, record_);
  record_.status.failure.reset();
  // A ready resource stays so unless its plan turns out to have changed.
  if (record_.status.phase == Phase::Ready) return;
  record_.status.phase = Phase::Creating;
  context_.agenda.note(EventType::Creating, "", record_.status.scope ? "resuming" : "");
}

void Lifecycle::failCreate(Error error) {
  if (!record_.deletion()) stop(Ending::Failed, std::move(error));
}

void Lifecycle::halt(Error error) { stop(Ending::Halted, std::move(error)); }

void Lifecycle::stop(Ending ending, std::optional<Error> error) {
  if (!stopping_) stopping_ = Outcome{ending, std::move(error)};
}

void Lifecycle::advance(const Peers& peers) {
  if (outcome_) return;
  if (record_.goal() == Goal::Abandoned) {
    if (context_.agenda.drained()) forget(Phase::Released, "abandoned, with no cloud call");
    return;
  }
  if (!stopping_) {
    if (record_.deletion()) {
      advanceDestruction(peers);
    } else if (creation_) {
      advanceCreation(peers);
    } else {
      advanceMarks(peers);
    }
  }
  if (stopping_ && context_.agenda.drained()) conclude();
}

bool Lifecycle::confirmScope(const Peers& peers) {
  auto& status = record_.status;
  if (!scopeCheck_.advance(status.scope, access_)) {
    if (const auto& failure = scopeCheck_.failure()) {
      stop(status.scope ? Ending::Halted : Ending::Failed, failure);
    }
    return false;
  }
  if (context_.agenda.cloudTimeAtBoot)
    status.clockOffsetSeconds = context_.agenda.cloudOffset().count();
  if (!status.scope) {
    status.scope = context_.scope;
    if (status.clockOffsetSeconds) startOnCloudTime(peers);
  }
  context_.startedAt = status.startedAt;
  context_.origin = record_.requests.origin;
  if (context_.origin && status.startedAt) {
    context_.origin->createdAt = std::chrono::floor<std::chrono::seconds>(*status.startedAt);
  }
  return true;
}

/// The marker was set before any cloud had told the time. No mark has been written yet.
void Lifecycle::startOnCloudTime(const Peers& peers) {
  auto& [uid, requests, status] = record_;
  if (const auto shift = clockOffset(context_.agenda.cloudNow(), *status.startedAt); shift != 0s) {
    *status.startedAt += shift;
    if (requests.expires) *requests.expires += shift;
    if (requests.heartbeatExpires) *requests.heartbeatExpires += context_.agenda.cloudOffset();
    requestsEdited_ = true;
  }
  status.terms = wantedTerms(record_, peers);
}

/// Returns what the marks say.
std::string Lifecycle::adoptMarks(const Peers& peers) {
  auto& [uid, requests, status] = record_;
  auto said = markCheck_->adoptMarks();
  // No dependent outlives its dependency, so whoever extended this one has extended those too.
  requests.outdatedLimits.clear();
  for (const auto& limit : peers.expiries) {
    if (earliest(status.terms.expires, limit.onCalendarOf(status)) == status.terms.expires)
      continue;
    requests.outdatedLimits.push_back(limit.time);
  }
  requestsEdited_ = true;
  return said;
}

/// Returns true once a rewrite cannot undo what a copied record's original put on the marks.
bool Lifecycle::knowMarks(const Peers& peers) {
  auto& [uid, requests, status] = record_;
  if (marksKnown_ || !context_.copied || !status.scope) return true;
  if (!confirmScope(peers)) return false;
  if (!markCheck_) markCheck_.emplace(context_, record_, false);
  using enum MarkCheck::Verdict;
  const auto verdict = markCheck_->advance();
  if (verdict == Unreadable) halt(markCheck_->unlisted()->error);
  if (verdict == Changed) {
    // An expiry that a user has just asked for wins over that of the marks.
    const auto asked = requests.expires;
    context_.agenda.note(EventType::Notice, "", adoptMarks(peers));
    if (requests.expiryGeneration > status.observedExpiryGeneration) requests.expires = asked;
  }
  return marksKnown_ = verdict == Unchanged || verdict == Changed;
}

/// Returns true once no rewrite is left to try.
bool Lifecycle::rewriteMarks(const Terms& wanted) {
  auto& status = record_.status;
  const bool finished = marks_.advance(wanted);
  // Past the old expiry a sweep may already be at work, so it is too late to move it.
  if (wanted != status.terms && !status.overdue(context_.agenda.now.wall) &&
      marks_.inForce(wanted, status.terms)) {
    status.terms = wanted;
  }
  if (status.terms == wanted) status.observedExpiryGeneration = record_.requests.expiryGeneration;
  return finished;
}

void Lifecycle::advanceCreation(const Peers& peers) {
  auto& agenda = context_.agenda;
  auto& status = record_.status;
  // This comes first, so that nothing is made that could not become ready here.
  if (const auto failure = postCreate_->failure()) {
    return stop(failure->code == kProgramsRefused ? Ending::Halted : Ending::Failed, failure);
  }
  // The scope comes before the expiry, which is judged by the cloud's time.
  const bool inScope = knowMarks(peers) && confirmScope(peers);
  if (inScope && status.expiry() && agenda.reached(*status.expiry())) {
    stop(Ending::Expired, Error{ErrorClass::Fatal, "it expired before it was ready"});
    return;
  }
  // An upgrade may take any number of steps, so each gets the document's timeout.
  const auto since = limits_.timeout ? since_ : std::max(since_, creation_->latestStep());
  if (const auto timeout = limits_.timeout.value_or(record_.spec().timeout);
      agenda.reached(since + timeout)) {
    const auto& hook = postCreate_->running();
    stop(Ending::Failed,
         Error{ErrorClass::Fatal,
               fmt::format("timed out after {}, waiting for {}", formatDuration(timeout),
                           hook ? "hook " + *hook : creation_->waitingFor())});
    return;
  }
  if (!inScope) return;

  const auto wanted = wantedTerms(record_, peers);
  const bool marksSettled = rewriteMarks(wanted);
  const bool ready = !creation_->failure() && creation_->advance(wanted, marksSettled);
  if (const auto failure = creation_->failure()) {
    // With bad credentials a rollback would fail too, and would only spoil the resume.
    stop(failure->aboutCredentials() ? Ending::Halted : Ending::Failed, failure);
  } else if (ready && finishPostCreate() && marksSettled && agenda.idle()) {
    status.phase = Phase::Ready;
    status.wasReady = true;
    agenda.note(EventType::Ready);
    stop(Ending::Done, std::nullopt);
  }
}

/// Returns true once every `postCreate` hook has succeeded. All parts must be ready.
bool Lifecycle::finishPostCreate() {
  if (postCreate_->running()) return false;
  if (!postCreate_->pending()) return true;
  auto& status = record_.status;
  status.phase = Phase::Creating;
  // The hooks are given the outputs, which are committed before any of them starts.
  status.outputs = formOutputs(status.outputTemplate, context_.journal);
  postCreate_->advance();
  if (const auto refusal = postCreate_->failure()) halt(*refusal);
  return false;
}

void Lifecycle::advanceMarks(const Peers& peers) {
  auto& status = record_.status;
  if (status.startedAt) {
    if (outOfTime(true) || !knowMarks(peers)) return;
    if (marks_.anyStale(wantedTerms(record_, peers)) && !confirmScope(peers)) return;
    const auto wanted = wantedTerms(record_, peers);
    if (!rewriteMarks(wanted) || !context_.agenda.idle()) return;
    if (status.terms != wanted) {
      halt(status.overdue(context_.agenda.now.wall) ? Error{ErrorClass::Invalid, "it has expired"}
           : marks_.allGone()
               ? goneFromTheCloud()
               : marks_.error().value_or(Error{
                     ErrorClass::Fatal, "a part has no id yet; finish its create and try again"}));
      return;
    }
  }
  if (record_.goal() == Goal::Released) {
    forget(Phase::Released, "it stays in the cloud, held, with the uid " + record_.uid);
  } else {
    stop(Ending::Done, std::nullopt);
  }
}

bool Lifecycle::outOfTime(bool heldByOthers) {
  auto timeout = limits_.timeout.value_or(kDefaultTimeout);
  const bool rollsBack = record_.deletedFor(DeletionCause::Rollback);
  const bool patient = limits_.fullTimeoutFor == FullTimeoutFor::All ||
                       (limits_.fullTimeoutFor == FullTimeoutFor::Rollbacks && rollsBack);
  if (patient && !heldByOthers) timeout = std::max(timeout, kDefaultTimeout);
  if (!context_.agenda.reached(since_ + timeout)) return false;
  halt({ErrorClass::Transient, "timed out after " + formatDuration(timeout)});
  return true;
}

void Lifecycle::conclude() {
  auto& status = record_.status;
  outcome_ = stopping_;
  if (creation_) status.outputs = formOutputs(status.outputTemplate, context_.journal);
  if (!outcome_->error) return;

  const auto& error = *outcome_->error;
  if (outcome_->ending == Ending::Halted) {
    if (teardown_) status.blockers = teardown_->leftovers();
    if (record_.deletion() && status.blockers.empty()) {
      status.blockers = {
          {"resource", record_.name(), error.summary(),
           error.aboutCredentials() ? "get valid credentials for where it lives" : ""}};
    }
    context_.agenda.note(EventType::Blocked, "", error.text());
    return;
  }
  status.failure = error;
  if (status.phase == Phase::Creating) status.phase = Phase::Failed;
  context_.agenda.note(EventType::Failed, "", error.text());
}

void Lifecycle::forget(Phase phase, std::string message) {
  auto& status = record_.status;
  status.phase = phase;
  status.endedAt = context_.agenda.now.wall;
  status.blockers.clear();
  status.outputs.clear();
  status.outputTemplate.clear();
  status.postCreateDone.clear();
  for (const auto& [key, part] : context_.journal.parts()) {
    status.lastAttempt = std::max(status.lastAttempt, part.mark.attempt);
  }
  // A released resource keeps its journal: the ids are all that is known of what stays.
  if (phase == Phase::Destroyed) context_.journal.eraseIf([](const Part&) { return true; });
  context_.agenda.note(phase == Phase::Destroyed ? EventType::Destroyed : EventType::Released, "",
                       std::move(message));
  outcome_.emplace();
}

}  // namespace bivy
