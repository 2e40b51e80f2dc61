#pragma once

#include "core/engine/engine.hpp"
#include "core/engine/pools.hpp"

#include <set>

namespace bivy {

/// Works on a pool that has no server, for as long as one command lasts. It tends the pool, and
/// takes up what other processes have left half done in the members' namespaces.
class PoolKeeper {
 public:
  /// The arguments must outlive it.
  PoolKeeper(const Services& services, Engine& engine, PoolId id, policy::Duty duty)
      : services_(services), engine_(engine), id_(std::move(id)), duty_(duty) {}

  /// Tends the pool if some of its work has ended, or if it is time to. Call it after each step of
  /// the engine. A process with `ahead` waiters before it leaves most turns to them.
  void step(int ahead = 0);
  /// Stops its work once the calls that are out have returned, and starts no more.
  void halt();

  const PoolId& id() const { return id_; }
  /// Returns the resources that the engine is at work on for it.
  Uids working() const;
  /// Whether it has worked on that member.
  bool touched(const std::string& member) const { return touched_.contains(member); }
  /// Returns why this process can fill no member, if it has found that it cannot.
  const std::optional<Error>& error() const { return error_; }
  /// Whether it may yet start a member. It fills the pool once, however many claims follow.
  bool mayStart() const;
  /// Whether other processes were filling a member at its latest turn.
  bool othersFill() const { return othersFill_; }

 private:
  struct Task {
    /// All of the member's resources, since a rollback takes those that were ready too.
    Uids uids;
    bool creates = false;
  };

  /// Returns true if some work has ended.
  bool noteOutcomes();
  void tend();
  void countMembers(const Pool& pool);
  int allowance() const;
  void takeUp(const Member& member);
  bool mayFill() const;
  void start(const Uids& uids, bool creates);

  const Services& services_;
  Engine& engine_;
  PoolId id_;
  policy::Duty duty_;
  std::optional<Instant> tendedAt_;
  /// By member.
  std::map<std::string, Task> tasks_;
  /// Work on these members has halted, and another try would fare no better.
  std::set<std::string> givenUp_;
  std::set<std::string> touched_;
  /// How many members the pool wanted at the first turn, and the members that have served for one
  /// of them since, each with whether it was ready.
  std::optional<int> quota_;
  std::map<std::string, bool> counted_;
  std::optional<Error> error_;
  bool othersFill_ = false;
  bool halted_ = false;
};

}  // namespace bivy
