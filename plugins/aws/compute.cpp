#include "plugins/aws/compute.hpp"

#include "plugins/aws/ec2_tag_writer.hpp"

#include <algorithm>
#include <array>

namespace bivy::aws {
namespace {

struct AttachmentType {
  Ec2Type type;
  const char* instanceElement;
  Result<Removal> (*remove)(Session& session, const std::string& id);
};

constexpr std::array<AttachmentType, 2> kAttachmentTypes{
    {{kEbsVolume, "attachmentSet/item/instanceId", deleteVolume},
     {kNetworkInterface, "attachment/instanceId", deleteInterface}}};

const std::string& stateOf(const Xml& instance) { return instance.text("instanceState/name"); }

/// Whether the instance `id` of `owner` stays, and with it whatever is attached to it. `uid` is the
/// filter of the listing under way, whose read of the instances is then shared.
Result<bool> isKeptInstance(Session& session, const UidFilter& uid, const std::string& owner,
                            const std::string& id) {
  return std::ranges::any_of(BIVY_TRY(markedInstances(session, uid)), [&](const auto& each) {
    return each.mark.uid == owner && each.object.text("instanceId") == id &&
           staysByTag(each.object);
  });
}

class Attachment final : public sdk::Removable<Session> {
 public:
  explicit Attachment(const AttachmentType& of) : of_(of) {}

 private:
  KindInfo info() const override { return {of_.type.kind}; }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    std::vector<Found> found;
    for (auto& [object, mark] : BIVY_TRY(describeMarked(session, of_.type, uid))) {
      if (object.text("status") == "deleted") continue;
      if (ec2Tags(object).contains(kKeepTag)) {
        session.notices.push_back(keepNotice(of_.type.kind, object.text(of_.type.idElement)));
        continue;
      }
      std::vector<ObjectRef> after;
      if (const auto& instance = object.text(of_.instanceElement); !instance.empty()) {
        if (BIVY_TRY(isKeptInstance(session, uid, mark.uid, instance))) continue;
        after.push_back({kInstanceKind, instance});
      }
      found.push_back({.kind = of_.type.kind,
                       .id = object.text(of_.type.idElement),
                       .mark = std::move(mark),
                       .after = std::move(after)});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto object = BIVY_TRY(describeOne(session, of_.type, request.id));
    const auto& status = object.text("status");
    if (object.name.empty() || status == "deleted") return sdk::notFound();
    if (status == "deleting") return sdk::removing();
    if (ec2Tags(object).contains(kKeepTag)) return keptByTag();
    if (const auto& holder = object.text(of_.instanceElement); !holder.empty()) {
      return waitFor(session, holder, request.uid);
    }
    BIVY_TRY(of_.remove(session, request.id));
    return sdk::removing();
  }

  /// Nothing is ever detached: a stranger's instance may be using it.
  static Result<Removal> waitFor(Session& session, const std::string& holder,
                                 const std::string& uid) {
    const auto instance = BIVY_TRY(describeInstance(session, holder));
    if (staysByTag(instance) && session.markIn(ec2Tags(instance), uid)) {
      auto removal = keptByTag();
      removal.kept->reason = fmt::format("its instance {} has the tag {}", holder, kKeepTag);
      return removal;
    }
    const auto& state = stateOf(instance);
    if (state == "shutting-down" || state == "terminated") {
      return Removal{.reason = fmt::format("{} still holds it", holder)};
    }
    return Failure(Error{.class_ = ErrorClass::InUse,
                         .message = "it is attached",
                         .refused = true,
                         .holders = {{kInstanceKind, holder}}});
  }

