#include "tests/sim/auditor.hpp"

namespace bivy::sim {

void Auditor::onMutation(const ModelCloud::Call& call, const std::string& uid, const Worker& worker,
                         Disk& disk) {
  if (const auto kept = kept_.find(uid);
      call.verb == "destroy" && kept != kept_.end() && call.at < kept->second.first) {
    cloud_.violations.push_back(
        fmt::format("P3: {} was deleted, although {}", call.subject, kept->second.second));
  }
  const auto record = disk.store->get(uid);
  if (!worker.sweep) {
    if (record && record->status.startedAt && record->status.scope) return;
    cloud_.violations.push_back(fmt::format("P1: {} {} with no marker", call.verb, call.subject));
    return;
  }
  if (call.verb != "destroy" || !record || worker.named == uid) return;
  const auto& status = record->status;
  // What an overdue resource loses to a sweep was lost anyway, even if its own clock is behind.
  if (!status.live() || record->deletion() || status.expiredAt(timeline_.now().wall)) return;
  // The same goes for one whose hold is being taken away after its expiry.
  const auto& expires = status.terms.expires;
  if (!record->requests.wantsHold() && expires && *expires <= timeline_.now().wall) return;
  // And for a claim that has ended, whose earlier expiry is on its way to the marks.
  const auto& ends = record->requests.expires;
  if (!record->requests.claim.empty() && ends && *ends <= timeline_.now().wall) return;
  // And for a part that is being replaced, with its debris.
  const auto* object = cloud_.existing(call.subject);
  const auto journal = disk.store->journal(uid);
  const auto* part = object == nullptr ? nullptr : journal.find(object->mark.part);
  if (part != nullptr && !part->doomed) {
    cloud_.violations.push_back(
        fmt::format("P3: a sweep took {} of {}, which is wanted", call.subject, record->name()));
  }
}

void Auditor::afterStep(Disk& disk) {
  for (const auto& uid : std::exchange(disk.leases.released, {})) {
    const auto record = disk.store->get(uid).value();
    if (record.status.phase == Phase::Destroyed) expectGone(uid);
    if (record.status.phase == Phase::Destroying) checkNamed(record);
  }
  for (const auto& object : cloud_.objects) {
    if (object.deleted || !gone_.contains(object.mark.uid)) continue;
    cloud_.violations.push_back(
        fmt::format("P2: {} is reported gone, but {} exists", object.mark.name, object.id));
  }
}

/// A destroy has given up for now.
void Auditor::checkNamed(const Record& record) {
  const auto& blockers = record.status.blockers;
  const auto names = [&](const std::string& id) {
    return std::ranges::count(blockers, id, &Blocker::id) > 0;
  };
  if (blockers.empty() || std::ranges::count(blockers, "", &Blocker::reason) > 0) {
    cloud_.violations.push_back(fmt::format("P7: {} is blocked for no reason", record.name()));
  }
  // It stopped before it looked at any part, and says that the whole of it is left.
  if (std::ranges::count(blockers, "resource", &Blocker::kind) > 0) return;
  for (const auto& object : cloud_.objects) {
    // Debris may have come since the last listing.
    if (object.deleted || object.maker || object.mark.uid != record.uid) continue;
    if (names(object.id) || names(object.mark.part)) continue;
    cloud_.violations.push_back(fmt::format("P7: {} is left, and not named", object.id));
  }
}

}  // namespace bivy::sim
