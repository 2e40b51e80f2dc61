#pragma once

// The rules for a pool's size: which members it starts, and which it retires.

#include "core/model/pool.hpp"
#include "core/model/record.hpp"

namespace bivy::policy {

/// A pool starts no member after this many failed fills in a row, until it is applied again.
inline constexpr int kMostFailures = 3;

/// Gives `pool` a spec and a template. It also wakes a pool that is idle, stopped or deleted.
void apply(Pool& pool, const PoolSpec& spec, PoolTemplate template_, Time now);

/// Turns the waiters away, and forgets the template. Follow it with `retire`.
void remove(Pool& pool);

/// What the records of one member show.
struct Sighting {
  enum class Condition {
    Missing,  ///< It has no record yet.
    Filling,
    Ready,
    Broken,  ///< It will never be ready, or is no longer.
    Gone,
  };

  Condition condition = Condition::Missing;
  /// Some process is creating it.
  bool busy = false;
  /// Why its create failed, if it did.
  std::optional<Error> failure;
  Uids uids;
  /// A controller looks after it at all times, so no process has merely left it half made.
  bool attended = false;
};

/// Judges a member by `records`, which has the latest record of each of its names that has one, and
/// anything else that is alive in its namespace.
Sighting assess(const std::vector<Record>& records, bool busy);

/// Updates the member `name`, and drops it if it is gone. A sighting may be older than `pool`.
void observe(Pool& pool, const std::string& name, const Sighting& sighting, Time now);

/// Retires the member `name` unless it is claimed, as when the cloud shows that it has drifted.
void retireMember(Pool& pool, const std::string& name);

/// Retires the unclaimed members that are too old, of an earlier template, or surplus.
void retire(Pool& pool, Time now);

/// Whether a claim may take the member.
bool isClaimable(const Pool& pool, const Member& member, Time now);

/// How much of a pool's filling a process takes on.
enum class Duty {
  None,
  Waiters,  ///< Only a member that a waiter lacks, one at a time.
  Full,
};

/// Returns how many members to start now.
int membersToStart(const Pool& pool, Duty duty, Time now);

/// Returns the name of a new member of the pool `poolName`.
std::string memberName(const std::string& poolName, std::uint64_t random);

/// Lists a new member. The pool must be committed before the member has any record.
void addMember(Pool& pool, std::string name, Time now);

PoolSummary summarize(const Pool& pool, Time now);

/// Returns how soon time alone changes one of the answers above.
std::optional<Duration> nextChange(const Pool& pool, Time now);

}  // namespace bivy::policy
