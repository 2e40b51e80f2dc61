#include "core/engine/apply_policy.hpp"

#include "core/model/text.hpp"
#include "core/policy/terms.hpp"

#include <deque>
#include <set>

namespace bivy {
namespace {

using policy::Liveness;

/// Stores a group's outcome, unless it has one, and applies the policy to its members.
std::optional<Uids> endGroup(Store& store, const std::string& id, GroupOutcome outcome, Time now) {
  const auto end = [&]() -> Result<std::optional<Uids>> {
    auto group = store.group(id);
    if (!group || group->outcome) return std::nullopt;
    group->outcome = outcome;
    store.saveGroup(*group, {});
    return applyPolicy(store, store.members(id), now);
  };
  return store.transact(end).value();
}

}  // namespace

policy::Neighbours neighboursOf(Store& store, const Record& record, const CreatesHere& here) {
  policy::Neighbours neighbours;
  for (const auto& name : record.spec().dependsOn) {
    auto found = store.findLive(record.namespaceName(), name);
    if (!found) continue;
    const bool beingCreated =
        (here && here(*found)) || (found->createPending() && store.heldByOther(found->uid));
    neighbours.dependencies.push_back({std::move(*found), beingCreated});
  }
  for (const auto& name : record.spec().conflictsWith) {
    if (auto other = store.findLive(record.namespaceName(), name)) {
      neighbours.conflicts.push_back(std::move(*other));
    }
  }
  for (auto& other : store.referrers(record)) {
    if (contains(other.spec().conflictsWith, record.name())) neighbours.conflicts.push_back(other);
    if (contains(other.spec().dependsOn, record.name())) {
      neighbours.dependents.push_back(std::move(other));
    }
  }
  if (!record.requests.run.empty()) neighbours.run = store.group(record.requests.run);
  if (neighbours.run) neighbours.runOwner = livenessOf(store, neighbours.run->owner);
  return neighbours;
}

Liveness livenessOf(Store& store, const Owner& owner) {
  if (store.alive(owner.worker)) return Liveness::Alive;
  return owner.lockId == store.lockId() ? Liveness::Dead : Liveness::Unknown;
}

Uids applyPolicy(Store& store, const Uids& uids, Time now, std::optional<Time> cloudNow) {
  const std::set named(uids.begin(), uids.end());
  std::set<std::string> leaving;
  store.commit([&] {
    leaving.clear();
    // A uid is queued once at a time, so a resource with many dependents is not read for each.
    std::deque queue(uids.begin(), uids.end());
    auto queued = named;
    const auto enqueue = [&](const auto& records) {
      for (const auto& record : records) {
        if (queued.insert(record.uid).second) queue.push_back(record.uid);
      }
    };

    for (; !queue.empty(); queue.pop_front()) {
      queued.erase(queue.front());
      auto record = store.get(queue.front());
      if (!record || !record->status.live()) continue;
      auto neighbours = neighboursOf(store, *record);
      if (record->requests.rollsBack) neighbours.batch = store.group(record->requests.batch);
      const auto time = named.contains(record->uid) ? cloudNow : std::nullopt;
      bool changed = false;
      while (auto requests = decide(*record, neighbours, now, time).requests) {
        record->requests = std::move(*requests);
        changed = true;
      }
      if (changed) {
        store.saveRequests(*record);
        // Only the members of a group that has ended wait for decisions about their dependents.
        std::erase_if(neighbours.dependencies,
                      [&](const Record& each) { return !endsWith(each, neighbours); });
        enqueue(neighbours.dependencies);
      }
      if (record->leaving() && leaving.insert(record->uid).second) enqueue(neighbours.dependents);
    }
  });
  return {leaving.begin(), leaving.end()};
}

Uids endRun(Store& store, const std::string& namespaceName, GroupOutcome outcome, Time now) {
  endGroup(store, runIdOf(namespaceName), outcome, now);
  return uidsOf(store.listLive(namespaceName));
}

std::optional<Uids> requestRollback(Store& store, const Record& failed, Time now) {
  if (failed.requests.keepOnFailure) return std::nullopt;
  return endGroup(store, failed.requests.batch, GroupOutcome::CreateFailed, now);
}

Backlog findBacklog(Store& store, const std::optional<std::string>& namespaceName, Time now) {
  Backlog backlog;
  store.commit([&] {
    backlog = {};
    std::set<std::string> creates;
    applyPolicy(store, uidsOf(store.listLive(namespaceName)), now);
    for (const auto& record : store.listLive(namespaceName)) {
      const auto neighbours = neighboursOf(store, record, [&](const Record& dependency) {
        return creates.contains(dependency.uid);
      });
      const auto work = workFor(record, neighbours, now);
      const bool inRun = neighbours.run && !runOutcome(neighbours);
      backlog.anyRunAlive |= inRun && neighbours.runOwner == Liveness::Alive;
      if (work != policy::Work::Remove && store.heldByOther(record.uid)) {
        backlog.busy.push_back(record.uid);
      } else if (work != policy::Work::Remove && inRun &&
                 neighbours.runOwner == Liveness::Unknown) {
        backlog.inUnknownRuns.push_back(record.uid);
      } else if (work != policy::Work::None) {
        (work == policy::Work::Create ? backlog.creates : backlog.others).push_back(record.uid);
        if (work == policy::Work::Create) creates.insert(record.uid);
      }
    }
  });
  return backlog;
}

}  // namespace bivy
