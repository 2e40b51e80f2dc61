#pragma once

#include <bivy/time.hpp>

#include <string>

namespace bivy {

/// Counts from boot, through suspends, and never jumps. Processes of one boot share it.
struct BootClock {};
using Instant = std::chrono::time_point<BootClock, Duration>;

/// One reading of both clocks. Expiry is on the calendar; windows and time-outs are not.
struct Moment {
  Time wall;
  Instant boot;
};

/// Safe to use from any thread.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Moment now() const = 0;
  /// Instants are comparable only under the same boot id.
  virtual std::string bootId() const = 0;
};

}  // namespace bivy
