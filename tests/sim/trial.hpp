#pragma once

#include "tests/sim/fleet.hpp"

namespace bivy::sim {

/// One seed's run of a situation in which it is known what must stay and what must go. The parts,
/// the clocks, the lag and the kills are random. It has `base`, and `top` that depends on it.
class Trial : public Fleet {
 public:
  using Fleet::Fleet;

  /// Afterwards `cloud.violations` holds the promises that were broken.
  void play();

 private:
  void finalizerMeetsExpiry();
  void clocksAreFarOff();
  void clockIsSetDuringRun();
  void copyMeetsLaterChange();
  void copyMeetsLiveRun();
  void hookOutlastsHeartbeat();
  void releaseIsKilled();
  void createIsRolledBack();
  void runEndsBetweenCommits();
  void expiryMeetsDependent();
  void updatesAreKilled();

  /// Each argument has more fields of that resource's spec.
  void declare(const std::string& base, const std::string& top);
  /// Starts a run, and returns once its resources are ready. The heartbeat outlasts lagging reads.
  void startRun(Duration length, Duration heartbeat = 45s);
  /// Starts a worker, and kills it at some point.
  void cutShort(const std::string& what, errands::Errand errand, Disk* other = nullptr);
  /// A command that nobody meant to destroy anything that is wanted: `resume` or `sweep`.
  void tidyUp(Disk* other = nullptr);
  void wait(Duration time);
  void keep(const std::string& name, Duration time, const std::string& why);
  void expectEmpty(const std::string& why);
  Record record(const std::string& name) const;

  std::vector<Manifest> manifests_;
};

}  // namespace bivy::sim
