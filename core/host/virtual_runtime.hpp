#pragma once

#include "core/host/runtime.hpp"

#include <map>
#include <random>

namespace bivy {

/// A single-threaded runtime on virtual time. Each call takes effect after a random delay, and
/// returns after another.
class VirtualRuntime final : public Runtime {
 public:
  explicit VirtualRuntime(std::uint64_t seed) : random_(seed) {}

  Moment now() const override {
    return {Time(1'800'000'000s + elapsed_), Instant(elapsed_ - bootedAt_)};
  }
  std::string bootId() const override { return formatDuration(bootedAt_); }
  std::uint64_t random() override { return random_(); }

  void submit(std::function<void()> work, std::function<void()> then) override {
    queue_.emplace(elapsed_ + std::exchange(stall, 0s) + latency(),
                   [this, work = std::move(work), then = std::move(then)] {
                     work();
                     queue_.emplace(elapsed_ + latency(), then);
                   });
  }

  /// Runs at most one queued step, so that a test can crash between any two.
  void wait(Instant until) override {
    const auto limit = std::max(elapsed_, until.time_since_epoch() + bootedAt_);
    if (queue_.empty() || queue_.begin()->first > limit) {
      elapsed_ = limit;
      return;
    }
    auto next = queue_.extract(queue_.begin());
    elapsed_ = std::max(elapsed_, next.key());
    next.mapped()();
  }

  Result<std::unique_ptr<Process>> start(const Command& /*command*/) override {
    return refuse(ErrorClass::Fatal, "a simulation starts no process");
  }

  /// Returns the simulated cloud's time, which a reboot does not reset.
  Duration elapsed() const { return elapsed_; }
  void pass(Duration time) { elapsed_ += time; }
  void dropCalls() { queue_.clear(); }
  void reboot() { bootedAt_ = elapsed_; }

  /// The next call waits this long before it reaches the provider.
  Duration stall{};

 private:
  Duration latency() { return Duration(1 + random_() % 40); }

  std::mt19937_64 random_;
  Duration elapsed_ = 1h;
  Duration bootedAt_{};
  std::multimap<Duration, std::function<void()>> queue_;
};

}  // namespace bivy
