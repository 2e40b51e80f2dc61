#pragma once

#include "core/engine/deletion.hpp"
#include "core/engine/job.hpp"
#include "core/engine/services.hpp"

#include <map>
#include <memory>
#include <string>

namespace bivy {

/// Works on any number of resources from one thread. Each step gives a turn to the jobs that need
/// one, commits all their intents together, and only then starts their calls.
///
/// Call `step` until `idle` before destroying it.
class Engine {
 public:
  /// The longest that a step waits, and so how soon another process's request is seen.
  static constexpr Duration kTick = 100ms;

  explicit Engine(const Services& services) : services_(services) {}

  /// Starts work on stored resources, or tells the work under way that their requests have changed.
  void attend(const Uids& uids, Goal goal = Goal::Serve);

  /// Never throws: when the store fails, all work halts with that error.
  void step();
  bool idle() const { return jobs_.empty(); }

  /// Fails every create, so that `onFailure` applies. Other work goes on.
  void failCreates(const Error& error);
  /// Stops all work, once the calls that are out have returned.
  void halt(const Error& error);

  /// By uid: how the latest work on it ended.
  const std::map<std::string, Outcome>& outcomes() const { return outcomes_; }
  /// Some create has failed or run into its expiry.
  bool anyCreateFailed() const { return anyCreateFailed_; }

 private:
  void takeTurns();
  void followUp(Job& job, Uids& next);
  void wakeNeighbours(const Job& job);

  const Services& services_;
  std::map<std::string, std::unique_ptr<Job>> jobs_;
  std::map<std::string, Outcome> outcomes_;
  bool anyCreateFailed_ = false;
};

}  // namespace bivy
