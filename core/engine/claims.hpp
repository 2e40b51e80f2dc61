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
};

/// Takes one turn for a claim. With `wait`, a claim that gets no member keeps a place in the queue
/// until `leaveQueue` or the death of this process, and is to be repeated.
///
/// The caller attends to the resources, so that the claim's terms reach their marks. If
/// `policy::outlastsMarks` holds for one, it must do that before it uses the member.
Result<ClaimAnswer> claim(const Services& services, const PoolId& id, const Claim& claim,
                          bool wait);

void leaveQueue(Store& store, const PoolId& id, const std::string& claimId);

void dropDeadWaiters(Store& store, Pool& pool);

enum class HandOver {
  Done,
  NotYet,  ///< This process has yet to see that the member is ready.
  Broken,  ///< The member was never handed over, and no longer can be.
};

/// Writes the claim of `member` into its records, unless they have it.
HandOver handOver(const Services& services, const Member& member);

}  // namespace bivy
