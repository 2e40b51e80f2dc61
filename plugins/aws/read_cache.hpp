#pragma once

#include <bivy/json.hpp>
#include <bivy/time.hpp>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>

namespace bivy::aws {

/// A name by which a resource's objects can be looked up.
enum class NameKind { Cluster, OidcProvider };

/// Caches what calls have read in one scope, for objects whose listings leave out tags. Every
/// lookup says how old an answer may be. Safe to use from any thread.
class ReadCache {
 public:
  using NamesByUid = std::map<std::string, std::set<std::string>>;

  void putTags(const std::string& object, StringMap tags, Time now) {
    const std::lock_guard lock(mutex_);
    evict(now);
    tags_[object] = {std::move(tags), now};
  }

  std::optional<StringMap> tagsSince(const std::string& object, Time since) const {
    const std::lock_guard lock(mutex_);
    const auto entry = tags_.find(object);
    if (entry == tags_.end() || entry->second.readAt < since) return std::nullopt;
    return entry->second.tags;
  }

  /// Records that a marked object has shown `name` to be that of `uid`.
  void putName(NameKind kind, const std::string& uid, const std::string& name, Time now) {
    const std::lock_guard lock(mutex_);
    evict(now);
    names_[{kind, uid, name}] = now;
  }

  NamesByUid namesSince(NameKind kind, Time since) const {
    const std::lock_guard lock(mutex_);
    NamesByUid names;
    for (const auto& [key, readAt] : names_) {
      const auto& [itsKind, uid, name] = key;
      if (itsKind == kind && readAt >= since) names[uid].insert(name);
    }
    return names;
  }

 private:
  /// Longer than a sweep takes. An entry that is dropped too soon only costs another read.
  static constexpr Duration kLifetime = std::chrono::hours(3);

  struct Read {
    StringMap tags;
    Time readAt;
  };

  void evict(Time now) {
    if (now - evictedAt_ < kLifetime) return;
    evictedAt_ = now;
    std::erase_if(tags_, [&](const auto& entry) { return now - entry.second.readAt > kLifetime; });
    std::erase_if(names_, [&](const auto& entry) { return now - entry.second > kLifetime; });
  }

  mutable std::mutex mutex_;
  std::map<std::string, Read> tags_;
  std::map<std::tuple<NameKind, std::string, std::string>, Time> names_;
  Time evictedAt_;
};

}  // namespace bivy::aws
