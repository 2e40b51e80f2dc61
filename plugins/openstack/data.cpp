// The backups and shares of a cluster. They hold data, and bivy cannot ask the cluster whether it
// is still wanted. So unless the config says otherwise, each is kept under a mark of its own for a
// week.

#include "plugins/openstack/kinds.hpp"

#include <bivy/encoding.hpp>

namespace bivy::openstack {
namespace {

/// The part in the mark of what is kept.
constexpr const char* kKeptPart = "kept";
constexpr Duration kKeptLife = std::chrono::days(7);
/// A tag of the security group, which outlasts all debris, for `backupsAndShares: delete`.
constexpr const char* kDeleteTag = "bivy-delete-backups-and-shares";

/// Derived rather than drawn, so that a repeated destroy writes the same mark, and knows it again.
std::string keptUid(const std::string& owner) {
  return sha256Hex(owner + " backups and shares").substr(0, kUidLength);
}

bool hasDeleteTag(const Object& group) {
  return std::ranges::count(group.texts("tags"), kDeleteTag) > 0;
}

Removal keptUnder(const Session& session, const Mark& mark) {
  std::string sweep = fmt::format("bivy sweep --provider {}", kProvider);
  for (const auto& [key, value] : session.client.scope().access) {
    sweep += fmt::format(" --scope {}={}", key, shellQuote(value));
  }
  const auto expires = mark.terms.value_or(Terms{}).expires;
  const auto advice = fmt::format(
      "a sweep removes it after {}; to keep it, give it the metadata key {}; to remove it now, run "
      "`{} --uid {} --delete`; to have destroy remove such data, set `backupsAndShares: delete`",
      expires ? formatTime(*expires) : "its expiry", kKeepTag, sweep, mark.uid);
  return {
      .state = Presence::Absent,
      .kept = Kept{"it holds data that the cluster may have been told to retain", advice, true}};
}

class DataKind : public DebrisKind {
 public:
  DataKind(const char* name, const Collection& collection)
      : DebrisKind({.info = {.name = name, .typicalTime = 20s},
                    .collection = collection,
                    .goesSlowly = true,
                    .before = {kind::kGroup}}) {}

 protected:
  virtual Result<> writeMark(Session& session, const Object& object,
                             const std::string& text) const = 0;
  /// One step towards removing what the cloud would not delete it with. No value if there is none.
  virtual Result<std::optional<Removal>> removeChildren(Session& /*session*/,
                                                        const Object& /*object*/) const {
    return std::nullopt;
  }

 private:
  std::optional<Mark> markOn(const Session& /*session*/, const Object& object) const final {
    const auto mark = readMark(object.child("metadata").text(kMarkKey));
    return mark && mark->part == kKeptPart ? mark : std::nullopt;
  }

  /// The reply to an earlier call may have been lost.
  std::optional<Removal> keptEarlier(const Session& session, const Object& object,
                                     const std::string& uid) const final {
    const auto mark = markOn(session, object);
    if (!mark || mark->uid != keptUid(uid)) return std::nullopt;
    return keptUnder(session, *mark);
  }

  Result<Removal> remove(Session& session, const Object& object,
                         const std::string& uid) const final {
    if (object.text("status") == "deleting") return sdk::removing();
    if (!markOn(session, object)) {
      const auto group = BIVY_TRY(groupOf(session, uid));
      if (!group) return keep(session, object, uid, uid);
      if (!hasDeleteTag(*group)) return keep(session, object, uid, describedMark(*group)->name);
    }
    if (auto obstacle = obstacleIn(object)) return *obstacle;
    if (auto step = BIVY_TRY(removeChildren(session, object))) return *step;
    return refusalAsInUse(Marked::remove(session, object, uid));
  }

  /// The mark has no labels, or a repeat of the sweep that named them would take the object.
  Result<Removal> keep(Session& session, const Object& object, const std::string& uid,
                       const std::string& ownerName) const {
    const auto expires =
        std::chrono::ceil<std::chrono::seconds>(BIVY_TRY(session.client.now()) + kKeptLife);
    const Mark mark{keptUid(uid), ownerName + "/data", kProvider, kKeptPart, 1, Terms{expires}};
    const auto written = writeMark(session, object, Object(wholeMark(mark)).text("description"));
    if (written) return keptUnder(session, mark);
    return isNotFound(written.error()) ? Result<Removal>(sdk::notFound())
                                       : Failure(written.error());
  }
};

class Backup final : public DataKind {
 public:
  Backup() : DataKind(kind::kBackup, kBackups) {}

