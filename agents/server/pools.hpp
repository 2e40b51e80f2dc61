#pragma once

#include "agents/server/claim_queue.hpp"
#include "agents/server/readers.hpp"

#include <atomic>
#include <set>

namespace bivy::server {

class Writer;

/// The annotation of a pool that says what keeps the server from filling it.
inline constexpr const char* kObstacle = "obstacle";

/// Decides when each pool is tended and checked for drift, and serves its waiters. Only the
/// writer's thread may use it.
class Pools {
 public:
  /// The arguments must outlive this object.
  Pools(Writer& writer, Readers& cloudReaders) : writer_(writer), cloudReaders_(cloudReaders) {}

  /// Tends each stored pool now, whichever process wrote it.
  void tendAll();
  /// Tends the pools that are due. Call it outside a transaction.
  void step();

  // A `Commit` may call these three, which do no harm if it is undone.

  /// Makes a pool due at the next step.
  void tendNext(const PoolId& id) { schedules_[id].tendAt = {}; }
  /// Makes a pool due once it has left the writer some time for other work.
  void tendSoon(const PoolId& id) { schedules_[id].hurry(); }
  /// The claimant gets another turn at the next step, if a member may have just become ready.
  void enqueue(const std::shared_ptr<Claimant>& claimant);

  /// Makes the pools due that the events bear on.
  void noteEvents(const std::vector<Entry>& events);

 private:
  /// A check on another thread, which stops early if this is destroyed.
  struct DriftCheck {
    Words drifted;
    std::atomic<bool> done = false;
  };

  struct Schedule {
    Instant tendAt;
    Instant restUntil;
    std::set<std::string> members;
    /// A member has had an event since the pool was tended.
    bool stale = false;
    Obstacle obstacle;
    ClaimQueue queue;
    std::shared_ptr<DriftCheck> check;
    std::optional<Instant> checkedAt;

    void hurry() { tendAt = std::min(tendAt, restUntil); }
  };

  /// Returns false if the pool is gone.
  bool tend(const PoolId& id, Schedule& schedule);
  void checkForDrift(const Pool& pool, Schedule& schedule, Moment now);

  Writer& writer_;
  Readers& cloudReaders_;
  std::map<PoolId, Schedule> schedules_;
};

}  // namespace bivy::server
