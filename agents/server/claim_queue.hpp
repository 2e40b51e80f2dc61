#pragma once

#include "agents/server/refusal.hpp"
#include "core/engine/claims.hpp"

#include <memory>

namespace bivy::server {

struct WriteCall;

/// One open Claim. Several may have the same claim id, and so one place in the queue.
struct Claimant {
  WriteCall& call;
  PoolId pool;
  Claim claim;
  bool waits = true;
  /// When the wait for a member began, and then the wait for its marks. Each has the timeout.
  Instant since;
  Duration timeout{};

  /// It gets a member or a refusal, once the turn that decided it has been committed.
  ClaimAnswer answer;
  std::optional<Refusal> refusal;

  bool decided() const { return refusal || !answer.records.empty(); }

  /// Asks the pool for a member, and gives that to the caller's account. Call it in a transaction.
  /// Throws a Refusal.
  ClaimAnswer takeTurn() const;
};

/// What keeps the server from filling a pool.
struct Obstacle {
  /// Empty if nothing does.
  std::string message;
  /// Someone has to mend the pool or the server, so waiting would not help.
  bool lasting = false;
};

/// The open calls that wait for one pool. Their order is that of the stored pool's waiters.
class ClaimQueue {
 public:
  /// A claimant leaves the queue when it is decided or destroyed.
  void add(const std::shared_ptr<Claimant>& claimant) { claimants_.push_back(claimant); }

  /// Refuses the claimants that are cancelled or out of time, and returns true if there were any.
  bool dismiss(Instant now, const Obstacle& obstacle);
  void refuseAll(const Refusal& refusal);

  /// Takes the waiters of `self` that have no open call out of `pool`.
  void dropAbsent(Pool& pool, WorkerId self);

  struct Decision {
    std::shared_ptr<Claimant> claimant;
    ClaimAnswer answer;
    std::optional<Refusal> refusal;
  };
  /// Gives a turn to the claimants that `pool` can answer, and to no others. The caller passes each
  /// decision on to its claimant after the commit.
  std::vector<Decision> serve(const Pool& pool, const Obstacle& obstacle, Time now);

 private:
  std::vector<std::shared_ptr<Claimant>> undecided();

  std::vector<std::weak_ptr<Claimant>> claimants_;
};

}  // namespace bivy::server
