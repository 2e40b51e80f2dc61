#pragma once

// Step 1 of every destroy: deciding what goes, and committing the request. Each function is one
// transaction, and returns the uids that the engine should now attend to.

#include "core/store/store.hpp"

#include <string>
#include <vector>

namespace bivy {

using Uids = std::vector<std::string>;

Uids uidsOf(const std::vector<Record>& records);

struct DeletionOptions {
  DeletionCause cause = DeletionCause::Requested;
  /// Takes live dependents too, where they would otherwise make it a refusal.
  bool cascade = false;
  /// In spite of protection and of `destructionPolicy: never`.
  bool force = false;
  /// Those of which the cloud has nothing, so that there is nothing to release.
  Uids gone;
  /// See `Deletion::expiry`.
  std::optional<Time> expiry;
};

/// The codes of the two refusals.
inline constexpr const char* kProtected = "protected";
inline constexpr const char* kHasDependents = "dependents";

/// All or none. A resource whose policy is `never` is released instead, if it was ever ready.
Result<Uids> requestDeletion(Store& store, const Uids& uids, DeletionOptions options, Time now);

/// Takes those of `uids` that are not protected, and that nothing which stays depends on.
Uids requestDeletionWherePossible(Store& store, const Uids& uids, DeletionCause cause, Time now);

/// Applies `onFailure` to the batch of a resource whose create has failed.
Uids requestRollback(Store& store, const Record& failed, Time now);

/// Requests the deletion of those that have expired at `cloudNow`, with their dependents.
Uids expireAt(Store& store, const Uids& uids, Time now, Time cloudNow);

/// The same, with the cloud's time estimated from each record.
Uids expireOverdue(Store& store, const Uids& uids, Time now);

enum class RunEnding { TestPassed, TestFailed, CreateFailed, CommandNotStarted, Died };

/// Ends the `bivy run` that owns a namespace: all of it goes, but for what `destructionPolicy` or
/// `onFailure` keeps. Returns what is kept too, since only what goes still has a heartbeat.
Uids endRun(Store& store, const std::string& namespaceName, RunEnding ending, Time now);

}  // namespace bivy
