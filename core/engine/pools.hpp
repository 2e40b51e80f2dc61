#pragma once

// Applies the rules for pools to a store. A bucket commits a pool and its members apart, so the
// pool is always written first, and whoever tends it next finishes what a dead process has left.

#include "core/engine/apply_policy.hpp"
#include "core/engine/services.hpp"
#include "core/manifest/pool.hpp"
#include "core/policy/pool.hpp"

namespace bivy {

/// Checks a pool against its providers, and stores it unless there are `problems`. `directory` is
/// the working directory of its hooks. No member is started yet.
void applyPool(const Services& services, const DeclaredPool& declared, const std::string& directory,
               Problems& problems);

/// Deletes a pool, and returns the resources of its unclaimed members, which the caller attends to.
Result<Uids> deletePool(const Services& services, const PoolId& id);

/// Returns the time by which pools are run. Machines that share a bucket go by its clock, since a
/// claim asks no cloud for the time.
Time poolTime(const Services& services);

/// Returns a pool that this store may work on. Fails with `policy::kNoPool` if there is none.
Result<Pool> requirePool(Store& store, const PoolId& id);

/// Reads a pool, calls `change`, and stores the result if that differs, all in one transaction.
Result<Pool> editPool(Store& store, const PoolId& id, const std::function<void(Pool&)>& change);

/// Runs `work`, which writes a pool and then its members, as one transaction if the store can.
Result<> togetherIfPossible(Store& store, const std::function<Result<>()>& work);

/// Returns the latest record of each of the member's resources that has one.
std::vector<Record> recordsOf(Store& store, const Member& member);

/// Counts the members as their records show them now. It changes nothing. In a copy of its store, a
/// pool is stopped and has no members.
PoolSummary inspectPool(Store& store, Pool pool, Time now);

struct TendOptions {
  policy::Duty duty = policy::Duty::Full;
  /// The agent's own limit on the members that this call starts.
  int mostNew = std::numeric_limits<int>::max();
  CreatesHere createsHere;
  /// This is called with each new member's resources, in the transaction that stores them.
  std::function<void(const std::string& member, const Uids&)> onAdmit;
};

struct PoolWork {
  /// The resources of new members, leased to this process.
  Uids creates;
  /// The resources that have new requests.
  Uids others;
  /// Why this machine started no member, although one is wanted.
  std::optional<Error> error;
  /// The pool as it was stored.
  Pool pool;
};

/// Brings a pool up to date with its members' records, retires members and starts new ones. It
/// calls no cloud. The caller passes the work to an engine.
Result<PoolWork> tendPool(const Services& services, const PoolId& id, const TendOptions& options);

/// Asks the cloud about a pool's ready members, and returns the names of those that have drifted. A
/// member that cannot be read is not among them. The call changes nothing and needs no lease.
std::vector<std::string> findDrift(const Services& services, const Pool& pool);

/// Retires those of `members` that are still unclaimed. Follow it with `tendPool`.
void retireMembers(Store& store, const PoolId& id, const std::vector<std::string>& members);

}  // namespace bivy
