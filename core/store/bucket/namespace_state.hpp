#pragma once

// What a bucket's objects hold: JSON in a zlib stream. docs/bucket.md lists the keys.

#include "core/store/bucket/objects.hpp"
#include "core/store/compression.hpp"
#include "core/store/lease_state.hpp"

#include <set>

namespace bivy::bucket {

inline constexpr int kFormat = 2;

/// One resource with all that is stored about it.
struct Entry : Record {
  /// Later entries have higher positions.
  std::int64_t position = 0;
  std::map<std::string, Part> parts;
  std::vector<Event> events;
  LeaseState lease;
  /// Only the machine that wrote the document, or the journal, can compute these.
  std::string documentSignature;
  std::string journalSignature;

  bool mentions(const std::string& other) const;
  void append(Event event);
  void removeSecrets();
};
BOOST_DESCRIBE_STRUCT(Entry, (),
                      (uid, requests, status, position, parts, events, lease, documentSignature,
                       journalSignature))

struct GroupEntry {
  Group group;
  Uids members;
};
BOOST_DESCRIBE_STRUCT(GroupEntry, (), (group, members))

struct PoolEntry {
  Pool pool;
  /// Only the machine that wrote the template can compute this.
  std::string signature;
};
BOOST_DESCRIBE_STRUCT(PoolEntry, (), (pool, signature))

/// A process that has written the namespace.
struct Writer {
  WorkerId id = 0;
  /// The version that it wrote last, which tells it whether a write with no reply has landed.
  std::int64_t version = 0;
  /// When it did so, by the bucket's clock. Each write renews all its leases.
  Time wroteAt;
  /// How long it may be silent.
  Duration lease = kDefaultLease;
  /// Its `Machine::id`.
  std::string machine;
};
BOOST_DESCRIBE_STRUCT(Writer, (), (id, version, wroteAt, lease, machine))

/// What a transaction has read of a namespace.
struct ReadSet {
  bool everything = false;
  std::set<std::string> names;
  /// The names whose referrers it has read.
  std::set<std::string> referredTo;
  std::set<std::string> groups;
  bool pools = false;
  /// The owners of runs that it has taken for dead.
  std::set<WorkerId> silent;
};

/// All live resources of a namespace, and the tombstones that are not archived yet. References and
/// conflicts stay within a namespace, so one conditional write of this is a transaction.
struct NamespaceState {
  std::int64_t version = 0;
  /// How often the namespace has stopped being empty. The number is in its key under `live/`.
  std::int64_t listing = 0;
  /// The entries, oldest first.
  std::vector<Entry> entries;
  std::map<std::string, GroupEntry> groups;
  std::map<std::string, PoolEntry> pools;
  /// The writers that it `involves`, and the latest others, oldest first.
  std::vector<Writer> writers;
  /// The highest `Writer::version` that has been dropped from `writers`.
  std::int64_t forgotten = 0;

  const Entry* find(const std::string& uid) const;
  Entry* find(const std::string& uid);
  /// Returns the live entry of that name, or else its latest tombstone here.
  const Entry* latest(const std::string& name) const;
  const Writer* writer(WorkerId id) const;

  bool holdsLease(WorkerId worker) const;
  bool ownsRun(WorkerId worker) const;
  /// Whether the worker holds a lease, owns a run or waits for a member, and so must show that it
  /// is alive.
  bool involves(WorkerId worker) const;
  bool empty() const { return entries.empty() && pools.empty(); }

  /// Raises the version, for a write by `writer`.
  void stamp(Writer writer);
  /// Removes entries, and the groups that had no other members.
  void erase(const Uids& uids);
  /// Returns all that `reads` covers, to be compared with the same of another version.
  Json project(const ReadSet& reads) const;
};
BOOST_DESCRIBE_STRUCT(NamespaceState, (),
                      (version, listing, entries, groups, pools, writers, forgotten))

std::string pack(Json value);
/// Throws if the object is damaged or from a newer bivy.
Json unpackJson(const Objects& objects, const std::string& key, std::string_view bytes);
UnreadableNamespace damaged(const Objects& objects, const std::string& key);

template <class T>
T unpack(const Objects& objects, const std::string& key, std::string_view bytes) {
  auto value = fromJson<T>(unpackJson(objects, key, bytes));
  if (!value) throw damaged(objects, key);
  return *std::move(value);
}

/// Whether a uid, a namespace and a name are fit for keys and file names. Anyone may write them.
bool isWellNamed(const Record& record);
bool isWellNamed(const Pool& pool);

}  // namespace bivy::bucket
