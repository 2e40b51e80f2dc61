#pragma once

#include "core/store/bucket/namespace_state.hpp"

namespace bivy::bucket {

/// Tombstones, each in an object of its own that never changes. A key says enough about its
/// tombstone that a search reads few others.
class Archive {
 public:
  explicit Archive(Objects& objects) : objects_(objects) {}

  void add(const std::vector<Entry>& tombstones);
  void dropBefore(Time time);

  /// These two return null if there is none. An entry lasts as long as the archive.
  const Entry* latest(const std::string& namespaceName, const std::string& name);
  /// `where` is `NAMESPACE/NAME` if the caller knows that, which saves a listing of all keys.
  const Entry* find(const std::string& uid, const std::string& where);
  /// Returns a tombstone that has been read or added before, with no request.
  const Entry* known(const std::string& uid) const;

  /// Gives `visit` the tombstones that may match, oldest first, until it returns false.
  void scan(const Query& query, const std::function<bool(const Entry&)>& visit);

  /// Has the next search by uid alone list the keys again.
  void forgetListing() { all_.reset(); }

 private:
  struct Key {
    std::string text;
    std::string name;
    std::string uid;
    std::int64_t position = 0;
    Time endedAt;
    /// A Bloom filter of the labels.
    std::uint64_t labels = 0;
  };

  std::vector<Key> list(const std::string& prefix, bool firstOnly = false);
  std::optional<Entry> fetch(const Key& key) const;
  const Entry* read(const Key& key);

  Objects& objects_;
  std::map<std::string, Entry> entries_;
  /// A sweep asks for many uids that no store has seen.
  std::optional<std::vector<Key>> all_;
};

}  // namespace bivy::bucket
