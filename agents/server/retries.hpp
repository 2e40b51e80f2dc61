#pragma once

#include "core/model/record.hpp"

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace bivy::server {

/// Schedules retries of halted work, with exponential backoff and no end. Any thread may use it.
class Retries {
 public:
  void add(const std::string& uid, std::optional<Error> error, Instant now, std::uint64_t jitter) {
    const std::lock_guard lock(mutex_);
    auto& retry = retries_[uid];
    retry.error = std::move(error);
    // A retry that is waiting keeps its time, or a run's heartbeats would put it off for ever.
    if (retry.at != Instant::max()) return;
    retry.pause = std::clamp<Duration>(retry.pause * 2, kShortest, kLongest);
    retry.at = now + retry.pause - Duration(jitter % (retry.pause.count() / 4));
  }

  void remove(const std::string& uid) {
    const std::lock_guard lock(mutex_);
    retries_.erase(uid);
  }

  /// Forgets why the work halted, as a caller has asked for another try.
  void clearError(const std::string& uid) {
    const std::lock_guard lock(mutex_);
    if (const auto retry = retries_.find(uid); retry != retries_.end()) retry->second.error.reset();
  }

  bool contains(const std::string& uid) const {
    const std::lock_guard lock(mutex_);
    return retries_.contains(uid);
  }

  /// Returns the uids whose retry is due. A uid is returned once for each `add`.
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

 private:
  static constexpr Duration kShortest = 1s;
  static constexpr Duration kLongest = 5min;

  struct Retry {
    std::optional<Error> error;
    Duration pause{};
    Instant at = Instant::max();
  };

  mutable std::mutex mutex_;
  std::map<std::string, Retry> retries_;
};

}  // namespace bivy::server
