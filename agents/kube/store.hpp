#pragma once

#include "agents/kube/stored_record.hpp"
#include "core/host/runtime.hpp"
#include "core/store/store.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bivy::pods {

inline constexpr Duration kDefaultLease = 20s;

/// The store on the API server. A transaction is buffered, and is then one conditional write, so it
/// may change one record. If another writer was quicker, its steps are checked and made again on
/// what that one left.
///
/// A lease lasts while its record keeps changing, which `pollChanges` sees to. Once it has
/// stood still for a lease period, another worker may take over.
class KubeStore final : public Store {
 public:
  struct Options {
    /// The records that it sees, oldest first, beside those that it inserts. An agent may not list.
    std::vector<std::string> uids;
    /// It writes only while the record's open assignment has this number.
    std::optional<int> assignment;
    Duration lease = kDefaultLease;
    /// How long it waits for an API server that is away.
    Duration retryFor = 2min;
  };

  KubeStore(const RecordSecrets& secrets, Runtime& runtime, Options options);
  KubeStore(const KubeStore&) = delete;
  KubeStore& operator=(const KubeStore&) = delete;
  /// Gives up its leases, so no call may be out.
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

  WorkerId self() const override { return self_; }
  bool alive(WorkerId worker) override;
  /// Looks about once a second, and renews the leases that are due.
  std::int64_t pollChanges() override;

  /// As it was last read or written.
  const StoredRecord& stored(const std::string& uid);

  /// One step of a transaction. It returns false, and changes nothing, if its premise does not
  /// hold.
  using Edit = std::function<bool(StoredRecord&)>;
  bool edit(const std::string& uid, const Edit& step);

 private:
  struct Known {
    std::optional<StoredRecord> stored;
    /// Since when it has had its version, and when that was last checked.
    Instant changedAt;
    Instant readAt;
    /// The transaction that last read it.
    std::int64_t readIn = 0;
  };

  const StoredRecord* read(const std::string& uid);
  void reload(const std::string& uid);
  bool holds(const Known& known) const {
    return known.stored && known.stored->holding.holder == self_;
  }
  void commit();
  void checkAssignment(const StoredRecord& stored) const;
  void waitOrThrow(const Error& error, Instant since) const;
  Instant now() const { return runtime_.now().boot; }

  const RecordSecrets& secrets_;
  Runtime& runtime_;
  Options options_;
  WorkerId self_;
  std::map<std::string, Known> known_;
  std::int64_t changesSeen_ = 0;

  bool inTransaction_ = false;
  std::int64_t transactions_ = 0;
  std::optional<StoredRecord> draft_;
  std::vector<Edit> steps_;
};

}  // namespace bivy::pods
