#include "core/engine/amendments.hpp"

#include "core/engine/relations.hpp"
#include "core/manifest/names.hpp"

#include <set>

namespace bivy {
namespace {

Result<> amend(Store& store, const std::string& uid,
               const std::function<Result<>(Record&)>& change) {
  return store.atomically([&]() -> Result<> {
    auto record = store.get(uid).value();
    if (!record.status.live()) return refuse(ErrorClass::Conflict, "\"{}\" is gone", record.name());
    BIVY_TRY(change(record));
    store.saveRequests(record);
    return {};
  });
}

Result<> checkNotDeleted(const Record& record) {
  if (!record.requests.deletion) return {};
  return refuse(ErrorClass::Conflict, "\"{}\" is being destroyed, and that never goes back",
                record.name());
}

Result<> checkInTime(const Record& record, Time now) {
  BIVY_TRY(checkNotDeleted(record));
  if (!record.status.overdue(now)) return {};
  return refuse(
      ErrorClass::Conflict,
      "\"{}\" expired at {}, and a sweep may be removing it; destroy it and create it anew",
      record.name(), formatTime(*record.status.terms.expires));
}

/// A destroy waits for its dependents, so it must outlive whoever is destroying those.
void addBusyDependents(Store& store, Uids& work) {
  std::set<std::string> taken(work.begin(), work.end());
  for (std::size_t next = 0; next < work.size(); ++next) {
    const auto record = store.get(work[next]).value();
    if (!record.requests.deletion) continue;
    for (const auto& dependent : liveDependents(store, record)) {
      if (dependent.leaving() && taken.insert(dependent.uid).second) work.push_back(dependent.uid);
    }
  }
}

Result<> checkDependenciesHeld(Store& store, const Record& record) {
  for (const auto& name : record.spec().dependsOn) {
    const auto dependency = store.findLive(record.namespaceName(), name);
    if (!dependency || dependency->requests.wantsHold()) continue;
    return refuse(
        ErrorClass::Conflict,
        "\"{}\" depends on \"{}\", which would go without it; protect or release that first",
        record.name(), name);
  }
  return {};
}

}  // namespace

Result<> extend(Store& store, const std::string& uid, Duration ttl, Time now) {
  return amend(store, uid, [&](Record& record) -> Result<> {
    BIVY_TRY(checkInTime(record, now));
    if (!record.status.startedAt) {
      return refuse(ErrorClass::Conflict, "\"{}\" has not started, so its ttl is not running yet",
                    record.name());
    }
    if (record.spec().destructionPolicy == DestructionPolicy::Never) {
      return refuse(ErrorClass::Conflict, "\"{}\" has destructionPolicy never, which takes no ttl",
                    record.name());
    }
    record.requests.expires = expiryAfter(now, ttl);
    return {};
  });
}

Result<> setProtection(Store& store, const std::string& uid, bool protect, Time now) {
  return amend(store, uid, [&](Record& record) -> Result<> {
    record.requests.protect = protect;
    if (protect) {
      BIVY_TRY(checkInTime(record, now));
      return checkDependenciesHeld(store, record);
    }
    for (const auto& dependent : liveDependents(store, record)) {
      if (record.requests.wantsHold() || !dependent.requests.wantsHold()) continue;
      return refuse(ErrorClass::Conflict,
                    "\"{}\" depends on \"{}\" and is held; unprotect or destroy that first",
                    dependent.name(), record.name());
    }
    return {};
  });
}

Result<> release(Store& store, const std::string& uid, bool force, Time now) {
  return amend(store, uid, [&](Record& record) -> Result<> {
    (force ? record.requests.abandon : record.requests.release) = true;
    if (force) return {};
    BIVY_TRY(checkInTime(record, now));
    if (record.phase() == Phase::Creating) {
      return refuse(ErrorClass::Conflict, "\"{}\" is half made; finish its create, or pass --force",
                    record.name());
    }
    return checkDependenciesHeld(store, record);
  });
}

Result<> addFinalizer(Store& store, const std::string& uid, const std::string& finalizer) {
  if (const auto problem = checkKey(finalizer)) return refuse(ErrorClass::Invalid, "{}", *problem);
  return amend(store, uid, [&](Record& record) -> Result<> {
    if (contains(record.requests.finalizers, finalizer)) return {};
    record.requests.finalizers.push_back(finalizer);
    return checkNotDeleted(record);
  });
}

Result<> removeFinalizer(Store& store, const std::string& uid, const std::string& finalizer) {
  return amend(store, uid, [&](Record& record) -> Result<> {
    std::erase(record.requests.finalizers, finalizer);
    return {};
  });
}

void withdraw(Store& store, const std::string& uid, const Requests& before, const Requests& asked) {
  std::ignore = amend(store, uid, [&](Record& record) -> Result<> {
    const auto restore = [&](auto member) {
      if (record.requests.*member == asked.*member) record.requests.*member = before.*member;
    };
    restore(&Requests::expires);
    restore(&Requests::protect);
    restore(&Requests::release);
    return {};
  });
}

Uids beat(Store& store, const std::string& namespaceName, Duration ahead, Time now) {
  const auto roll = [&]() -> Result<Uids> {
    Uids uids;
    for (auto& record : store.listLive(namespaceName)) {
      if (record.requests.run != store.self() || record.leaving()) continue;
      record.requests.heartbeatExpires = expiryAfter(now, ahead);
      store.saveRequests(record);
      uids.push_back(record.uid);
    }
    return uids;
  };
  return store.transact(roll).value();
}

Unfinished takeUpUnfinished(Store& store, const std::optional<std::string>& namespaceName, Time now,
                            Continuity continuity) {
  const auto takeUp = [&]() -> Result<Unfinished> {
    std::set<std::string> deadRuns;
    for (const auto& record : store.listLive(namespaceName)) {
      const auto& run = record.requests.run;
      if (run && !store.alive(*run)) deadRuns.insert(record.namespaceName());
    }
    for (const auto& each : deadRuns) endRun(store, each, RunEnding::Died, now);
    expireOverdue(store, uidsOf(store.listLive(namespaceName)), now);

    Unfinished work;
    auto records = store.listLive(namespaceName);
    std::set<std::string> keptBatches;
    std::set<std::string> busyBatches;
    for (const auto& record : records) {
      if (store.heldByOther(record.uid)) busyBatches.insert(record.requests.batch);
      if (record.phase() == Phase::Failed) keptBatches.insert(record.requests.batch);
    }
    for (auto& record : records) {
      if (store.heldByOther(record.uid)) continue;
      const auto phase = record.phase();
      const bool unstarted =
          phase == Phase::Pending && !keptBatches.contains(record.requests.batch);
      if (!record.leaving() && (unstarted || phase == Phase::Creating)) {
        work.creates.push_back(record.uid);
        continue;
      }
      const bool marksDue = record.status.startedAt &&
                            record.status.terms != wantedTerms(record, peersOf(store, record, now));
      if (record.leaving() || marksDue) work.others.push_back(record.uid);
      // It was ready before this command, so no failure from here on may take it.
      if (continuity == Continuity::NewCommand && record.status.wasReady &&
          record.requests.rollsBack && !busyBatches.contains(record.requests.batch)) {
        record.requests.rollsBack = false;
        store.saveRequests(record);
      }
    }
    addBusyDependents(store, work.others);
    return work;
  };
  return store.transact(takeUp).value();
}

}  // namespace bivy
