// EKS clusters under any name, and their members. A marked member may be in a stranger's cluster.

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/marked/kinds.hpp"
#include "plugins/aws/marked/services/denials.hpp"

namespace bivy::aws::marked {
namespace {

namespace api = eks::api;
using services::Denials;

Result<std::optional<Object>> readCluster(Session& session, const std::string& name) {
  const auto cluster = BIVY_TRY(api::describeCluster(session, name));
  if (!cluster) return std::nullopt;
  return Object{name, cluster->tags, cluster->created(), cluster->status == "DELETING"};
}

class Cluster final : public MarkedKind {
 public:
  Cluster() : MarkedKind({eks::kCluster, 10min, true}) {}

 private:
  Result<Objects> candidates(Session& session, const UidFilter& uid) const override {
    return readClusters(session, uid);
  }

  Result<std::optional<Object>> read(Session& session, const std::string& name) const override {
    return readCluster(session, name);
  }
};

class Member final : public sdk::Removable<Session> {
 public:
  /// `holdsCluster`: EKS keeps a cluster while it has such a member, so an unmarked one goes with a
  /// marked cluster.
  Member(const char* kind, const char* typeInArn, bool holdsCluster)
      : kind_(kind), typeInArn_(typeInArn), holdsCluster_(holdsCluster) {}

 private:
  KindInfo info() const override {
    return {.name = kind_, .typicalTime = eksKind(kind_).info().typicalTime};
  }

  Result<std::optional<Object>> read(Session& session, const std::string& id) const {
    const auto member = BIVY_TRY(api::describeMember(session, kind_, id));
    if (!member) return std::nullopt;
    return Object{id, member->tags, api::timeOf(member->createdAt)};
  }

  /// Stands for the ARNs of all such members of a cluster, as each has a random end.
  std::string arnsIn(const Session& session, const std::string& cluster) const {
    return services::arnOf(session, "eks", fmt::format("{}/{}/*", typeInArn_, cluster));
  }

  /// The marks of the clusters that are to be removed, by name.
  static Result<std::map<std::string, Mark>> ourClusters(Session& session, const UidFilter& uid) {
    std::map<std::string, Mark> marks;
    for (const auto& cluster : BIVY_TRY(readClusters(session, uid))) {
      const auto mark = session.markIn(cluster.tags, uid);
      if (mark && !spare(session, {.uid = mark->uid}, cluster.tags, cluster.created)) {
        marks[cluster.id] = eks::withoutTerms(*mark);
      }
    }
    return marks;
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    const auto owners = BIVY_TRY(ourClusters(session, uid));
    const auto reader = [&](const std::string& id) { return read(session, id); };
    std::vector<Found> found;
    std::vector<Listed> elsewhere;
    Objects members;
    Denials denials(session, kind_, uid, "list");
    for (const auto& cluster : BIVY_TRY(clusterNames(session))) {
      const auto owner = holdsCluster_ ? owners.find(cluster) : owners.end();
      const auto ids = api::memberIds(session, kind_, cluster);
      if (!ids && ids.error().deniedByPolicy() && !owners.contains(cluster)) {
        denials.add(joinId(cluster, "*"), arnsIn(session, cluster), ids.error());
        continue;
      }
      denials.noteRead();
      for (const auto& id : BIVY_TRY(ids)) {
        if (owner == owners.end()) {
          elsewhere.push_back({.id = id, .arn = arnsIn(session, cluster)});
          continue;
        }
        const auto member = BIVY_TRY(reader(id));
        if (member && member->tags.contains(kUidTag)) {
          members.push_back(*member);
        } else if (member) {
          found.push_back({.kind = kind_, .id = id, .mark = owner->second, .unmarked = true});
        }
      }
    }
    const std::string unused = Denials::kNoSuchName;
    denials.judge([&] { return ifFound(api::memberIds(session, kind_, unused)).has_value(); });
    std::ranges::move(
        BIVY_TRY(readEach(session, kind_, elsewhere, uid, reader, joinId(unused, unused))),
        std::back_inserter(members));
    for (const auto& member : members) {
      auto claimed = claim(session, uid, kind_, member.id, member.tags, member.created);
      if (claimed) found.push_back(*std::move(claimed));
    }
    for (auto& each : found) each.userNamed = true;
    return found;
  }

  /// The eks provider's kind reads the mark too, and knows when an unmarked member is ours.
  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    session.client.shareReads();
    const auto member = BIVY_TRY(read(session, request.id));
    if (!member) return sdk::notFound();
    if (member->tags.contains(kUidTag)) {
      if (auto spared = spare(session, request, member->tags, member->created)) return *spared;
    }
    return eksKind(kind_).destroy(session, request);
  }

  const char* kind_;
  const char* typeInArn_;
  bool holdsCluster_;
};

}  // namespace

Result<Objects> readClusters(Session& session, const UidFilter& uid) {
  std::vector<Listed> listed;
  for (const auto& name : BIVY_TRY(clusterNames(session))) {
    listed.push_back({.id = name, .arn = services::arnOf(session, "eks", "cluster/" + name)});
  }
  return readEach(
      session, eks::kCluster, listed, uid,
      [&](const std::string& name) { return readCluster(session, name); }, Denials::kNoSuchName);
}

Kinds clusterKinds() {
  auto kinds = makeKinds<Cluster>();
  kinds.push_back(std::make_unique<Member>(eks::kNodeGroup, "nodegroup", true));
  kinds.push_back(std::make_unique<Member>(eks::kFargateProfile, "fargateprofile", true));
  kinds.push_back(std::make_unique<Member>(eks::kCapability, "capability", true));
  kinds.push_back(std::make_unique<Member>(eks::kAddon, "addon", false));
  kinds.push_back(std::make_unique<Member>(eks::kAccessEntry, "access-entry", false));
  kinds.push_back(std::make_unique<Member>(eks::kPodIdentity, "podidentityassociation", false));
  return kinds;
}

}  // namespace bivy::aws::marked
