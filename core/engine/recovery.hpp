#pragma once

#include "core/engine/deletion.hpp"

namespace bivy {

/// What a store still owes.
struct Unfinished {
  /// Creates that nobody is at work on.
  Uids creates;
  /// Destroys and releases, whoever is at work on them, and marks that are out of date.
  Uids others;
  /// Left to a live process that is creating or amending them.
  Uids busy;
  /// Left to a run that is alive.
  Uids inLiveRuns;
  /// Left until their expiry, since this store cannot tell whether their run is alive.
  Uids inUnknownRuns;
};

enum class Continuity {
  NewCommand,    ///< What is ready by now is safe from a rollback.
  SameRequests,  ///< A server goes on with the batches that it accepted, as if it had not died.
};

/// Requests the deletion of what has expired and of dead runs, and finds what dead processes left.
Unfinished takeUpUnfinished(Store& store, const std::optional<std::string>& namespaceName, Time now,
                            Continuity continuity = Continuity::NewCommand);

}  // namespace bivy
