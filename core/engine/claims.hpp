#pragma once

// Applies the rules for claims to a store. Nothing here calls a cloud.

#include "core/engine/services.hpp"
#include "core/policy/claims.hpp"

namespace bivy {

struct ClaimAnswer {
  /// The member's resources, with the claim's terms. Empty if the claim has no member yet.
  std::vector<Record> records;
  /// How many waiters are ahead of a claim that has no member.
  int ahead = 0;
  /// The member was handed over earlier, and may be in use.
  bool repeated = false;
};

/// Takes one turn for a claim. With `wait`, a claim that gets no member keeps a place in the queue
/// until `leaveQueue` or the death of this process, and is to be repeated.
///
/// The caller attends to the resources, so that the claim's terms reach their marks. While
/// `policy::findUnfit` finds one, it may not use the member.
Result<ClaimAnswer> claim(const Services& services, const PoolId& id, const Claim& claim,
                          bool wait);

/// Says why a claim fails although it has a member. The caller destroys the member, unless the
/// claim is a repeat. `cause` is why the work on `unfit` has stopped, if that is known.
Error unfitError(const ClaimAnswer& answer, const Record& unfit, const std::optional<Error>& cause);

void leaveQueue(Store& store, const PoolId& id, const std::string& claimId);

void dropDeadWaiters(Store& store, Pool& pool);

enum class HandOver {
  Done,
  Earlier,
  NotYet,  ///< The member does not look ready, which may be due to a stale read.
  Broken,  ///< The member was never handed over, and no longer can be.
};

/// Writes the claim of `member` into its records, unless they have it.
HandOver handOver(const Services& services, const Member& member);

}  // namespace bivy
