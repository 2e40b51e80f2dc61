#pragma once

#include "core/model/clock.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace bivy {

/// When each reconciler next wants a turn. Jobs are in lanes, and each lane may have only so many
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

  /// When `takeDue` next has something, unless a call returns first.
  Instant next() const;
  /// The longest waiting of each lane, as far as it has room. Their requests are spent.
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
    /// The end of its lane's queue while it wants no turn.
    Queue::iterator turn;
    int calls = 0;
  };

  int callsPerLane_;
  Lanes lanes_;
  std::unordered_map<std::string, Place> places_;
};

}  // namespace bivy
