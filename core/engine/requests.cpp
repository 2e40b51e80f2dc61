#include "core/engine/requests.hpp"

#include "core/engine/drift.hpp"
#include "core/model/text.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/deletion.hpp"

#include <set>

namespace bivy {

Result<Amended> amend(Store& store, const std::string& uid, const policy::Amendment& amendment,
                      Time now) {
  return store.transact([&]() -> Result<Amended> {
    const auto before = store.get(uid).value();
    auto record = before;
    if (const auto objection = policy::amend(record, amendment, neighboursOf(store, record), now)) {
      return Failure(objection->error());
    }
    store.saveRequests(record);
    return Amended{before, record.requests};
  });
}

void withdraw(Store& store, const Amended& amended) {
  store.commit([&] {
    auto record = store.get(amended.before.uid).value();
    policy::withdraw(record.requests, amended.before.requests, amended.asked);
    if (record.status.live()) store.saveRequests(record);
  });
}

Uids beat(const Services& services, const std::string& run) {
  auto& store = services.store;
  Uids uids;
  store.commit([&] {
    uids.clear();
    // A bucket forgets a run that has been taken for dead.
    const auto group = store.group(run);
    if (!group) return;
    const auto heartbeat = group->heartbeat.value();
    for (const auto& uid : store.members(run)) {
      auto record = store.get(uid).value();
      if (record.requests.run != run || record.leaving() || !record.status.live()) continue;
      record.requests.heartbeatExpires = expiryAfter(cloudNow(services, record), heartbeat);
      store.saveRequests(record);
      uids.push_back(uid);
    }
  });
  return uids;
}

Uids keepFailedRun(const Services& services, const std::string& namespaceName, Duration time) {
  auto& store = services.store;
  const auto run = runIdOf(namespaceName);
  Uids kept;
  store.commit([&] {
    kept.clear();
    for (auto record : store.listLive(namespaceName)) {
      if (record.requests.run != run || record.leaving()) continue;
      const auto now = cloudNow(services, record);
      if (policy::amend(record, policy::Extend{{time}}, neighboursOf(store, record), now)) continue;
      record.requests.run.clear();
      record.requests.heartbeatExpires.reset();
      store.saveRequests(record);
      kept.push_back(record.uid);
    }
  });
  return kept;
}

void spareWhatIsReady(Store& store, const Uids& creates) {
  std::set<std::string> batches;
  for (const auto& uid : creates) batches.insert(store.get(uid).value().requests.batch);
  store.commit([&] {
    for (const auto& id : batches) {
      if (const auto batch = store.group(id); !batch || store.alive(batch->owner.worker)) continue;
      for (const auto& uid : store.members(id)) {
        auto record = store.get(uid).value();
        if (!record.status.live() || !record.status.wasReady || record.requests.batch != id)
          continue;
        policy::setOnFailure(record, record.requests.keepOnFailure);
        store.saveRequests(record);
      }
    }
  });
}

Result<Uids> requestDeletion(Store& store, const Uids& uids, const DeletionOptions& options,
                             Time now) {
  return store.transact([&]() -> Result<Uids> {
    Uids queue = uids;
    std::set<std::string> taken(uids.begin(), uids.end());
    Uids releasing;
    for (std::size_t next = 0; next < queue.size(); ++next) {
      auto record = store.get(queue[next]);
      if (!record || !record->status.live()) continue;
      const bool named = next < uids.size();
      const bool forced = options.force && named;
      auto objection = forced ? std::nullopt : policy::checkUnprotected(*record);
      const auto desired = policy::afterDeletion(*record, {DeletionCause::Requested, now},
                                                 forced || contains(options.gone, record->uid));
      auto dependents = neighboursOf(store, *record).dependents;
      std::erase_if(dependents, [&](const Record& each) { return !taken.insert(each.uid).second; });
      if (!objection && !options.cascade) {
        objection = policy::checkDependents(*record, desired.goal, dependents);
      }
      if (objection) return Failure(objection->error());
      for (const auto& dependent : dependents) {
        const bool released = dependent.goal() == Goal::Released && desired.goal == Goal::Released;
        (released ? releasing : queue).push_back(dependent.uid);
      }
      // Nobody has asked for such a dependent to go, so its marks may still save it.
      if (record->deletionProvisional() && !named && !options.cascade) continue;
      if (std::exchange(record->requests.desired, desired) != desired) store.saveRequests(*record);
    }
    queue.insert(queue.end(), releasing.begin(), releasing.end());
    return queue;
  });
}

Uids requestDeletionWherePossible(Store& store, const Uids& uids, Time now) {
  std::set<std::string> going;
  store.commit([&] {
    going.clear();
    Uids waiting = uids;
    // Each round frees the dependencies of what it deletes.
    while (std::erase_if(waiting, [&](const std::string& uid) {
             const auto record = store.get(uid).value();
             if (record.goal() == Goal::Released) return true;
             const auto deleted = requestDeletion(store, {uid}, {}, now);
             if (deleted) going.insert(deleted->begin(), deleted->end());
             return deleted.has_value();
           }) > 0) {
      std::ranges::reverse(waiting);
    }
  });
  return {going.begin(), going.end()};
}

}  // namespace bivy
