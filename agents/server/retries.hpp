#pragma once

#include "core/engine/deletion.hpp"

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace bivy::server {

/// Work that has halted, and when to try it again: twice as late each time, for ever.
class Retries {
 public:
  void add(const std::string& uid, std::optional<Error> error, Instant now, std::uint64_t chance) {
    const std::lock_guard lock(mutex_);
    auto& retry = retries_[uid];
    retry.error = std::move(error);
    retry.pause = std::clamp<Duration>(retry.pause * 2, kShortest, kLongest);
    retry.at = now + retry.pause - Duration(chance % (retry.pause.count() / 4));
  }

  /// It is a destroy, requested then.
  void setDeletion(const std::string& uid, Time requested) {
    const std::lock_guard lock(mutex_);
    retries_.at(uid).deletion = requested;
  }

  void remove(const std::string& uid) {
    const std::lock_guard lock(mutex_);
    retries_.erase(uid);
  }

  /// Each is due once for each `add`.
  Uids takeDue(Instant now) {
    const std::lock_guard lock(mutex_);
    Uids due;
    for (auto& [uid, retry] : retries_) {
      if (retry.at > now) continue;
      retry.at = Instant::max();
      due.push_back(uid);
    }
    return due;
  }

  std::optional<Error> errorOf(const std::string& uid) const {
    const std::lock_guard lock(mutex_);
    const auto retry = retries_.find(uid);
    return retry == retries_.end() ? std::nullopt : retry->second.error;
  }

  std::optional<Time> oldestDeletion() const {
    const std::lock_guard lock(mutex_);
    std::optional<Time> oldest;
    for (const auto& [uid, retry] : retries_) {
      if (retry.deletion) oldest = std::min(oldest.value_or(Time::max()), *retry.deletion);
    }
    return oldest;
  }

 private:
  static constexpr Duration kShortest = 1s;
  static constexpr Duration kLongest = 5min;

  struct Retry {
    std::optional<Error> error;
    Duration pause{};
    Instant at;
    std::optional<Time> deletion;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Retry> retries_;
};

}  // namespace bivy::server
