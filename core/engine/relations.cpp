#include "core/engine/relations.hpp"

namespace bivy {

std::vector<Record> liveDependents(Store& store, const Record& record) {
  auto records = store.referrers(record);
  std::erase_if(records, [&](const Record& other) {
    return !contains(other.spec().dependsOn, record.name());
  });
  return records;
}

std::vector<Record> liveConflicts(Store& store, const Record& record) {
  auto records = store.referrers(record);
  std::erase_if(records, [&](const Record& other) {
    return !contains(other.spec().conflictsWith, record.name());
  });
  for (const auto& name : record.spec().conflictsWith) {
    if (auto other = store.findLive(record.namespaceName(), name)) records.push_back(*other);
  }
  return records;
}

Peers peersOf(Store& store, const Record& record, Time now) {
  Peers peers;
  if (record.requests.deletion) {
    for (const auto& dependent : liveDependents(store, record)) {
      // One with no marker has made nothing, and now never will.
      if (!dependent.status.startedAt) continue;
      peers.dependents.push_back(dependent.name());
      peers.dependentStays |= !dependent.leaving();
    }
  }
  for (const auto& name : record.spec().dependsOn) {
    const auto dependency = store.findLive(record.namespaceName(), name);
    if (!dependency) continue;
    peers.dependenciesGoing |= dependency->requests.deletion.has_value();
    const auto& status = dependency->status;
    const auto& terms = status.terms;
    // An expiry that a hold has outlasted limits nothing.
    if (!terms.expires || (terms.hold && *terms.expires <= status.cloudTime(now))) continue;
    peers.expiries.push_back({*terms.expires, status.clockOffsetSeconds});
  }
  return peers;
}

RunState runStateOf(Store& store, const Record& record) {
  const auto& requests = record.requests;
  if (!requests.run) return RunState::None;
  if (store.alive(*requests.run)) return RunState::Alive;
  return requests.runLockId == store.lockId() ? RunState::Dead : RunState::Unknown;
}

}  // namespace bivy
