#pragma once

#include "core/model/clock.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace bivy {

/// Tracks when each reconciler next wants a turn. Each namespace is a lane with a limit on its
/// calls out, so that a crowded lane delays no other and intents do not go stale in the pool's
/// queue.
class Schedule {
 public:
  explicit Schedule(int callsPerLane) : callsPerLane_(callsPerLane) {}

  void add(const std::string& uid, const std::string& lane);
  void remove(const std::string& uid);

  /// Asks for a turn at `at`. An earlier request stands, and keeps its place.
  void request(const std::string& uid, Instant at);
  void setCallsOut(const std::string& uid, int calls);

  /// Returns when `takeDue` next has something, unless a call returns first.
  Instant next() const;
  /// Dequeues the uids that are due, longest waiting first, as far as each lane has room.
  std::vector<std::string> takeDue(Instant now);

 private:
  using Queue = std::multimap<Instant, std::string>;
  struct Lane {
    Queue queue;
    int reconcilers = 0;
    int calls = 0;
  };
  using Lanes = std::map<std::string, Lane>;
  struct Place {
    Lanes::iterator lane;
    /// This is the end of the lane's queue while the reconciler wants no turn.
    Queue::iterator turn;
    int calls = 0;
  };

  int callsPerLane_;
  Lanes lanes_;
  std::unordered_map<std::string, Place> places_;
};

}  // namespace bivy
