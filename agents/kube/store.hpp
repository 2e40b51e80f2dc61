#pragma once

#include "agents/kube/stored_record.hpp"
#include "core/host/runtime.hpp"
#include "core/store/lease_state.hpp"
#include "core/store/store.hpp"

#include <map>

namespace bivy::pods {

/// The store on the API server. A transaction is buffered and becomes one conditional write, so it
/// may change only one record. After a write conflict, its steps run again on the new record.
///
/// A lease lasts while its record keeps changing, which `pollChanges` ensures. Once the record has
/// been unchanged for a lease period, another worker may take over.
class KubeStore final : public Store {
 public:
  struct Options {
    /// The records to show beside inserted ones, oldest first. An agent may not list Secrets.
    std::vector<std::string> uids;
    /// The store writes only while the record's open assignment has this number.
    std::optional<int> assignment;
    Duration lease = kDefaultLease;
    /// The store retries for this long while the API server is unreachable.
    Duration retryFor = 2min;
  };

  KubeStore(const RecordSecrets& secrets, Runtime& runtime, Options options);
  KubeStore(const KubeStore&) = delete;
  KubeStore& operator=(const KubeStore&) = delete;
  /// Gives up the store's leases, so no plugin call may still be running.
  ~KubeStore() override;

  Result<> atomically(const std::function<Result<>()>& work) override;

  std::optional<Record> get(const std::string& uid) override;
  std::optional<Record> latest(const std::string& namespaceName, const std::string& name) override;
  void scan(const Query& query, const Visitor& visit) override;
  std::optional<Group> group(const std::string& id) override;
  Uids members(const std::string& groupId) override;
  std::vector<Record> referrers(const Record& record) override;
  Journal journal(const std::string& uid) override;
  std::vector<Event> events(const std::string& uid) override;

  void saveRequests(const Record& record) override;
  bool saveProgress(const Lease& lease, const Status& status, const Journal& journal) override;
  /// A group is stored with its one member, since no transaction has two records.
  void saveGroup(const Group& group, const Uids& newMembers) override;
  void append(const std::string& uid, const Event& event) override;
  void dropTombstonesBefore(Time time) override;

  std::optional<Lease> acquire(const std::string& uid) override;
  void giveUp(const Lease& lease) override;
  bool heldByOther(const std::string& uid) override;
  std::optional<Duration> timeLeft(const Lease& lease) override;

  WorkerId self() const override { return self_; }
  bool alive(WorkerId worker) override;
  /// Reloads the records about once a second, and renews the leases that are due.
  std::int64_t pollChanges() override;

  /// Returns the record as it was last read or written.
  const StoredRecord& stored(const std::string& uid);

  /// One step of a transaction. If its precondition fails, it changes nothing and returns false.
  using Edit = std::function<bool(StoredRecord&)>;
  bool edit(const std::string& uid, const Edit& step);

 private:
  struct CacheEntry {
    std::optional<StoredRecord> stored;
    /// When this version of the record was first seen, and when it was last confirmed.
    Instant changedAt;
    Instant readAt;
    /// The transaction that last read the record.
    std::int64_t readIn = 0;
  };

  const StoredRecord* read(const std::string& uid);
  void reload(const std::string& uid);
  bool holds(const CacheEntry& cached) const {
    return cached.stored && cached.stored->holding.holder == self_;
  }
  void writeDraft();
  void checkAssignment(const StoredRecord& stored) const;
  void waitOrThrow(const Error& error, Instant since) const;
  Instant now() const { return runtime_.now().boot; }

  const RecordSecrets& secrets_;
  Runtime& runtime_;
  Options options_;
  WorkerId self_;
  std::map<std::string, CacheEntry> cache_;
  /// When this worker sent its latest write of each record. No successor has seen that any sooner.
  std::map<std::string, Instant> wroteAt_;
  std::int64_t changesSeen_ = 0;

  bool inTransaction_ = false;
  std::int64_t transactions_ = 0;
  std::optional<StoredRecord> draft_;
  std::vector<Edit> steps_;
};

}  // namespace bivy::pods
