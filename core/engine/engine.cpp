#include "core/engine/engine.hpp"

namespace bivy {

void Engine::add(const Uids& uids, bool creates) {
  for (const auto& uid : uids) {
    if (!reconcilers_.contains(uid)) {
      if (closed_) continue;
      schedule_.add(uid, services_.store.get(uid).value().namespaceName());
      reconcilers_[uid] = std::make_unique<Reconciler>(services_, uid, creates, *this);
    }
    reconcilers_[uid]->wake();
  }
}

bool Engine::beingCreated(const std::string& uid) const {
  const auto reconciler = reconcilers_.find(uid);
  return reconciler != reconcilers_.end() && reconciler->second->creating() &&
         !reconciler->second->outcome();
}

void Engine::requeue(Reconciler& reconciler) {
  schedule_.setCallsOut(reconciler.record().uid, reconciler.callsOut());
  schedule_.request(reconciler.record().uid, services_.runtime.now().boot);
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
      for (const auto& [uid, reconciler] : reconcilers_)
        reconciler->abort({ErrorClass::Fatal, error.what()});
    }
  };
  StepResult result;
  orAbort([&] { result = takeTurns(called, began); });
  for (const auto& uid : called) putBack(uid);
  orAbort([&] { attend(result.next); });
  for (const auto& event : result.events) services_.onEvent(event);
}

Engine::StepResult Engine::takeTurns(const Uids& called, Instant began) {
  auto& store = services_.store;
  std::vector<Reconciler*> due;
  for (const auto& uid : called) {
    auto& reconciler = *reconcilers_.at(uid);
    if (reconciler.needsTurn(began)) due.push_back(&reconciler);
  }

  StepResult result;
  const auto noticeOthers = [&] {
    const auto version = store.pollChanges();
    if (std::exchange(storeVersion_, version) != version) wakeAll();
  };
  if (!due.empty()) {
    bool taken = false;
    store.commit([&] {
      // The turns were not committed, and what they have changed in memory cannot be undone.
      if (std::exchange(taken, true)) {
        result.events.clear();
        for (auto* reconciler : due) reconciler->restart();
        return;
      }
      // This check is under the write lock, so that no reconciler acts on stale requests.
      noticeOthers();
      for (auto* reconciler : due) {
        std::ranges::move(reconciler->advance(), std::back_inserter(result.events));
        followUp(*reconciler, result.next);
      }
    });
  } else if (std::ranges::any_of(reconcilers_, [](const auto& reconciler) {
               return !reconciler.second->aborted();
             })) {
    noticeOthers();
  }

  for (auto* reconciler : due) reconciler->dispatch(began);
  return result;
}

/// After its turn a reconciler either waits for the next or has ended.
void Engine::putBack(const std::string& uid) {
  const auto& reconciler = *reconcilers_.at(uid);
  if (reconciler.outcome()) {
    const bool aborted = reconciler.aborted();
    outcomes_[uid] = *reconciler.outcome();
    schedule_.remove(uid);
    reconcilers_.erase(uid);
    // An aborted reconciler had no last turn, in which it would have woken its waiters.
    if (aborted) wakeAll();
    return;
  }
  schedule_.setCallsOut(uid, reconciler.callsOut());
  schedule_.request(uid, reconciler.wakeAt(services_.runtime.now().boot));
}

/// Commits what a reconciler's turn means for other resources, in the same transaction.
void Engine::followUp(Reconciler& reconciler, Uids& next) {
  const bool termsChanged = reconciler.takeTermsChanged();
  if (!termsChanged && !reconciler.outcome()) return;
  auto& store = services_.store;
  const auto& record = reconciler.record();
  const auto now = services_.runtime.now().wall;
  const auto attendLater = [&](const Uids& uids) {
    for (const auto& uid : uids) {
      wake(uid);  // Its turn may come later in this very step.
      next.push_back(uid);
    }
  };

  const auto neighbours = neighboursOf(store, record);
  if (termsChanged) attendLater(uidsOf(neighbours.dependents));
  if (!reconciler.outcome()) return;
  const auto ending = reconciler.outcome()->ending;
  if (ending == Ending::Expired) attendLater(applyPolicy(store, {record.uid}, now));
  const bool failed = ending == Ending::Failed || ending == Ending::Expired;
  if (const auto going = failed ? requestRollback(store, record, now) : std::nullopt) {
    attendLater(*going);
    // The members that the rollback spares have new requests too.
    for (const auto& uid : store.members(record.requests.batch)) wake(uid);
  }
  // A deletion that came while the reconciler was stopping needs a new one.
  if (ending != Ending::Halted && record.phase() == Phase::Destroying) attendLater({record.uid});
  wakeNeighbours(reconciler, neighbours);
}

void Engine::wake(const std::string& uid) {
  if (const auto reconciler = reconcilers_.find(uid); reconciler != reconcilers_.end())
    reconciler->second->wake();
}

void Engine::wakeAll() {
  for (const auto& [uid, reconciler] : reconcilers_) {
    if (!reconciler->aborted()) reconciler->wake();
  }
}

void Engine::wakeNeighbours(const Reconciler& reconciler, const policy::Neighbours& neighbours) {
  const auto& record = reconciler.record();
  const bool halted = reconciler.outcome()->ending == Ending::Halted;
  for (const auto& dependent : neighbours.dependents) wake(dependent.uid);
  for (const auto& dependency : neighbours.dependencies) {
    const auto other = reconcilers_.find(dependency.uid);
    if (other == reconcilers_.end()) continue;
    other->second->onDependentEnded();
    if (halted && record.leaving() && dependency.deletion()) {
      other->second->halt(
          {ErrorClass::InUse, fmt::format("\"{}\" depends on it, and is not gone", record.name())});
    }
  }
}

void Engine::failCreates(const Error& error) {
  for (const auto& [uid, reconciler] : reconcilers_) {
    if (reconciler->creating()) reconciler->failCreate(error);
  }
}

void Engine::halt(const Error& error) {
  for (const auto& [uid, reconciler] : reconcilers_) reconciler->halt(error);
}

void Engine::close(const Error& error) {
  closed_ = true;
  halt(error);
}

}  // namespace bivy
