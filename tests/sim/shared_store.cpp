#include "tests/sim/shared_store.hpp"

namespace bivy::sim {
namespace {

constexpr int kCommitsPerRace = 7;

}  // namespace

std::unique_ptr<Disk> copyOf(const Disk& original) {
  auto copy = std::make_unique<Disk>();
  copy->lockId = "copy";
  for (const auto& record : original.store->listLive(std::nullopt)) {
    auto journal = original.store->journal(record.uid);
    for (const auto& [key, part] : journal.parts()) journal.edit(key);
    copy->store->saveRequests(record);
    for (const auto& id : {record.requests.batch, record.requests.run}) {
      if (const auto group = original.store->group(id))
        copy->store->saveGroup(*group, {record.uid});
    }
    const auto lease = copy->store->acquire(record.uid).value();
    if (copy->store->saveProgress(lease, record.status, journal)) copy->store->giveUp(lease);
  }
  return copy;
}

bool SharedStore::strikes(Mishap mishap) {
  if (!doom_ || doom_->writes > 0 || doom_->mishap != mishap) return false;
  doom_.reset();
  return true;
}

Result<> SharedStore::atomically(const std::function<Result<>()>& work) {
  const bool outermost = !std::exchange(inTransaction_, true);
  const auto before = disk_.leases;
  Result<> result;
  try {
    bool lost = false;
    result = disk_.store->atomically([&]() -> Result<> {
      BIVY_TRY(work());
      lost = outermost && wrote_ && disk_.racesLeft > 0 && disk_.commits % kCommitsPerRace == 0;
      return lost ? refuse(ErrorClass::Conflict, "another worker was quicker") : Result<>();
    });
    if (lost) {
      --disk_.racesLeft;
      ++disk_.commits;
      disk_.leases = before;
      result = disk_.store->atomically(work);
    }
  } catch (...) {
    disk_.leases = before;
    inTransaction_ = !outermost;
    throw;
  }
  if (!result) disk_.leases = before;
  if (!outermost) return result;

  inTransaction_ = false;
  if (std::exchange(wrote_, false) && result) {
    ++disk_.commits;
    ++ownCommits_;
  }
  if (strikes(Mishap::CrashAfterCommit)) throw Crash();
  if (std::exchange(wrotePool_, false) && afterPoolCommit) std::exchange(afterPoolCommit, {})();
  return result;
}

void SharedStore::write(const std::function<void()>& change) {
  const auto work = [&]() -> Result<> {
    change();
    wrote_ = true;
    if (doom_) --doom_->writes;
    if (strikes(Mishap::CrashBeforeCommit)) throw Crash();
    if (strikes(Mishap::DiskFull)) throw StoreError("the disk is full");
    return {};
  };
  std::ignore = inTransaction_ ? work() : atomically(work);
}

void SharedStore::saveRequests(const Record& record) {
  write([&] { disk_.store->saveRequests(record); });
}

bool SharedStore::saveProgress(const Lease& lease, const Status& status, const Journal& journal) {
  bool saved = false;
  write([&] {
    saved = disk_.store->saveProgress(lease, status, journal);
    if (saved) disk_.leases.holders[lease.uid].fenced = false;
  });
  return saved;
}

void SharedStore::saveGroup(const Group& group, const Uids& newMembers) {
  write([&] { disk_.store->saveGroup(group, newMembers); });
}

void SharedStore::savePool(const Pool& pool) {
  write([&] {
    disk_.store->savePool(pool);
    wrotePool_ = true;
  });
}

void SharedStore::append(const std::string& uid, const Event& event) {
  write([&] { disk_.store->append(uid, event); });
}

void SharedStore::dropTombstonesBefore(Time time) {
  write([&] { disk_.store->dropTombstonesBefore(time); });
}

std::optional<Lease> SharedStore::acquire(const std::string& uid) {
  if (heldByOther(uid)) return std::nullopt;
  std::optional<Lease> lease;
  write([&] {
    auto& holder = disk_.leases.holders[uid];
    lease = disk_.store->acquire(uid);
    lease->fenced = holder.fenced || (holder.worker != worker_ && alive(holder.worker));
    holder = {.worker = worker_, .fenced = lease->fenced};
  });
  return lease;
}

void SharedStore::giveUp(const Lease& lease) {
  write([&] {
    disk_.store->giveUp(lease);
    auto& holder = disk_.leases.holders[lease.uid];
    if (holder.worker != worker_) return;
    holder.worker = 0;
    disk_.leases.released.push_back(lease.uid);
  });
}

bool SharedStore::heldByOther(const std::string& uid) {
  const auto& holder = disk_.leases.holders[uid];
  return holder.worker != worker_ && alive(holder.worker) && !holder.lapsed;
}

}  // namespace bivy::sim
