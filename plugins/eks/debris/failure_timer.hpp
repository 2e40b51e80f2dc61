#pragma once

#include <bivy/time.hpp>

#include <map>
#include <mutex>
#include <string>

namespace bivy::eks {

/// Measures how long a failure has lasted across the engine's retries. Any thread may use it.
class FailureTimer {
 public:
  explicit FailureTimer(Duration limit) : limit_(limit) {}

  /// Notes a failure, and returns true if those under `key` have lasted for the limit.
  bool hasLastedTooLong(const std::string& key, Time now) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(failures_, [&](const auto& each) { return now - each.second.last > kMemory; });
    auto& failures = failures_.try_emplace(key, Failures{now, now}).first->second;
    failures.last = now;
    return now - failures.first >= limit_;
  }

  void reset(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    failures_.erase(key);
  }

 private:
  /// After this long without a failure, the next one counts as the first.
  static constexpr Duration kMemory = std::chrono::minutes(1);

  struct Failures {
    Time first;
    Time last;
  };

  Duration limit_;
  std::mutex mutex_;
  std::map<std::string, Failures> failures_;
};

}  // namespace bivy::eks
