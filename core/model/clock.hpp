#pragma once

#include <bivy/time.hpp>

#include <algorithm>
#include <optional>
#include <string>

namespace bivy {

/// This clock counts from boot, through suspends, and never jumps. All processes share it.
struct BootClock {};
using Instant = std::chrono::time_point<BootClock, Duration>;

/// One reading of both clocks. Expiry is on the calendar; windows and time-outs are not.
struct Moment {
  Time wall;
  Instant boot;
};

/// A cloud whose calendar is this close to ours counts as agreeing with it.
inline constexpr Duration kClockTolerance = 30s;

/// Returns how far a cloud's calendar is ahead of ours, or zero within the tolerance.
inline std::chrono::seconds clockOffset(Time cloud, Time ours) {
  const auto offset = std::chrono::round<std::chrono::seconds>(cloud - ours);
  return std::chrono::abs(offset) > kClockTolerance ? offset : 0s;
}

/// Expiries are whole seconds, which read better in a tag.
inline Time expiryAfter(Time start, Duration ttl) {
  return std::chrono::ceil<std::chrono::seconds>(start + ttl);
}

/// Returns the earlier of two times, where an absent time means never.
inline std::optional<Time> earliest(std::optional<Time> one, std::optional<Time> other) {
  return one && other ? std::min(one, other) : one ? one : other;
}

/// A clock is safe to use from any thread.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual Moment now() const = 0;
  /// Instants are comparable only under the same boot id.
  virtual std::string bootId() const = 0;
};

}  // namespace bivy