  const AttachmentType& of_;
};

}  // namespace

Result<std::vector<Xml>> describeInstances(Session& session, const std::string& filter,
                                           const std::string& value) {
  std::vector<Xml> instances;
  for (const auto& reservation : BIVY_TRY(describe(session, kReservation, filter, {value}))) {
    std::ranges::copy(reservation.items("instancesSet"), std::back_inserter(instances));
  }
  return instances;
}

Result<Xml> describeInstance(Session& session, const std::string& id) {
  for (auto& instance : BIVY_TRY(describeInstances(session, kReservation.idFilter, id))) {
    if (instance.text("instanceId") == id) return std::move(instance);
  }
  return Xml{};
}

bool staysByTag(const Xml& instance) {
  const auto& state = stateOf(instance);
  return state != "shutting-down" && state != "terminated" && ec2Tags(instance).contains(kKeepTag);
}

Result<> spareKeptDisks(Session& session, const Xml& instance) {
  StringMap devices;
  std::vector<std::string> ids;
  for (const auto& disk : instance.items("blockDeviceMapping")) {
    if (disk.text("ebs/deleteOnTermination") != "true") continue;
    devices[ids.emplace_back(disk.text("ebs/volumeId"))] = disk.text("deviceName");
  }
  for (const auto& volume : BIVY_TRY(describeIn(session, kEbsVolume, kEbsVolume, ids))) {
    if (!ec2Tags(volume).contains(kKeepTag)) continue;
    BIVY_TRY(
        session.client.query(kEc2, "ModifyInstanceAttribute",
                             {{"InstanceId", instance.text("instanceId")},
                              {"BlockDeviceMapping.1.DeviceName", devices[volume.text("volumeId")]},
                              {"BlockDeviceMapping.1.Ebs.DeleteOnTermination", "false"}}));
  }
  return {};
}

Result<std::vector<MarkedObject>> markedInstances(Session& session, const UidFilter& uid) {
  const auto filter = fmt::format("tag:{}", uid ? kUidTag : kProviderTag);
  auto instances = BIVY_TRY(describeInstances(session, filter, uid.value_or(session.provider)));
  return markedAmong(session, std::move(instances), uid);
}

Observation observeInstance(const Xml& instance) {
  Observation observation{.id = instance.text("instanceId")};
  const auto& state = stateOf(instance);
  if (state == "running") {
    observation.state = Presence::Ready;
    observation.outputs = {{"privateIp", instance.text("privateIpAddress")},
                           {"publicIp", instance.text("ipAddress")},
                           {"privateDnsName", instance.text("privateDnsName")},
                           {"instanceType", instance.text("instanceType")},
                           {"subnetId", instance.text("subnetId")}};
  } else if (!state.empty() && state != "pending") {
    const auto& why = instance.text("stateReason/message");
    observation.state = Presence::Failed;
    observation.reason =
        fmt::format("{} is {}{}{}", observation.id, state, why.empty() ? "" : ": ", why);
  }
  return observation;
}

Result<Observation> instanceStatus(Session& session, const StatusRequest& request) {
  Observation best{Presence::Absent};
  if (!request.id.empty()) {
    const auto instance = BIVY_TRY(describeInstance(session, request.id));
    return instance.name.empty() ? best : observeInstance(instance);
  }
  for (const auto& [instance, mark] : BIVY_TRY(markedInstances(session, request.mark.uid))) {
    if (!sameAttempt(mark, request.mark)) continue;
    best = observeInstance(instance);
    if (best.state != Presence::Failed) break;
  }
  return best;
}

Result<std::vector<Found>> listInstances(Session& session, const UidFilter& uid) {
  std::vector<Found> found;
  for (const auto& [instance, mark] : BIVY_TRY(markedInstances(session, uid))) {
    if (stateOf(instance) == "terminated") continue;
    found.push_back({.kind = kInstanceKind, .id = instance.text("instanceId"), .mark = mark});
  }
  return found;
}

Result<Removal> terminateInstance(Session& session, const std::string& id) {
  const auto instance = BIVY_TRY(describeInstance(session, id));
  auto state = stateOf(instance);
  // One that reads do not show may only be too new.
  if (state != "shutting-down" && state != "terminated") {
    BIVY_TRY(spareKeptDisks(session, instance));
    const auto reply =
        BIVY_TRY(ifFound(session.client.query(kEc2, "TerminateInstances", {{"InstanceId.1", id}})));
    if (!reply) return sdk::notFound();
    state = reply->text("instancesSet/item/currentState/name");
  }
  return state == "terminated" ? sdk::removed() : sdk::removing();
}

Result<Retagged> retagInstance(Session& session, const RetagRequest& request) {
  const auto instance = BIVY_TRY(describeInstance(session, request.id));
  if (stateOf(instance) == "terminated") return Retagged{.absent = true};
  Params targets{{"ResourceId.1", request.id}};
  for (const auto& each : kAttachmentTypes) {
    for (const auto& [object, mark] :
         BIVY_TRY(describeMarked(session, each.type, request.mark.uid))) {
      if (!sameAttempt(mark, request.mark)) continue;
      targets.emplace(fmt::format("ResourceId.{}", targets.size() + 1),
                      object.text(each.type.idElement));
    }
  }
  const auto send = [&](const char* action, Params params) {
    params.insert(targets.begin(), targets.end());
    auto outcome = withoutValue(session.client.query(kEc2, action, std::move(params)));
    // It may be only a volume that has gone, so this is a reason to look again.
    if (!outcome && isNotFound(outcome.error())) outcome.error().code.clear();
    return outcome;
  };
  return rewriteTerms(session, ec2Tags(instance), request, ec2TagWriter(send));
}

Kinds attachmentKinds() {
  Kinds kinds;
  for (const auto& type : kAttachmentTypes) kinds.push_back(std::make_unique<Attachment>(type));
  return kinds;
}

}  // namespace bivy::aws
