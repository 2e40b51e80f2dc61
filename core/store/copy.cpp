#include "core/store/copy.hpp"

namespace bivy {
namespace {

void copyRecord(Store& source, Store& destination, Record record) {
  // The destination takes the place of the source, and so is no copy whose marks must be read.
  if (record.status.lockId == source.lockId()) record.status.lockId = destination.lockId();
  destination.saveRequests(record);
  for (const auto& id : {record.requests.batch, record.requests.run}) {
    auto group = source.group(id);
    if (!group) continue;
    // Every owner that the source could see has ended, so the destination may call it dead.
    if (group->owner.lockId == source.lockId()) group->owner.lockId = destination.lockId();
    destination.saveGroup(*group, {record.uid});
  }
  for (const auto& event : source.events(record.uid)) destination.append(record.uid, event);
  auto journal = source.journal(record.uid);
  for (const auto& [key, part] : journal.parts()) journal.edit(key);
  const auto lease = destination.acquire(record.uid).value();
  if (destination.saveProgress(lease, record.status, journal)) destination.giveUp(lease);
}

}  // namespace

Result<> checkCopy(Store& source, Store& destination) {
  for (const auto& record : source.listLive(std::nullopt)) {
    const auto run = source.group(record.requests.run);
    if (source.heldByOther(record.uid) || (run && source.alive(run->owner.worker))) {
      return refuse(ErrorClass::Conflict,
                    "a bivy process is at work on {}; try again when it has ended",
                    record.qualifiedName());
    }
    if (destination.findLive(record.namespaceName(), record.name())) {
      return refuse(ErrorClass::Conflict,
                    "{} is alive in both stores; destroy one of the two first",
                    record.qualifiedName());
    }
  }
  for (const auto& pool : source.pools("")) {
    if (!destination.pool(pool.id)) continue;
    return refuse(ErrorClass::Conflict,
                  "the pool {} is in both stores; destroy one of the two first", pool.id.text());
  }
  return {};
}

std::vector<Record> copyRecords(Store& source, Store& destination) {
  auto live = source.listLive(std::nullopt);
  std::map<std::string, std::vector<Record>> byNamespace;
  // Tombstones go first, since a name's latest life is the last to be stored.
  for (const auto& records : {source.listTombstones(std::nullopt), live}) {
    for (const auto& record : records) byNamespace[record.namespaceName()].push_back(record);
  }
  for (const auto& entry : byNamespace) {
    destination.commit([&] {
      for (const auto& record : entry.second) {
        const bool superseded =
            destination.findLive(entry.first, record.name()) && !record.status.live();
        if (!superseded && !destination.get(record.uid)) copyRecord(source, destination, record);
      }
    });
  }
  // The pools go last, since a member with no records would be taken for gone.
  for (auto pool : source.pools("")) {
    if (pool.lockId == source.lockId()) pool.lockId = destination.lockId();
    if (!destination.pool(pool.id)) destination.savePool(pool);
  }
  return live;
}

}  // namespace bivy
