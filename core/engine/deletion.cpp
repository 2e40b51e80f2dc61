#include "core/engine/deletion.hpp"

#include "core/engine/relations.hpp"

#include <set>

namespace bivy {
namespace {

bool isProtected(const Record& record) { return record.requests.protect && !record.leaving(); }

/// A dependent with no marker has made nothing, and could now never start.
bool goesAnyway(const Record& dependent) {
  return dependent.leaving() || !dependent.status.startedAt;
}

Failure refusal(const char* code, std::string message) {
  return Failure(Error{ErrorClass::Conflict, std::move(message), true, code});
}

void commitRequest(Store& store, Record& record, DeletionOptions options, Time now) {
  if (record.requests.deletion) return;
  const bool keptForEver =
      record.spec().destructionPolicy == DestructionPolicy::Never && record.status.wasReady;
  record.requests.release = keptForEver && !options.force;
  if (!record.requests.release) record.requests.deletion = Deletion{options.cause, now};
  store.saveRequests(record);
}

}  // namespace

Result<Uids> requestDeletion(Store& store, const Uids& uids, DeletionOptions options, Time now) {
  return store.transact([&]() -> Result<Uids> {
    Uids queue = uids;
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
      commitRequest(store, record, {.cause = options.cause, .force = forced}, now);
    }
    return queue;
  });
}

Uids requestDeletionWherePossible(Store& store, const Uids& uids, DeletionCause cause, Time now) {
  const auto request = [&]() -> Result<Uids> {
    std::set<std::string> going(uids.begin(), uids.end());
    std::vector<Record> staying;
    for (const auto& uid : uids) {
      const auto record = store.get(uid).value();
      if (isProtected(record) && record.status.startedAt) staying.push_back(record);
      for (auto& dependent : liveDependents(store, record)) {
        if (!going.contains(dependent.uid) && !goesAnyway(dependent)) staying.push_back(dependent);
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

Uids expireOverdue(Store& store, const Uids& uids, Time now) {
  const auto expire = [&]() -> Result<Uids> {
    std::set<std::string> going;
    for (const auto& uid : uids) {
      if (going.contains(uid) || !store.get(uid).value().status.overdue(now)) continue;
      // Forced, since a protection that never reached the marks came too late.
      const DeletionOptions options{.cause = DeletionCause::Expiry, .cascade = true, .force = true};
      for (auto& each : requestDeletion(store, {uid}, options, now).value_or(Uids{})) {
        going.insert(std::move(each));
      }
    }
    return Uids(going.begin(), going.end());
  };
  return store.transact(expire).value();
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
    for (auto& record : store.listLive(namespaceName)) {
      const bool failedCreate = ending == RunEnding::CreateFailed && record.requests.keepOnFailure;
      const bool failedTest = ending == RunEnding::TestFailed &&
                              record.spec().destructionPolicy == DestructionPolicy::OnTestSuccess;
      all.push_back(record.uid);
      if (!failedCreate && !failedTest) going.push_back(record.uid);
      record.requests.run.reset();
      record.requests.heartbeat.reset();
      record.requests.heartbeatExpires.reset();
      store.saveRequests(record);
    }
    requestDeletionWherePossible(store, going, DeletionCause::Requested, now);
    return all;
  };
  return store.transact(end).value();
}

}  // namespace bivy
