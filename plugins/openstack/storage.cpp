// Volumes, their attachments, and the snapshots that Kubernetes takes.

#include "plugins/openstack/kinds.hpp"
#include "plugins/openstack/zones.hpp"

namespace bivy::openstack {
namespace {

/// Nova's record of which volumes a server has.
std::string attachmentsOf(const std::string& server) {
  return pathOf(kServers, server) + "/os-volume_attachments";
}

class Volume final : public MarkedKind<VolumeSpec> {
 public:
  Volume()
      : MarkedKind({.info = {.name = kind::kVolume, .typicalTime = 20s},
                    .collection = kVolumes,
                    .mayBeDebris = true,
                    .goesSlowly = true,
                    .before = {kind::kGroup}}) {}

  JsonObject markFields(const Mark& mark) const override {
    return {{"name", nameOf(mark)}, {"metadata", JsonObject{{kMarkKey, compactMark(mark)}}}};
  }

  Result<JsonObject> fields(Session& session, const VolumeSpec& spec,
                            const CreateRequest& request) const override {
    JsonObject volume{{"size", spec.size}};
    if (const auto zone = BIVY_TRY(zoneForVolume(session, spec, request.mark))) {
      volume["availability_zone"] = *zone;
    }
    if (spec.type) volume["volume_type"] = *spec.type;
    if (spec.image) volume["imageRef"] = BIVY_TRY(session.resolve(kImages, *spec.image)).id();
    return volume;
  }

  std::optional<Mark> markOn(const Session& /*session*/, const Object& volume) const override {
    return readMark(volume.child("metadata").text(kMarkKey));
  }

  Observation observe(const Object& volume, const PartRequest& /*request*/) const override {
    const auto status = volume.text("status");
    if (status == "available" || status == "in-use") return {Presence::Ready};
    if (status == "deleting") return {Presence::Deleting};
    if (!status.starts_with("error")) return {.state = Presence::Pending, .reason = status};
    return {.state = Presence::Failed, .reason = "Cinder reports " + status};
  }

  void order(const Object& volume, Found& found) const override {
    for (const auto& attachment : volume.children("attachments")) {
      found.after.push_back({kind::kServer, attachment.text("server_id")});
    }
    // Some back ends keep a snapshot for as long as a volume that was made from it.
    if (const auto source = volume.text("snapshot_id"); !source.empty()) {
      found.before.push_back({kind::kSnapshot, source});
    }
  }

  /// A volume that was restored from a backup of ours has our mark, but someone else made it.
  bool isPart(const Object& volume, const Found& found) const override {
    return !found.unmarked && !volume.child("metadata").has("src_backup_id");
  }

  ReasonToLeave reasonToLeave(Session& session, const Object& volume,
                              const std::string& uid) const override {
    // Cinder restores the metadata with the data, so whoever rescues a volume gets the old
    // cluster's name.
    if (volume.child("metadata").has("src_backup_id") && !BIVY_TRY(groupOf(session, uid))) {
      return "was restored from a backup, and its cluster has ended";
    }
    for (const auto& snapshot : BIVY_TRY(session.inventory(kSnapshots))) {
      if (snapshot.text("volume_id") == volume.id() && hasKeepTag(snapshot)) {
        return usedByKept(snapshot.id());
      }
    }
    return std::nullopt;
  }

  Result<Removal> remove(Session& session, const Object& volume,
                         const std::string& uid) const override {
    const auto attachments = volume.children("attachments");
    if (volume.text("status") == "in-use" && !attachments.empty()) {
      return detach(session, volume.id(), attachments.front().text("server_id"), uid);
    }
    if (auto obstacle = obstacleIn(volume)) return *obstacle;

    return namingHolders(refusalAsInUse(Marked::remove(session, volume, uid)),
                         [&] { return snapshotsOf(session, volume.id()); });
  }

 private:
  /// Needed only where the volume goes and its server stays.
  static Result<Removal> detach(Session& session, const std::string& volume,
                                const std::string& serverId, const std::string& uid) {
    const auto server = BIVY_TRY(session.client.find(kServers, serverId));
    if (!isMarked(server, uid)) return heldBy({{kind::kServer, serverId}}, "it is attached");
    const auto reply = session.client.send(
        {kCompute, "DELETE", "detach volume", attachmentsOf(serverId) + '/' + escape(volume)});
    if (!reply && !isNotFound(reply.error())) return Failure(reply.error());
    return Removal{.reason = "detaching"};
  }

  static Result<std::vector<ObjectRef>> snapshotsOf(Session& session, const std::string& volume) {
    std::vector<ObjectRef> snapshots;
    for (const auto& each : BIVY_TRY(session.inventory(kSnapshots))) {
      if (each.text("volume_id") == volume) snapshots.push_back({kind::kSnapshot, each.id()});
    }
    return snapshots;
  }
};

/// A link that ends with its server or its volume. Detaching from a guest that is about to go would
/// be slower, and can hang.
class Attachment final : public sdk::Kind<Session, AttachmentSpec> {
 public:
  KindInfo info() const override { return {.name = kind::kAttachment, .typicalTime = 20s}; }

  Result<Observation> create(Session& session, const AttachmentSpec& spec,
                             const CreateRequest& request) const override {
    const auto& volume = idOf(request, spec.volume);
    BIVY_TRY(session.client.send(
        {kCompute, "POST", "attach volume", attachmentsOf(idOf(request, spec.server)),
         JsonObject{{"volumeAttachment", JsonObject{{"volumeId", volume}}}}}));
    return Observation{Presence::Pending, volume};
  }

  Result<Observation> status(Session& session, const AttachmentSpec& spec,
                             const StatusRequest& request) const override {
    const auto& id = idOf(request, spec.volume);
    const auto volume = BIVY_TRY(session.client.find(kVolumes, id)).value_or(Object());
    const auto status = volume.text("status");
    if (status == "reserved" || status == "attaching") return Observation{Presence::Pending, id};
    for (const auto& attachment : volume.children("attachments")) {
      if (status == "in-use" && attachment.text("server_id") == idOf(request, spec.server)) {
        return Observation{Presence::Ready, id};
      }
    }
    return Observation{Presence::Absent};
  }

  Result<std::vector<Found>> list(Session& /*session*/, const UidFilter& /*uid*/) const override {
    return {};
  }

  Result<Removal> destroy(Session& /*session*/, const DestroyRequest& /*request*/) const override {
    return sdk::notFound();
  }
};

class Snapshot final : public DebrisKind {
 public:
  Snapshot()
      : DebrisKind({.info = {.name = kind::kSnapshot, .typicalTime = 20s},
                    .collection = kSnapshots,
                    .goesSlowly = true,
                    .before = {kind::kGroup}}) {}

  void order(const Object& snapshot, Found& found) const override {
    found.before.push_back({kind::kVolume, snapshot.text("volume_id")});
  }

  Result<Removal> remove(Session& session, const Object& snapshot,
                         const std::string& uid) const override {
    if (auto obstacle = obstacleIn(snapshot)) return *obstacle;
    return Marked::remove(session, snapshot, uid);
  }
};

}  // namespace

void addStorageKinds(Kinds& kinds) {
  kinds.push_back(std::make_unique<Volume>());
  kinds.push_back(std::make_unique<Attachment>());
  kinds.push_back(std::make_unique<Snapshot>());
}

}  // namespace bivy::openstack
