#include "core/lifecycle/lifecycle.hpp"

#include "core/lifecycle/revision.hpp"

namespace bivy {
namespace {

/// With such credentials a rollback would fail too, and would only spoil the resume.
bool locksUsOut(const Error& error) {
  return error.code == kWrongScope || error.code == kBadCredentials;
}

std::vector<Blocker> waitsOnOthers(const char* kind, const std::vector<std::string>& names,
                                   const char* reason, const char* advice) {
  std::vector<Blocker> blockers;
  blockers.reserve(names.size());
  for (const auto& name : names) blockers.push_back({kind, name, reason, advice});
  return blockers;
}

}  // namespace

Terms wantedTerms(const Record& record, const Peers& peers) {
  const auto& requests = record.requests;
  Terms terms{.hold = requests.wantsHold(), .labels = requests.document.metadata.labels};
  for (const auto& limit : {requests.expires, requests.heartbeatExpires, peers.expiryLimit}) {
    if (limit) terms.expires = std::min(terms.expires.value_or(*limit), *limit);
  }
  return terms;
}

Lifecycle::Lifecycle(Site& site, Record& record, Limits limits)
    : site_(site),
      record_(record),
      limits_(limits),
      since_(site.agenda.now.boot),
      scopeCheck_(site),
      marks_(site) {}

void Lifecycle::create(JsonObject config, StringMap access) {
  since_ = site_.agenda.now.boot;
  access_ = std::move(access);
  creation_.emplace(site_, record_, marks_, std::move(config));
  record_.status.failure.reset();
  // A ready resource stays so unless its plan turns out to have changed.
  if (record_.status.phase == Phase::Ready) return;
  record_.status.phase = Phase::Creating;
  site_.agenda.note(EventType::Creating, "", record_.status.scope ? "resuming" : "");
}

void Lifecycle::failCreate(Error error) {
  if (!record_.requests.deletion) stop(Ending::Failed, std::move(error));
}

void Lifecycle::halt(Error error) { stop(Ending::Halted, std::move(error)); }

void Lifecycle::stop(Ending ending, std::optional<Error> error) {
  if (!stopping_) stopping_ = Outcome{ending, std::move(error)};
}

void Lifecycle::advance(const Peers& peers) {
  if (outcome_) return;
  if (record_.requests.abandon) {
    if (site_.agenda.drained()) forget(Phase::Released, "abandoned, with no cloud call");
    return;
  }
  if (!stopping_) {
    if (record_.requests.deletion) {
      advanceDestruction(peers);
    } else if (creation_) {
      advanceCreation(wantedTerms(record_, peers));
    } else {
      advanceMarks(wantedTerms(record_, peers));
    }
  }
  if (stopping_ && site_.agenda.drained()) conclude();
}

bool Lifecycle::confirmScope() {
  if (scopeCheck_.advance(record_.status.scope, access_)) {
    if (!record_.status.scope) record_.status.scope = site_.scope;
    return true;
  }
  if (const auto& failure = scopeCheck_.failure()) {
    stop(record_.status.scope ? Ending::Halted : Ending::Failed, failure);
  }
  return false;
}

/// True once no rewrite is left to try.
bool Lifecycle::rewriteMarks(const Terms& wanted) {
  auto& status = record_.status;
  const bool finished = marks_.advance(wanted);
  // Past the old expiry a sweep may already be at work, so it is too late to move it.
  if (wanted != status.terms && !status.overdue(site_.agenda.now.wall) &&
      marks_.inForce(wanted, status.terms)) {
    status.terms = wanted;
  }
  return finished;
}

void Lifecycle::advanceCreation(const Terms& wanted) {
  auto& agenda = site_.agenda;
  auto& status = record_.status;
  const auto timeout = limits_.timeout.value_or(record_.spec().timeout);

  if (status.overdue(agenda.now.wall)) {
    stop(Ending::Expired, Error{ErrorClass::Fatal, "it expired before it was ready"});
    return;
  }
  if (status.terms.expires && !status.terms.hold) {
    agenda.reached(agenda.now.boot + (*status.terms.expires - agenda.now.wall));
  }
  if (agenda.reached(since_ + timeout)) {
    stop(Ending::Failed,
         Error{ErrorClass::Fatal, fmt::format("timed out after {}, waiting for {}",
                                              formatDuration(timeout), creation_->waitingFor())});
    return;
  }
  if (!confirmScope()) return;

  const bool marksSettled = rewriteMarks(wanted);
  const bool ready = !creation_->failure() && creation_->advance(wanted, marksSettled);
  if (const auto failure = creation_->failure()) {
    stop(locksUsOut(*failure) ? Ending::Halted : Ending::Failed, failure);
  } else if (ready && marksSettled && agenda.idle()) {
    status.phase = Phase::Ready;
    status.wasReady = true;
    agenda.note(EventType::Ready);
    stop(Ending::Done, std::nullopt);
  }
}

void Lifecycle::advanceMarks(const Terms& wanted) {
  auto& status = record_.status;
  if (status.startedAt) {
    if (outOfTime(true) || (marks_.anyStale(wanted) && !confirmScope())) return;
    if (!rewriteMarks(wanted) || !site_.agenda.idle()) return;
    if (status.terms != wanted) {
      halt(status.overdue(site_.agenda.now.wall)
               ? Error{ErrorClass::Invalid, "it has expired"}
               : marks_.error().value_or(Error{
                     ErrorClass::Fatal, "a part has no id yet; finish its create and try again"}));
      return;
    }
  }
  if (record_.requests.release) {
    forget(Phase::Released, "it stays in the cloud, held, with the uid " + record_.uid);
  } else {
    stop(Ending::Done, std::nullopt);
  }
}

void Lifecycle::advanceDestruction(const Peers& peers) {
  auto& agenda = site_.agenda;
  auto& status = record_.status;
  const auto& deletion = *record_.requests.deletion;
  if (!destroying_) {
    if (!agenda.drained()) return;
    creation_.reset();
    access_.clear();
    destroying_ = true;
    since_ = agenda.now.boot;
    status.phase = Phase::Destroying;
    status.blockers.clear();
    if (status.scope) status.outputs = formOutputs(status.outputTemplate, site_.journal);
    agenda.note(EventType::Destroying, "",
                deletion.cause == DeletionCause::Rollback ? "rolling back"
                : deletion.cause == DeletionCause::Expiry ? "expired"
                                                          : "");
  }

  const auto waitFor = [&](std::vector<Blocker> blockers, bool heldByOthers) {
    if (blockers != status.blockers) {
      for (const auto& [kind, id, reason, advice] : blockers) {
        agenda.note(EventType::Waiting, "", fmt::format("{} {}: {}", kind, id, reason));
      }
    }
    status.blockers = std::move(blockers);
    outOfTime(heldByOthers);
  };

  // The scope comes first, so that wrong credentials stop the command at once and reach no hook.
  const bool inScope = !status.scope || confirmScope();
  if (inScope && !peers.dependents.empty()) {
    waitFor(waitsOnOthers("resource", peers.dependents, "depends on it and goes first", ""), false);
  } else if (!inScope || (status.scope && !runHooks())) {
    outOfTime(false);
  } else if (status.startedAt && !teardown_ && !record_.requests.finalizers.empty()) {
    waitFor(waitsOnOthers("finalizer", record_.requests.finalizers, "has not been removed",
                          "have its owner remove it, or use `bivy finalizer remove`"),
            true);
  } else if (!status.scope) {
    forget(Phase::Destroyed, "nothing had been made");
  } else {
    if (!teardown_) {
      for (const auto& [key, part] : site_.journal.parts()) {
        if (!part.doomed) site_.journal.edit(key).doomed = true;
      }
      teardown_.emplace(site_, Teardown::Order{.uid = record_.uid,
                                               .since = deletion.time,
                                               .dependenciesGoing = peers.dependenciesGoing});
    }
    if (outOfTime(teardown_->heldByOthers())) return;
    const auto state = teardown_->advance();
    status.blockers = teardown_->blockers();
    teardown_->addKept(status.kept);
    if (state == Teardown::State::Done) forget(Phase::Destroyed, "");
    if (state == Teardown::State::Stuck) halt({ErrorClass::Denied, "cannot go on"});
  }
}

/// True once every hook is done. One that is cut short is not recorded, so it runs again.
bool Lifecycle::runHooks() {
  auto& status = record_.status;
  const auto& hooks = record_.spec().hooks.preDestroy;
  const auto next = std::ranges::find_if(
      hooks, [&](const Hook& hook) { return !contains(status.hooksDone, hook.name); });
  if (next == hooks.end()) return true;
  if (!site_.agenda.idle()) return false;

  status.blockers.clear();
  const auto label = "hook " + next->name;
  site_.agenda.note(EventType::Notice, "", "running " + label);
  site_.agenda.ask(HookRequest{*next}, [this, hook = *next, label](const auto& outcome) {
    if (!outcome && site_.agenda.draining) return;
    const auto word = outcome ? "is done" : "failed: " + outcome.error().text();
    site_.agenda.note(EventType::Notice, "", fmt::format("{} {}", label, word));
    if (outcome || hook.onError == OnError::Continue) {
      record_.status.hooksDone.push_back(hook.name);
      return;
    }
    record_.status.blockers = {{"hook", hook.name, word, "make it succeed"}};
    halt({ErrorClass::Fatal, "a hook with onError: block failed"});
  });
  return false;
}

bool Lifecycle::outOfTime(bool heldByOthers) {
  auto timeout = limits_.timeout.value_or(kDefaultTimeout);
  const auto& deletion = record_.requests.deletion;
  const bool rollsBack = deletion && deletion->cause == DeletionCause::Rollback;
  const bool patient =
      limits_.patience == Patience::All || (limits_.patience == Patience::Rollbacks && rollsBack);
  if (patient && !heldByOthers) timeout = std::max(timeout, kDefaultTimeout);
  if (!site_.agenda.reached(since_ + timeout)) return false;
  halt({ErrorClass::Transient, "timed out after " + formatDuration(timeout)});
  return true;
}

void Lifecycle::conclude() {
  auto& status = record_.status;
  outcome_ = stopping_;
  if (creation_) status.outputs = formOutputs(status.outputTemplate, site_.journal);
  if (!outcome_->error) return;

  const auto& error = *outcome_->error;
  if (outcome_->ending == Ending::Halted) {
    if (teardown_) status.blockers = teardown_->leftovers();
    if (destroying_ && status.blockers.empty()) {
      status.blockers = {{"resource", record_.name(), error.summary(),
                          locksUsOut(error) ? "get valid credentials for where it lives" : ""}};
    }
    site_.agenda.note(EventType::Blocked, "", error.text());
    return;
  }
  status.failure = error;
  if (status.phase == Phase::Creating) status.phase = Phase::Failed;
  site_.agenda.note(EventType::Failed, "", error.text());
}

void Lifecycle::forget(Phase phase, std::string message) {
  auto& status = record_.status;
  status.phase = phase;
  status.endedAt = site_.agenda.now.wall;
  status.blockers.clear();
  status.outputs.clear();
  status.outputTemplate.clear();
  // A released resource keeps its journal: the ids are all that is known of what stays.
  if (phase == Phase::Destroyed) site_.journal.eraseIf([](const Part&) { return true; });
  site_.agenda.note(phase == Phase::Destroyed ? EventType::Destroyed : EventType::Released, "",
                    std::move(message));
  outcome_.emplace();
}

}  // namespace bivy
