#include "core/engine/recovery.hpp"

#include "core/engine/relations.hpp"

#include <set>

namespace bivy {
namespace {

void endDeadRuns(Store& store, const std::optional<std::string>& namespaceName, Time now) {
  std::set<std::string> namespaces;
  for (const auto& record : store.listLive(namespaceName)) {
    if (runStateOf(store, record) == RunState::Dead) namespaces.insert(record.namespaceName());
  }
  for (const auto& each : namespaces) endRun(store, each, RunEnding::Died, now);
}

Unfinished findUnfinished(Store& store, std::vector<Record> records, Time now,
                          Continuity continuity) {
  std::set<std::string> keptBatches;
  std::set<std::string> busyBatches;
  for (const auto& record : records) {
    if (store.heldByOther(record.uid)) busyBatches.insert(record.requests.batch);
    if (record.phase() == Phase::Failed) keptBatches.insert(record.requests.batch);
  }

  Unfinished work;
  for (auto& record : records) {
    const auto& [uid, requests, status] = record;
    const auto run = runStateOf(store, record);
    if (run == RunState::Alive) work.inLiveRuns.push_back(uid);
    if (record.leaving()) {
      work.others.push_back(uid);
    } else if (store.heldByOther(uid)) {
      work.busy.push_back(uid);
    } else if (run == RunState::Unknown) {
      work.inUnknownRuns.push_back(uid);
    } else if (status.phase == Phase::Creating ||
               (status.phase == Phase::Pending && !keptBatches.contains(requests.batch))) {
      work.creates.push_back(uid);
    } else {
      if (status.startedAt && status.terms != wantedTerms(record, peersOf(store, record, now))) {
        work.others.push_back(uid);
      }
      // It was ready before this command, so no failure from here on may take it.
      if (continuity == Continuity::NewCommand && status.wasReady && requests.rollsBack &&
          !busyBatches.contains(requests.batch)) {
        record.requests.rollsBack = false;
        store.saveRequests(record);
      }
    }
  }
  return work;
}

}  // namespace

Unfinished takeUpUnfinished(Store& store, const std::optional<std::string>& namespaceName, Time now,
                            Continuity continuity) {
  const auto takeUp = [&]() -> Result<Unfinished> {
    endDeadRuns(store, namespaceName, now);
    expireOverdue(store, uidsOf(store.listLive(namespaceName)), now);
    return findUnfinished(store, store.listLive(namespaceName), now, continuity);
  };
  return store.transact(takeUp).value();
}

}  // namespace bivy
