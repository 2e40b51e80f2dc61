#pragma once

#include "core/model/event.hpp"
#include "core/model/journal.hpp"
#include "core/model/pool.hpp"
#include "core/model/record.hpp"

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace bivy {

/// The store cannot be read or written. Whatever was being committed was not.
class StoreError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One namespace is damaged or from a newer bivy. The others can still be used.
class UnreadableNamespace : public StoreError {
 public:
  using StoreError::StoreError;
};

/// The right to write one resource's status and journal.
struct Lease {
  std::string uid;
  /// The epoch rises with each takeover.
  std::int64_t epoch = 0;
  /// The previous holder may still be running.
  bool fenced = false;
};

/// Which parts of a record were written on this machine. The rest is someone else's input.
struct Authorship {
  /// The document, its variables and its working directory.
  bool document = true;
  /// The scope, the parts and the outputs.
  bool journal = true;
};

inline const std::vector<Phase> kEndedPhases{Phase::Destroyed, Phase::Released};

/// Selects records. A store may use any index, but must agree with `matches`.
struct Query {
  /// Empty selects all namespaces.
  std::string namespaceName;
  /// The values of `Record::phase`. Empty selects the live ones.
  std::vector<Phase> phases;
  StringMap labels;
  /// Selects only the records that `Status::overdue` holds for then, and that have no deletion yet.
  std::optional<Time> overdueAt;
  /// Skips the records before this position.
  std::int64_t from = 0;
  /// Empty selects all names.
  std::string name;

  bool matches(const Record& record) const;
};

/// A store that commits all events in one order may let readers follow them. Positions rise.
class EventLog {
 public:
  struct Entry {
    std::int64_t position = 0;
    std::string uid;
    std::string namespaceName;
    Event event;
  };

  virtual ~EventLog() = default;

  /// Returns the position of the latest event.
  virtual std::int64_t head() = 0;
  /// Returns a position after which no event has been dropped.
  virtual std::int64_t horizon() = 0;
  /// Returns the position before the first event of any live resource, in one namespace or in all.
  virtual std::int64_t startOfLive(const std::string& namespaceName) = 0;
  /// Returns the events in (`after`, `upTo`], of one namespace or of all.
  virtual std::vector<Entry> between(const std::string& namespaceName, std::int64_t after,
                                     std::int64_t upTo) = 0;
  /// Returns at most `limit` events of one resource.
  virtual std::vector<Entry> of(const std::string& uid, std::int64_t after, std::int64_t limit) = 0;
};

/// Durable records, for one thread. Every method may throw StoreError, and is a transaction of its
/// own unless it is called inside `atomically`. tests/unit/core/store_suite.hpp is the contract.
class Store {
 public:
  virtual ~Store() = default;

  // Writes. Each is conditional: none lands on top of a change that its transaction has not seen.

  /// Commits all that `work` does, or nothing if it fails or throws. Calls may be nested. A store
  /// with no write lock runs `work` again if another worker has changed what it read. A bucket
  /// commits each namespace by itself.
  virtual Result<> atomically(const std::function<Result<>()>& work) = 0;
  /// Inserts a new record, or replaces the requests of a stored one.
  virtual void saveRequests(const Record& record) = 0;
  /// Saves the status and the edited parts. With a stale lease it saves nothing, and says false.
  [[nodiscard]] virtual bool saveProgress(const Lease& lease, const Status& status,
                                          const Journal& journal) = 0;
  /// Inserts or replaces a group, and adds the stored records `newMembers` to it.
  virtual void saveGroup(const Group& group, const Uids& newMembers) = 0;
  virtual void append(const std::string& uid, const Event& event) = 0;
  virtual void dropTombstonesBefore(Time time) = 0;

  // Reads.

  /// Returns a live record or a tombstone.
  virtual std::optional<Record> get(const std::string& uid) = 0;
  /// Returns the live resource of that name or, failing that, its latest tombstone.
  virtual std::optional<Record> latest(const std::string& namespaceName,
                                       const std::string& name) = 0;
  /// Gives `visit` each record with its position, oldest first, until it returns false.
  using Visitor = std::function<bool(Record, std::int64_t position)>;
  virtual void scan(const Query& query, const Visitor& visit) = 0;
  /// Counts the live records of one namespace, or of all.
  virtual std::map<Phase, std::int64_t> countLive(const std::string& namespaceName);
  /// Returns the live resources that name this one in `dependsOn` or `conflictsWith`.
  virtual std::vector<Record> referrers(const Record& record) = 0;
  virtual std::optional<Group> group(const std::string& id) = 0;
  /// Returns the members in the order of joining. One may have moved to a later group since.
  virtual Uids members(const std::string& groupId) = 0;
  virtual Journal journal(const std::string& uid) = 0;
  virtual std::vector<Event> events(const std::string& uid) = 0;
  /// All that `read` sees is of one moment.
  virtual void snapshot(const std::function<void()>& read) { commit(read); }

  // Pools. Kubernetes has them as objects of their own, so its store has none.

  virtual std::optional<Pool> pool(const PoolId& /*id*/) { return std::nullopt; }
  /// Returns the pools of one namespace, or of all, in the order of their ids.
  virtual std::vector<Pool> pools(const std::string& /*namespaceName*/) { return {}; }
  /// Inserts or replaces a pool, or removes one that has ended.
  virtual void savePool(const Pool& /*pool*/) { throw StoreError("this store holds no pools"); }
  /// Whether this machine wrote the pool's template.
  virtual bool wroteTemplate(const Pool& /*pool*/) { return true; }

  // Leases.

  /// Returns nothing while another live worker holds the lease.
  virtual std::optional<Lease> acquire(const std::string& uid) = 0;
  virtual void giveUp(const Lease& lease) = 0;
  virtual bool heldByOther(const std::string& uid) = 0;
  /// Returns for how long, from now, nobody can take the lease over. It has no limit if the lease
  /// lasts as long as its process. This asks no server, and never throws.
  virtual std::optional<Duration> timeLeft(const Lease& /*lease*/) { return std::nullopt; }
  virtual WorkerId self() const = 0;
  virtual bool alive(WorkerId worker) = 0;
  /// Names what `alive` goes by. A worker that had another one may be alive all the same.
  virtual std::string lockId() const { return {}; }

  // Notice of changes.

  /// Returns a number that changes when another worker commits. It also renews leases.
  virtual std::int64_t pollChanges() = 0;
  /// Returns null if the store has no order among the events of different resources.
  virtual EventLog* eventLog() { return nullptr; }

  /// Whether each read is a request, and other machines write too.
  virtual bool remote() const { return false; }
  /// Returns the time by a remote store's own clock, once something has been read.
  virtual std::optional<Time> remoteTime() const { return std::nullopt; }
  /// Returns the namespaces that may have live records, where one can be unreadable by itself.
  /// Otherwise it returns the empty name, which stands for all.
  virtual std::vector<std::string> namespaces() { return {""}; }
  /// Throws StoreError if a remote store would refuse a write.
  virtual void checkWritable() {}
  virtual Authorship authorship(const std::string& /*uid*/) { return {}; }

  /// Erases the copies that the store may still have of a tombstone's secrets. Closing it does too.
  virtual void purgeSecrets() {}

  std::vector<Record> list(const Query& query);
  bool any(const Query& query);
  std::vector<Record> listLive(const std::optional<std::string>& namespaceName) {
    return list({namespaceName.value_or("")});
  }
  std::vector<Record> listTombstones(const std::optional<std::string>& namespaceName) {
    return list({namespaceName.value_or(""), kEndedPhases});
  }

  /// A store overrides this if tombstones are slow to find.
  virtual std::optional<Record> findLive(const std::string& namespaceName,
                                         const std::string& name) {
    auto record = latest(namespaceName, name);
    return record && record->status.live() ? record : std::nullopt;
  }

  /// `atomically`, for work that cannot fail.
  void commit(const std::function<void()>& work);

  /// `atomically`, for work that returns a `Result` with a value.
  template <class Work>
  auto transact(Work work) {
    std::invoke_result_t<Work> result;
    std::ignore = atomically([&] { return (result = work()).map([](const auto&) {}); });
    return result;
  }
};

}  // namespace bivy
