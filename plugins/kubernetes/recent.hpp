#pragma once

#include <bivy/time.hpp>

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace bivy::kubernetes {

/// Values that outlast a call, and are forgotten after a while. Any thread may use it.
template <class T>
class Recent {
 public:
  explicit Recent(Duration lifetime) : lifetime_(lifetime) {}

  void put(const std::string& key, T value) {
    const std::lock_guard lock(mutex_);
    dropOld();
    entries_.insert_or_assign(key, Entry{std::move(value), Clock::now() + lifetime_});
  }

  std::optional<T> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    dropOld();
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? std::nullopt : std::optional(entry->second.value);
  }

  std::vector<T> values() {
    const std::lock_guard lock(mutex_);
    dropOld();
    std::vector<T> all;
    all.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) all.push_back(entry.value);
    return all;
  }

  void erase(const std::string& key) {
    const std::lock_guard lock(mutex_);
    entries_.erase(key);
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    T value;
    Clock::time_point end;
  };

  void dropOld() {
    std::erase_if(entries_,
                  [now = Clock::now()](const auto& entry) { return entry.second.end < now; });
  }

  Duration lifetime_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace bivy::kubernetes
