#include "core/engine/deletion.hpp"

#include "core/engine/relations.hpp"

#include <set>

namespace bivy {
namespace {

/// A release that has not finished can still be withdrawn, so protection outlasts it.
bool isProtected(const Record& record) {
  return record.requests.protect && !record.requests.deletion && !record.requests.abandon;
}

bool isBeingReleased(const Record& record) {
  return record.requests.release && !record.requests.deletion && !record.requests.abandon;
}

bool isReleasedInstead(const Record& record, bool forced) {
  return record.spec().destructionPolicy == DestructionPolicy::Never && record.status.wasReady &&
         !forced;
}

/// A dependent with no marker has made nothing, and could now never start.
bool goesAnyway(const Record& dependent) {
  return dependent.requests.deletion || dependent.requests.abandon || !dependent.status.startedAt;
}

/// Both stay in the cloud, so the dependent only has its release to finish.
bool isReleasedWith(const Record& dependent, const Record& base, bool forced) {
  return isBeingReleased(dependent) && isReleasedInstead(base, forced);
}

Failure refusal(const char* code, std::string message) {
  return Failure(Error{ErrorClass::Conflict, std::move(message), true, code});
}

void commitRequest(Store& store, Record& record, const DeletionOptions& options, Time now) {
  // A deletion that someone asks for takes the place of one that the marks could still withdraw.
  const bool confirms = record.deletionProvisional() && options.cause == DeletionCause::Requested;
  if (record.requests.deletion && !confirms) return;
  record.requests.release = !confirms && isReleasedInstead(record, options.force);
  if (!record.requests.release) record.requests.deletion = {options.cause, now, options.expiry};
  store.saveRequests(record);
}

Uids expireWhere(Store& store, const Uids& uids, Time now,
                 const std::function<bool(const Status&)>& expired) {
  const auto expire = [&]() -> Result<Uids> {
    std::set<std::string> going;
    for (const auto& uid : uids) {
      if (going.contains(uid)) continue;
      const auto status = store.get(uid).value().status;
      if (!expired(status)) continue;
      // Forced, since a protection that never reached the marks came too late.
      const DeletionOptions options{.cause = DeletionCause::Expiry,
                                    .cascade = true,
                                    .force = true,
                                    .expiry = status.terms.expires};
      for (auto& each : requestDeletion(store, {uid}, options, now).value_or(Uids{})) {
        going.insert(std::move(each));
      }
    }
    return Uids(going.begin(), going.end());
  };
  return store.transact(expire).value();
}

}  // namespace

Result<Uids> requestDeletion(Store& store, const Uids& uids, DeletionOptions options, Time now) {
  return store.transact([&]() -> Result<Uids> {
    Uids queue = uids;
    Uids releasing;
    std::vector<std::pair<Record, bool>> going;
    std::set<std::string> taken(uids.begin(), uids.end());
    for (std::size_t next = 0; next < queue.size(); ++next) {
      auto record = store.get(queue[next]);
      if (!record || !record->status.live()) continue;
      const bool forced = options.force && next < uids.size();
      if (isProtected(*record) && record->status.startedAt && !forced) {
        return refusal(
            kProtected,
            fmt::format("\"{0}\" is protected; run `bivy unprotect {0}` first", record->name()));
      }
      std::vector<std::string> inTheWay;
      for (const auto& dependent : liveDependents(store, *record)) {
        if (isReleasedWith(dependent, *record, forced)) {
          releasing.push_back(dependent.uid);
          continue;
        }
        // An expiry cannot be refused. The marks may show a hold, and otherwise the destroy waits.
        if (options.cause == DeletionCause::Expiry && isProtected(dependent) &&
            dependent.status.startedAt) {
          continue;
        }
        if (!taken.insert(dependent.uid).second) continue;
        queue.push_back(dependent.uid);
        if (!options.cascade && !goesAnyway(dependent)) inTheWay.push_back(dependent.name());
      }
      if (!inTheWay.empty()) {
        return refusal(kHasDependents, fmt::format("\"{}\" has live dependents: {}; destroy them "
                                                   "first, or use `bivy destroy --cascade`",
                                                   record->name(), join(inTheWay)));
      }
      going.emplace_back(std::move(*record), forced);
    }
    // Only now, so that a refusal writes nothing even inside a larger transaction.
    for (auto& [record, forced] : going) {
      // Nobody has asked for such a dependent to go, so its marks may still save it.
      if (record.deletionProvisional() && !options.cascade && !contains(uids, record.uid)) continue;
      const bool force = forced || contains(options.gone, record.uid);
      commitRequest(store, record,
                    {.cause = options.cause, .force = force, .expiry = options.expiry}, now);
    }
    std::ranges::copy_if(releasing, std::back_inserter(queue),
                         [&](const std::string& uid) { return taken.insert(uid).second; });
    return queue;
  });
}

Uids requestDeletionWherePossible(Store& store, const Uids& uids, DeletionCause cause, Time now) {
  const auto request = [&]() -> Result<Uids> {
    std::set<std::string> going(uids.begin(), uids.end());
    std::vector<Record> staying;
    std::erase_if(going, [&](const auto& uid) { return isBeingReleased(store.get(uid).value()); });
    for (const auto& uid : going) {
      const auto record = store.get(uid).value();
      if (isProtected(record) && record.status.startedAt) staying.push_back(record);
      for (auto& dependent : liveDependents(store, record)) {
        if (going.contains(dependent.uid) || goesAnyway(dependent)) continue;
        if (!isReleasedWith(dependent, record, false)) staying.push_back(dependent);
      }
    }
    while (!staying.empty()) {
      const auto record = std::move(staying.back());
      staying.pop_back();
      going.erase(record.uid);
      for (const auto& name : record.spec().dependsOn) {
        auto dependency = store.findLive(record.namespaceName(), name);
        if (dependency && going.erase(dependency->uid) > 0) staying.push_back(*dependency);
      }
    }
    return requestDeletion(store, {going.begin(), going.end()}, {cause}, now);
  };
  return store.transact(request).value_or(Uids{});
}

Uids requestRollback(Store& store, const Record& failed, Time now) {
  if (failed.requests.keepOnFailure) return {};
  Uids members;
  for (const auto& record : store.listBatch(failed.requests.batch)) {
    if (record.requests.rollsBack) members.push_back(record.uid);
  }
  return requestDeletionWherePossible(store, members, DeletionCause::Rollback, now);
}

Uids expireAt(Store& store, const Uids& uids, Time now, Time cloudNow) {
  return expireWhere(store, uids, now,
                     [cloudNow](const Status& status) { return status.expiredAt(cloudNow); });
}

Uids expireOverdue(Store& store, const Uids& uids, Time now) {
  return expireWhere(store, uids, now, [now](const Status& status) { return status.overdue(now); });
}

Uids uidsOf(const std::vector<Record>& records) {
  Uids uids;
  std::ranges::transform(records, std::back_inserter(uids), &Record::uid);
  return uids;
}

Uids endRun(Store& store, const std::string& namespaceName, RunEnding ending, Time now) {
  const auto end = [&]() -> Result<Uids> {
    Uids all;
    Uids going;
    for (const auto& record : store.listLive(namespaceName)) {
      const bool failedCreate = ending == RunEnding::CreateFailed && record.requests.keepOnFailure;
      const bool failedTest = ending == RunEnding::TestFailed &&
                              record.spec().destructionPolicy == DestructionPolicy::OnTestSuccess;
      all.push_back(record.uid);
      if (!failedCreate && !failedTest) going.push_back(record.uid);
    }
    const auto cause =
        ending == RunEnding::Died ? DeletionCause::RunDied : DeletionCause::Requested;
    requestDeletionWherePossible(store, going, cause, now);

    // Tombstones too, since a late create may name any member as its way into the run.
    auto members = store.listLive(namespaceName);
    std::ranges::move(store.listTombstones(namespaceName), std::back_inserter(members));
    for (auto& record : members) {
      record.requests.run.reset();
      if (!record.requests.deletion) {
        record.requests.heartbeat.reset();
        record.requests.heartbeatExpires.reset();
      }
      store.saveRequests(record);
    }
    return all;
  };
  return store.transact(end).value();
}

}  // namespace bivy
