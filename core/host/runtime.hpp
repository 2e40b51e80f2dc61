#pragma once

#include "core/model/clock.hpp"

#include <bivy/process.hpp>

#include <cstdint>
#include <functional>
#include <memory>

namespace bivy {

/// All that the engine takes from the machine: time, random numbers, threads and processes. The
/// simulator replaces it. Any thread may read the clock; the rest is for one thread.
class Runtime : public Clock {
 public:
  virtual std::uint64_t random() = 0;

  /// Runs `work` on some thread, and afterwards `then` inside `wait`.
  virtual void submit(std::function<void()> work, std::function<void()> then) = 0;

  /// Runs the `then` of finished work, and returns soon after one has run, or at `until`.
  virtual void wait(Instant until) = 0;

  /// Makes the current or next `wait` return. Any thread may call it.
  virtual void nudge() {}

  virtual Result<std::unique_ptr<Process>> start(const Command& command) = 0;
};

/// Returns the real machine's runtime, whose thread pool starts on first use. With no threads,
/// `submit` does the work itself.
std::unique_ptr<Runtime> makeSystemRuntime(std::size_t threads = 8);

}  // namespace bivy
