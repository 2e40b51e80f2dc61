#pragma once

#include "core/store/sqlite_store.hpp"

#include <map>
#include <set>

namespace bivy::sim {

/// Ends a worker where it stands. Nothing in the core catches it.
struct Crash {};

/// One real store, and the leases of the workers that share it.
struct Disk {
  struct Holder {
    WorkerId worker = 0;
    /// It may be taken over although it runs, as in Kubernetes.
    bool lapsed = false;
    /// It took over from one that may still run, and has not saved since.
    bool fenced = false;
  };

  /// What a failed transaction takes back, along with the store's own changes.
  struct Leases {
    std::map<std::string, Holder> holders;
    /// Uids whose work has ended, for the auditor to take.
    std::vector<std::string> released;
  };

  std::unique_ptr<Store> store = openMemoryStore();
  Leases leases;
  std::set<WorkerId> running;
  std::string lockId = "original";
  int commits = 0;
  /// So many more transactions are rolled back and run again, as in a bucket after a lost race.
  int racesLeft = 0;
  /// A pool and its members are committed apart, as in a bucket.
  bool remote = false;
};

/// The live records of `original`, as a cache of its folder has them. It sees none of its workers.
std::unique_ptr<Disk> copyOf(const Disk& original);

/// One worker's way to a `Disk`. It can die or fail at any write.
class SharedStore final : public Store {
 public:
  enum class Mishap { CrashBeforeCommit, CrashAfterCommit, DiskFull };

  SharedStore(Disk& disk, WorkerId worker) : disk_(disk), worker_(worker) {
    disk.running.insert(worker);
  }
  SharedStore(const SharedStore&) = delete;
  SharedStore& operator=(const SharedStore&) = delete;
  ~SharedStore() override { disk_.running.erase(worker_); }

  /// It strikes the transaction that makes the given write from now.
  void arrange(Mishap mishap, int writes) { doom_ = {mishap, writes}; }
  void callOff() { doom_.reset(); }
  /// If set, this is called once, after the next commit that changes a pool.
  std::function<void()> afterPoolCommit;

  Result<> atomically(const std::function<Result<>()>& work) override;

  std::optional<Record> get(const std::string& uid) override { return disk_.store->get(uid); }
  std::optional<Record> latest(const std::string& space, const std::string& name) override {
    return disk_.store->latest(space, name);
  }
  void scan(const Query& query, const Visitor& visit) override { disk_.store->scan(query, visit); }
  std::optional<Group> group(const std::string& id) override { return disk_.store->group(id); }
  Uids members(const std::string& groupId) override { return disk_.store->members(groupId); }
  std::vector<Record> referrers(const Record& record) override {
    return disk_.store->referrers(record);
  }
  Journal journal(const std::string& uid) override { return disk_.store->journal(uid); }
  std::vector<Event> events(const std::string& uid) override { return disk_.store->events(uid); }

  std::optional<Pool> pool(const PoolId& id) override { return disk_.store->pool(id); }
  std::vector<Pool> pools(const std::string& space) override { return disk_.store->pools(space); }
  void savePool(const Pool& pool) override;
  bool remote() const override { return disk_.remote; }

  void saveRequests(const Record& record) override;
  bool saveProgress(const Lease& lease, const Status& status, const Journal& journal) override;
  void saveGroup(const Group& group, const Uids& newMembers) override;
  void append(const std::string& uid, const Event& event) override;
  void dropTombstonesBefore(Time time) override;

  std::optional<Lease> acquire(const std::string& uid) override;
  void giveUp(const Lease& lease) override;
  bool heldByOther(const std::string& uid) override;

  WorkerId self() const override { return worker_; }
  bool alive(WorkerId worker) override { return disk_.running.contains(worker); }
  std::string lockId() const override { return disk_.lockId; }
  std::int64_t pollChanges() override { return disk_.commits - ownCommits_; }

 private:
  struct Doom {
    Mishap mishap;
    int writes;
  };

  void write(const std::function<void()>& change);
  bool strikes(Mishap mishap);

  Disk& disk_;
  WorkerId worker_;
  std::optional<Doom> doom_;
  bool inTransaction_ = false;
  bool wrote_ = false;
  bool wrotePool_ = false;
  int ownCommits_ = 0;
};

}  // namespace bivy::sim
