#pragma once

#include "core/host/process.hpp"
#include "core/model/clock.hpp"

#include <cstdint>
#include <functional>
#include <memory>

namespace bivy {

/// Time, chance, threads and processes: all that the engine takes from the machine. A simulation
/// puts its own in their place. Apart from the clock, it is for one thread.
class Runtime : public Clock {
 public:
  virtual std::uint64_t random() = 0;

  /// Runs `work` on some thread, and afterwards `then` inside `wait`.
  virtual void submit(std::function<void()> work, std::function<void()> then) = 0;

  /// Returns soon after it has run a `then`, or at `until`.
  virtual void wait(Instant until) = 0;

  /// Makes the current or next `wait` return. For any thread.
  virtual void nudge() {}

  virtual Result<std::unique_ptr<Process>> start(const Command& command) = 0;
};

/// The real machine, with a bounded pool that is started on first use. With no threads, `submit`
/// does the work itself.
std::unique_ptr<Runtime> makeSystemRuntime(std::size_t threads = 8);

}  // namespace bivy
