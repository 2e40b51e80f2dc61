#pragma once

// Which deletions are allowed, and what a deletion does to a resource's goal.

#include "core/policy/neighbours.hpp"

namespace bivy::policy {

/// How long a tombstone is kept, so that a late arrival is known to be garbage.
inline constexpr Duration kTombstoneLife = 30 * 24h;

/// Returns the goal that `deletion` gives `record`. Unless it is `forced`, a resource whose policy
/// is `never` is released instead, if it was ever ready.
Desired afterDeletion(const Record& record, const Deletion& deletion, bool forced = false);

/// Refuses the deletion of a resource that is protected and has started.
Verdict checkUnprotected(const Record& record);

/// Whether `dependent` would be left without its dependency, if that had the goal `base`.
bool isInTheWay(const Record& dependent, Goal base);

/// Refuses to give `record` the goal `goal` while any of `dependents` is in the way.
Verdict checkDependents(const Record& record, Goal goal, const std::vector<Record>& dependents);

/// Both checks, for a resource that goes by itself.
Verdict checkDeletion(const Record& record, const std::vector<Record>& dependents);

/// Whether a test with that result keeps the resource for inspection.
inline bool keptByTest(DestructionPolicy policy, bool passed) {
  return policy == DestructionPolicy::OnTestSuccess && !passed;
}

/// Whether the end of its tests deletes the resource, where no `bivy run` owns it.
inline bool endsWithTest(DestructionPolicy policy, bool passed) {
  return policy == DestructionPolicy::OnTestCompletion ||
         (policy == DestructionPolicy::OnTestSuccess && passed);
}

}  // namespace bivy::policy
