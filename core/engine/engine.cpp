#include "core/engine/engine.hpp"

#include "core/engine/relations.hpp"

namespace bivy {

void Engine::attend(const Uids& uids, Goal goal) {
  const auto beingCreated = [this](const std::string& uid) {
    const auto job = jobs_.find(uid);
    return job != jobs_.end() && job->second->creating() && !job->second->outcome();
  };
  for (const auto& uid : uids) {
    auto& job = jobs_[uid];
    if (!job) job = std::make_unique<Job>(services_, uid, goal, beingCreated);
    job->wake();
  }
}

void Engine::step() {
  const auto now = services_.runtime.now().boot;
  auto until = now + kTick;
  for (const auto& [uid, job] : jobs_) until = std::min(until, job->wakeAt(now));
  services_.runtime.wait(until);

  try {
    takeTurns();
  } catch (const StoreError& error) {
    // Without a commit there is no intent, so nothing more may be sent.
    for (const auto& [uid, job] : jobs_) job->abort({ErrorClass::Fatal, error.what()});
  }
}

void Engine::takeTurns() {
  auto& store = services_.store;
  const auto began = services_.runtime.now().boot;
  std::vector<Job*> due;
  for (const auto& [uid, job] : jobs_) {
    if (job->needsTurn(began)) due.push_back(job.get());
  }

  std::vector<Event> events;
  Uids next;
  const auto noticeOthers = [&] {
    if (!store.changedElsewhere()) return;
    for (const auto& [uid, job] : jobs_) job->wake();
  };
  if (!due.empty()) {
    std::ignore = store.atomically([&]() -> Result<> {
      noticeOthers();  // Under the write lock, so that no job acts on requests that are out of
                       // date.
      for (auto* job : due) {
        std::ranges::move(job->advance(), std::back_inserter(events));
        followUp(*job, next);
      }
      return {};
    });
  } else if (std::ranges::any_of(jobs_, [](const auto& job) { return !job.second->aborted(); })) {
    noticeOthers();
  }

  for (auto* job : due) job->dispatch(began);
  std::erase_if(jobs_, [this](const auto& entry) {
    const auto& outcome = entry.second->outcome();
    if (outcome) outcomes_[entry.first] = *outcome;
    return outcome.has_value();
  });
  attend(next);
  for (const auto& event : events) services_.onEvent(event);
}

/// Commits what a job's turn means for other resources, in the same transaction.
void Engine::followUp(Job& job, Uids& next) {
  auto& store = services_.store;
  const auto& record = job.record();
  const auto now = services_.runtime.now().wall;
  const auto attendLater = [&](const Uids& uids) {
    for (const auto& uid : uids) {
      // It may have its turn later in this very step.
      if (const auto other = jobs_.find(uid); other != jobs_.end()) other->second->wake();
      next.push_back(uid);
    }
  };

  if (job.takeTermsChanged()) {
    for (const auto& dependent : liveDependents(store, record)) attendLater({dependent.uid});
  }
  if (!job.outcome()) return;
  const auto ending = job.outcome()->ending;
  if (ending == Ending::Expired) attendLater(expireOverdue(store, {record.uid}, now));
  if (ending == Ending::Failed || ending == Ending::Expired) {
    anyCreateFailed_ = true;
    attendLater(requestRollback(store, record, now));
  }
  // A deletion that came while it was winding down has not been served.
  if (ending != Ending::Halted && record.phase() == Phase::Destroying) attendLater({record.uid});
  wakeNeighbours(job);
}

void Engine::wakeNeighbours(const Job& job) {
  const auto& record = job.record();
  const bool halted = job.outcome()->ending == Ending::Halted;
  for (const auto& dependent : liveDependents(services_.store, record)) {
    if (const auto other = jobs_.find(dependent.uid); other != jobs_.end()) other->second->wake();
  }
  for (const auto& name : record.spec().dependsOn) {
    const auto dependency = services_.store.findLive(record.namespaceName(), name);
    const auto other = dependency ? jobs_.find(dependency->uid) : jobs_.end();
    if (other == jobs_.end()) continue;
    other->second->wake();
    if (halted && record.leaving() && dependency->requests.deletion) {
      other->second->halt(
          {ErrorClass::InUse, fmt::format("\"{}\" depends on it, and is not gone", record.name())});
    }
  }
}

void Engine::failCreates(const Error& error) {
  for (const auto& [uid, job] : jobs_) {
    if (job->creating()) job->failCreate(error);
  }
}

void Engine::halt(const Error& error) {
  for (const auto& [uid, job] : jobs_) job->halt(error);
}

}  // namespace bivy
