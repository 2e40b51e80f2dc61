#pragma once

#include "core/model/clock.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

namespace bivy {

/// A token bucket for each endpoint. Any thread may use it.
class RateLimit {
 public:
  RateLimit(Duration interval, int burst)
      : interval_(interval), allowance_((burst - 1) * interval) {}

  /// Books a request, and returns when it may be sent.
  Instant reserve(const std::string& endpoint, Instant now) {
    const std::lock_guard lock(mutex_);
    auto& fullAt = fullAt_[endpoint];
    fullAt = std::max(fullAt, now);
    const auto sendAt = std::max(now, fullAt - allowance_);
    fullAt += interval_;
    return sendAt;
  }

 private:
  Duration interval_;
  Duration allowance_;
  std::mutex mutex_;
  /// When each bucket will be full again.
  std::map<std::string, Instant> fullAt_;
};

}  // namespace bivy