 private:
  /// Cinder replaces all of a backup's metadata.
  Result<> writeMark(Session& session, const Object& backup,
                     const std::string& text) const override {
    auto metadata = backup.child("metadata").members();
    metadata[kMarkKey] = text;
    BIVY_TRY(session.client.update(kBackups, backup.id(), {{"metadata", std::move(metadata)}}));
    return {};
  }
};

class Share final : public DataKind {
 public:
  Share() : DataKind(kind::kShare, kShares) {}

 private:
  Result<> writeMark(Session& session, const Object& share,
                     const std::string& text) const override {
    BIVY_TRY(session.client.send({kFileStorage, "POST", "mark share",
                                  pathOf(kShares, share.id()) + "/metadata",
                                  JsonObject{{"metadata", JsonObject{{kMarkKey, text}}}}}));
    return {};
  }

  /// The driver's snapshots name no cluster, and belong to that of their share.
  Result<std::optional<Removal>> removeChildren(Session& session,
                                                const Object& share) const override {
    auto snapshots = BIVY_TRY(session.client.list(kShareSnapshots, {{"share_id", share.id()}}));
    std::erase_if(snapshots,
                  [&](const Object& each) { return each.text("share_id") != share.id(); });
    if (snapshots.empty()) return std::nullopt;

    std::vector<ObjectRef> strangers;
    for (const auto& each : snapshots) {
      if (each.text("description") == "snapshotted-by=manila.csi.openstack.org") continue;
      strangers.push_back({"share-snapshot", each.id()});
    }
    if (!strangers.empty()) return heldBy(strangers, "it has a snapshot that is not the cluster's");
    if (const auto obstacle = obstacleIn(snapshots.front())) {
      if (!*obstacle) return Failure(obstacle->error());
    } else {
      BIVY_TRY(session.client.remove(kShareSnapshots, snapshots.front().id()));
    }
    return Removal{.reason = "removing its snapshots"};
  }
};

/// A tag on the security group, so that it holds for a sweep with no state, and a live resource can
/// gain or lose it with nothing replaced. Its id is the group's.
class PolicyLink final : public sdk::Kind<Session> {
 public:
  KindInfo info() const override { return {kind::kDataPolicy}; }

  Result<Observation> create(Session& session, const sdk::NoSpec& /*spec*/,
                             const CreateRequest& request) const override {
    const auto& group = idOf(request, kind::kGroup);
    BIVY_TRY(session.client.send({kNetwork, "PUT", "tag security group", tagPath(group)}));
    return Observation{Presence::Ready, group};
  }

  Result<Observation> status(Session& session, const sdk::NoSpec& /*spec*/,
                             const StatusRequest& request) const override {
    const auto group = BIVY_TRY(session.client.find(kSecurityGroups, idOf(request, kind::kGroup)));
    if (!group || !hasDeleteTag(*group)) return Observation{Presence::Absent};
    return Observation{Presence::Ready, group->id()};
  }

  /// The link is listed so that it outlasts the backups and shares.
  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& group : BIVY_TRY(session.inventory(kSecurityGroups))) {
      const auto mark = describedMark(group);
      if (!mark || mark->uid != uid.value_or(mark->uid) || !hasDeleteTag(group)) continue;
      found.push_back({.kind = kind::kDataPolicy,
                       .id = group.id(),
                       .mark = {.uid = mark->uid, .provider = kProvider, .part = kind::kDataPolicy},
                       .unmarked = true,
                       .after = {{kind::kServer}, {kind::kBackup}, {kind::kShare}},
                       .before = {{kind::kGroup, group.id()}}});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(session.client.find(kSecurityGroups, request.id));
    if (!isMarked(group, request.uid) || !hasDeleteTag(*group)) return sdk::notFound();
    BIVY_TRY(requireStorageListed(session));
    const auto reply =
        session.client.send({kNetwork, "DELETE", "untag security group", tagPath(request.id)});
    if (reply) return sdk::removed();
    return isNotFound(reply.error()) ? Result<Removal>(sdk::notFound()) : Failure(reply.error());
  }

 private:
  static std::string tagPath(const std::string& group) {
    return fmt::format("{}/tags/{}", pathOf(kSecurityGroups, group), kDeleteTag);
  }
};

}  // namespace

void addDataKinds(Kinds& kinds) {
  kinds.push_back(std::make_unique<Backup>());
  kinds.push_back(std::make_unique<Share>());
  kinds.push_back(std::make_unique<PolicyLink>());
}

}  // namespace bivy::openstack
