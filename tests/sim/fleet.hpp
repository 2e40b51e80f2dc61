#pragma once

#include "tests/sim/auditor.hpp"
#include "tests/sim/errands.hpp"

#include <list>

namespace bivy::sim {

/// Calendars that are this far off, in either direction, still leave two settles of the grace.
inline constexpr Duration kMostSkew = 4 * kSettle;
inline constexpr Duration kHeartbeat = 30s;
/// Far more than any work takes once faults have stopped.
inline constexpr Duration kPatience = 10min;

/// Workers that run side by side on one timeline, audited after every step.
class Fleet {
 public:
  explicit Fleet(std::uint64_t seed);

  /// It uses `disk`, unless it is given `other`.
  Worker& start(const std::string& what, errands::Errand errand, Disk* other = nullptr);
  /// Starts a worker and waits for all. Work that never ends breaks P4.
  void finish(const std::string& what, errands::Errand errand, Disk* other = nullptr);
  /// Runs until just after a call, just after a commit, or any time at all.
  void pause();
  /// Gives a machine's calendar a new error. It may be far off if the cloud tells the time.
  void setClock(Machine& machine);
  /// From now on, some changes take up to a settle to show.
  void letReadsLag();
  /// Lets the others run for `time`, while `worker` stands still in the middle of its step.
  void stallInside(Worker& worker, Duration time);
  void kill(const Worker& worker);
  void reboot(Machine& machine);
  /// Kills everyone, and puts an empty store in place of the state.
  void loseState();

  /// Stops early when `enough`, or when a promise is broken.
  void runFor(Duration time, const std::function<bool()>& enough);

  std::uint64_t roll(std::uint64_t sides) { return timeline.random() % sides; }
  template <class Range>
  auto& pick(Range& range) {
    return *std::next(range.begin(), static_cast<std::ptrdiff_t>(roll(range.size())));
  }
  bool broken() const { return !cloud.violations.empty(); }

  /// Adds a line to the story of the run, which is kept only if `story` is set.
  template <class... Args>
  void tell(fmt::format_string<Args...> format, Args&&... args) {
    if (!story) return;
    *story += fmt::format("{:>9.3f} {}\n", static_cast<double>(timeline.elapsed().count()) / 1000,
                          fmt::format(format, std::forward<Args>(args)...));
  }

  VirtualRuntime timeline;
  ModelCloud cloud;
  Auditor auditor;
  std::array<Machine, 2> machines{Machine{1ms}, Machine{2ms}};
  std::unique_ptr<Disk> disk = std::make_unique<Disk>();
  Disk emptyDisk;
  std::list<Worker> workers;
  std::optional<std::string> story;

 private:
  void step(Worker& worker);

  WorkerId lastWorker_ = 0;
  /// Counts losses of the state.
  int generation_ = 0;
  const Worker* current_ = nullptr;
};

}  // namespace bivy::sim
