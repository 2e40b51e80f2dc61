#include "core/engine/amendments.hpp"

#include "core/engine/drift.hpp"
#include "core/engine/relations.hpp"
#include "core/manifest/names.hpp"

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
  if (!record.status.expiredAt(now)) return {};
  return refuse(
      ErrorClass::Conflict,
      "\"{}\" expired at {}, and a sweep may be removing it; destroy it and create it anew",
      record.name(), formatTime(*record.status.terms.expires));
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

Result<> extend(Store& store, const std::string& uid, Ttl ttl, Time now) {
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
    record.requests.changeExpiry(expiryAfter(now, ttl));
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
    restore(&Requests::expiryGeneration);
    restore(&Requests::protect);
    restore(&Requests::release);
    return {};
  });
}

Uids beat(const Services& services, const std::string& namespaceName, Duration ahead) {
  auto& store = services.store;
  const auto roll = [&]() -> Result<Uids> {
    Uids uids;
    for (auto& record : store.listLive(namespaceName)) {
      if (record.requests.run != store.self() || record.leaving()) continue;
      record.requests.heartbeatExpires = expiryAfter(cloudNow(services, record), ahead);
      store.saveRequests(record);
      uids.push_back(record.uid);
    }
    return uids;
  };
  return store.transact(roll).value();
}

}  // namespace bivy
