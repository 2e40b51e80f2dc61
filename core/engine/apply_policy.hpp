#pragma once

// Applies core/policy to the records of a store.

#include "core/policy/decision.hpp"
#include "core/store/store.hpp"

namespace bivy {

/// Says whether this process is creating a resource, or is about to.
using CreatesHere = std::function<bool(const Record&)>;

/// Reads all but the batch, which only `policy::decide` needs.
policy::Neighbours neighboursOf(Store& store, const Record& record, const CreatesHere& here = {});

policy::Liveness livenessOf(Store& store, const Owner& owner);

/// Commits what `policy::decide` says about `uids`, and about the neighbours that this bears on, in
/// one transaction. Returns those that are leaving. `cloudNow` is the time in the cloud of `uids`.
Uids applyPolicy(Store& store, const Uids& uids, Time now,
                 std::optional<Time> cloudNow = std::nullopt);

/// Ends the run that owns a namespace. Returns all that is alive there, since what the run keeps
/// loses its heartbeat, and needs new marks.
Uids endRun(Store& store, const std::string& namespaceName, GroupOutcome outcome, Time now);

/// Applies `onFailure` to the batch of a resource whose create has failed. Returns what is leaving,
/// or nothing if no rollback begins.
std::optional<Uids> requestRollback(Store& store, const Record& failed, Time now);

/// The work that the records of a store call for.
struct Backlog {
  /// Creates that nobody is at work on.
  Uids creates;
  /// Destroys and releases, whoever is at work on them, and marks that are out of date.
  Uids others;
  /// These are left to a live process that is creating or amending them.
  Uids busy;
  /// These are left until their expiry, since this store cannot tell whether their run is alive.
  Uids inUnknownRuns;
  /// Some run is alive, and may die without a commit.
  bool anyRunAlive = false;
};

/// Applies the policy to every live record of one namespace, or of all, and lists the work that
/// follows.
Backlog findBacklog(Store& store, const std::optional<std::string>& namespaceName, Time now);

}  // namespace bivy
