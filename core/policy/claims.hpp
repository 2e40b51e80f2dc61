#pragma once

// The rules for claims: whose turn it is, and what a claim does to its member.

#include "core/policy/pool.hpp"

namespace bivy::policy {

/// The codes of the errors with which a pool refuses a claim.
inline constexpr const char* kNoPool = "NoPool";
inline constexpr const char* kPoolStopped = "PoolStopped";
inline constexpr const char* kClaimEnded = "ClaimEnded";

struct Turn {
  /// The name of the member that the claim has. Empty if it has none yet.
  std::string member;
  /// How many waiters are ahead of a claim that has no member.
  int ahead = 0;
};

/// Gives the claim the oldest claimable member, unless the waiters ahead of it need them all.
/// Otherwise the claim joins the queue, if it names a `waiter`. Store the pool after an error too.
Result<Turn> claim(Pool& pool, const Claim& claim, std::optional<WorkerId> waiter, Time now);

void leaveQueue(Pool& pool, const std::string& claimId);

/// Retires a claimed member that broke before it was handed over, and puts its claim at the head of
/// the queue if that names a `waiter`.
void revoke(Pool& pool, const std::string& member, std::optional<WorkerId> waiter);

/// Returns the labels that a claim adds: its own, and its owner in a label's syntax.
StringMap labelsOf(const Claim& claim);

/// Gives one resource of a member the terms and the run of the claim that has it. `cloudOffset` is
/// how far the cloud's calendar is ahead of the pool's.
void handOver(Record& record, const Claim& claim, Duration cloudOffset);

/// Whether a sweep could take the resource before its claim ends, so that the claim must wait for
/// new marks.
bool outlastsMarks(const Record& record);

/// Returns a resource of a claimed member that is leaving, or that a sweep could take before the
/// claim ends with the first of them. Returns null if the member may be used.
const Record* findUnfit(const std::vector<Record>& member);

/// Whether a resource of a claimed member has ended, is leaving or is past its expiry at
/// `cloudNow`.
bool hasEnded(const Record& record, Time cloudNow);

}  // namespace bivy::policy
