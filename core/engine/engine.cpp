#include "core/engine/engine.hpp"

namespace bivy {

void Engine::add(const Uids& uids, bool creates) {
  for (const auto& uid : uids) {
    if (!jobs_.contains(uid)) {
      if (closed_) continue;
      schedule_.add(uid, services_.store.get(uid).value().namespaceName());
      jobs_[uid] = std::make_unique<Job>(services_, uid, creates, *this);
    }
    jobs_[uid]->wake();
  }
}

bool Engine::beingCreated(const std::string& uid) const {
  const auto job = jobs_.find(uid);
  return job != jobs_.end() && job->second->creating() && !job->second->outcome();
}

void Engine::onNews(Job& job) {
  schedule_.setCallsOut(job.record().uid, job.callsOut());
  schedule_.request(job.record().uid, services_.runtime.now().boot);
}

void Engine::step() {
  services_.runtime.wait(std::min(services_.runtime.now().boot + kTick, schedule_.next()));

  const auto began = services_.runtime.now().boot;
  const auto called = schedule_.takeDue(began);
  const auto orAbort = [this](const auto& work) {
    try {
      work();
    } catch (const StoreError& error) {
      // Without a commit there is no intent, so nothing more may be sent.
      for (const auto& [uid, job] : jobs_) job->abort({ErrorClass::Fatal, error.what()});
    }
  };
  Aftermath aftermath;
  orAbort([&] { aftermath = takeTurns(called, began); });
  for (const auto& uid : called) putBack(uid);
  orAbort([&] { attend(aftermath.next); });
  for (const auto& event : aftermath.events) services_.onEvent(event);
}

Engine::Aftermath Engine::takeTurns(const Uids& called, Instant began) {
  auto& store = services_.store;
  std::vector<Job*> due;
  for (const auto& uid : called) {
    auto& job = *jobs_.at(uid);
    if (job.needsTurn(began)) due.push_back(&job);
  }

  Aftermath aftermath;
  const auto noticeOthers = [&] {
    const auto version = store.pollChanges();
    if (std::exchange(storeVersion_, version) != version) wakeAll();
  };
  if (!due.empty()) {
    std::ignore = store.atomically([&]() -> Result<> {
      // Under the write lock, so that no job acts on requests that are out of date.
      noticeOthers();
      for (auto* job : due) {
        std::ranges::move(job->advance(), std::back_inserter(aftermath.events));
        followUp(*job, aftermath.next);
      }
      return {};
    });
  } else if (std::ranges::any_of(jobs_, [](const auto& job) { return !job.second->aborted(); })) {
    noticeOthers();
  }

  for (auto* job : due) job->dispatch(began);
  return aftermath;
}

/// After its turn a job either waits for the next or has ended.
void Engine::putBack(const std::string& uid) {
  const auto& job = *jobs_.at(uid);
  if (job.outcome()) {
    const bool aborted = job.aborted();
    outcomes_[uid] = *job.outcome();
    schedule_.remove(uid);
    jobs_.erase(uid);
    // It had no last turn, in which it would have woken those that wait for it.
    if (aborted) wakeAll();
    return;
  }
  schedule_.setCallsOut(uid, job.callsOut());
  schedule_.request(uid, job.wakeAt(services_.runtime.now().boot));
}

/// Commits what a job's turn means for other resources, in the same transaction.
void Engine::followUp(Job& job, Uids& next) {
  const bool termsChanged = job.takeTermsChanged();
  if (!termsChanged && !job.outcome()) return;
  auto& store = services_.store;
  const auto& record = job.record();
  const auto now = services_.runtime.now().wall;
  const auto attendLater = [&](const Uids& uids) {
    for (const auto& uid : uids) {
      wake(uid);  // Its turn may come later in this very step.
      next.push_back(uid);
    }
  };

  const auto neighbours = neighboursOf(store, record);
  if (termsChanged) attendLater(uidsOf(neighbours.dependents));
  if (!job.outcome()) return;
  const auto ending = job.outcome()->ending;
  if (ending == Ending::Expired) attendLater(reconcile(store, {record.uid}, now));
  if (ending == Ending::Failed || ending == Ending::Expired) {
    attendLater(requestRollback(store, record, now));
    // The members that the rollback spares have new requests too.
    for (const auto& uid : store.members(record.requests.batch)) wake(uid);
  }
  // A deletion that came while it was winding down has not been served.
  if (ending != Ending::Halted && record.phase() == Phase::Destroying) attendLater({record.uid});
  wakeNeighbours(job, neighbours);
}

void Engine::wake(const std::string& uid) {
  if (const auto job = jobs_.find(uid); job != jobs_.end()) job->second->wake();
}

void Engine::wakeAll() {
  for (const auto& [uid, job] : jobs_) {
    if (!job->aborted()) job->wake();
  }
}

void Engine::wakeNeighbours(const Job& job, const policy::Neighbours& neighbours) {
  const auto& record = job.record();
  const bool halted = job.outcome()->ending == Ending::Halted;
  for (const auto& dependent : neighbours.dependents) wake(dependent.uid);
  for (const auto& dependency : neighbours.dependencies) {
    const auto other = jobs_.find(dependency.uid);
    if (other == jobs_.end()) continue;
    other->second->onDependentEnded();
    if (halted && record.leaving() && dependency.deletion()) {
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

void Engine::close(const Error& error) {
  closed_ = true;
  halt(error);
}

}  // namespace bivy
