#pragma once

#include <bivy/time.hpp>

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>

namespace bivy {

/// Queues each item once, for the earliest time that it was added for. Any thread may use it.
template <class Item>
class WorkQueue {
 public:
  void add(const Item& item, Duration delay = {}) {
    const std::lock_guard lock(mutex_);
    // The steady clock counts nanoseconds, and would overflow on the longest ttl.
    const auto at = Steady::now() + std::min<Duration>(delay, 24h);
    auto& due = due_.try_emplace(item, at).first->second;
    order_.erase({due, item});
    order_.emplace(due = std::min(due, at), item);
    changed_.notify_one();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  /// Waits until an item is due. Returns nothing once the queue is closed.
  std::optional<Item> take() {
    std::unique_lock lock(mutex_);
    while (!closed_) {
      const auto due = order_.empty() ? Steady::now() + 1h : order_.begin()->first;
      if (due <= Steady::now())
        return due_.extract(order_.extract(order_.begin()).value().second).key();
      changed_.wait_until(lock, due);
    }
    return std::nullopt;
  }

 private:
  using Steady = std::chrono::steady_clock;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Item, Steady::time_point> due_;
  std::set<std::pair<Steady::time_point, Item>> order_;
  bool closed_ = false;
};

}  // namespace bivy
