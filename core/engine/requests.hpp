#pragma once

// What users ask of live resources. Each function is one transaction, which core/policy allows or
// refuses. The engine then has to attend to the resources.

#include "core/engine/apply_policy.hpp"
#include "core/engine/services.hpp"
#include "core/policy/amendments.hpp"

namespace bivy {

/// An amendment that has been committed.
struct Amended {
  Record before;
  Requests asked;
};

/// `now` is the cloud's time, which `confirmPresent` gives.
Result<Amended> amend(Store& store, const std::string& uid, const policy::Amendment& amendment,
                      Time now);

/// Takes back an amendment that the cloud could not be told of.
void withdraw(Store& store, const Amended& amended);

/// Moves the expiry of a run's resources one heartbeat ahead, and returns them.
Uids beat(const Services& services, const std::string& run);

/// Takes the resources of a run out of it, to expire `time` from now, and returns them. Those that
/// cannot be extended stay in the run, which the caller then ends.
Uids keepFailedRun(const Services& services, const std::string& namespaceName, Duration time);

/// For a new command that goes on with these creates: no failure of theirs may take a member of
/// their batches that is ready by now, unless the batch's own process is still alive.
void spareWhatIsReady(Store& store, const Uids& creates);

struct DeletionOptions {
  /// Takes live dependents too, where they would otherwise make it a refusal.
  bool cascade = false;
  /// Overrides protection and `destructionPolicy: never`.
  bool force = false;
  /// The cloud has nothing of these, so there is nothing to release.
  Uids gone;
};

/// Deletes all or none. Returns `uids` and their dependents.
Result<Uids> requestDeletion(Store& store, const Uids& uids, const DeletionOptions& options,
                             Time now);

/// Deletes those of `uids` that are not protected, and that nothing which stays depends on.
Uids requestDeletionWherePossible(Store& store, const Uids& uids, Time now);

}  // namespace bivy
