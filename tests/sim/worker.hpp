#pragma once

#include "core/engine/engine.hpp"
#include "core/engine/sweep.hpp"
#include "tests/sim/model_cloud.hpp"
#include "tests/sim/shared_store.hpp"

namespace bivy::sim {

struct Machine {
  /// On the timeline. It is the boot id too, so no two machines have the same.
  Duration bootedAt{};
  /// How far its calendar is ahead.
  Duration skew{};
};

/// The hook `[sleep, DURATION]`.
class Sleep final : public Process {
 public:
  Sleep(const VirtualRuntime& timeline, Duration length)
      : timeline_(timeline), end_(timeline.elapsed() + length) {}

  std::optional<int> poll() override {
    return timeline_.elapsed() >= end_ ? std::optional(0) : std::nullopt;
  }
  pid_t pid() const override { return 0; }

 private:
  const VirtualRuntime& timeline_;
  Duration end_;
};

/// One process's view of a timeline that it shares. Its `wait` never passes time, but says when
/// the process next has something to do.
class WorkerRuntime final : public Runtime {
 public:
  WorkerRuntime(VirtualRuntime& timeline, const Machine& machine)
      : timeline_(timeline), machine_(machine) {}

  Moment now() const override {
    return {timeline_.now().wall + machine_.skew, Instant(timeline_.elapsed() - machine_.bootedAt)};
  }
  std::string bootId() const override { return formatDuration(machine_.bootedAt); }
  std::uint64_t random() override { return timeline_.random(); }

  void submit(std::function<void()> work, std::function<void()> then) override {
    enqueue([this, work = std::move(work), then = std::move(then)] {
      work();
      enqueue(then);
    });
  }

  void wait(Instant until) override {
    wakeAt_ = until.time_since_epoch() + machine_.bootedAt;
    if (queue_.empty() || queue_.begin()->first > timeline_.elapsed()) return;
    wakeAt_ = {};
    queue_.extract(queue_.begin()).mapped()();
  }

  void nudge() override { wakeAt_ = {}; }

  Result<std::unique_ptr<Process>> start(const Command& command) override {
    return std::make_unique<Sleep>(timeline_, parseDuration(command.argv.at(1)).value());
  }

  const Machine& machine() const { return machine_; }
  Duration wakeAt() const {
    return queue_.empty() ? wakeAt_ : std::min(wakeAt_, queue_.begin()->first);
  }

 private:
  void enqueue(std::function<void()> step) {
    queue_.emplace(timeline_.elapsed() + Duration(1 + random() % 40), std::move(step));
  }

  VirtualRuntime& timeline_;
  const Machine& machine_;
  std::multimap<Duration, std::function<void()>> queue_;
  Duration wakeAt_{};
};

/// One bivy process. Destroying it is SIGKILL: its calls that have not reached the cloud never do.
struct Worker {
  Worker(VirtualRuntime& timeline, const Machine& machine, ModelCloud& cloud, Disk& disk,
         WorkerId id)
      : runtime(timeline, machine),
        store(disk, id),
        services{store, cloud, runtime},
        engine(services) {}

  Time now() const { return runtime.now().wall; }

  /// False once it has nothing left to do.
  bool step() {
    if (errand && errand(*this)) errand = nullptr;
    if (sweep) sweep->step();
    engine.step();
    return errand || !engine.idle() || (sweep && !sweep->finished());
  }

  WorkerRuntime runtime;
  SharedStore store;
  Services services;
  Engine engine;
  std::optional<Sweep> sweep;
  /// The uid that its sweep was told to take, hold or no hold.
  std::optional<std::string> named;

  /// What it was started for. Called at each step until it returns true.
  std::function<bool(Worker&)> errand;
  std::string account = "ours";
  Duration stalledUntil{};
};

}  // namespace bivy::sim
