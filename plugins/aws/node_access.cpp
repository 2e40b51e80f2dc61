#include "plugins/aws/node_access.hpp"

#include "plugins/aws/compute.hpp"
#include "plugins/aws/sharing.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

/// What is read of a cluster or a managed node group.
struct EksObject {
  std::string status;
  std::string nodeRole;
  Tags tags;
};
BOOST_DESCRIBE_STRUCT(EksObject, (), (status, nodeRole, tags))

std::vector<std::string> pathOf(const std::string& id) {
  const auto [cluster, role] = splitId(id);
  return {"clusters", cluster, "access-entries", role};
}

Result<EksObject> describeOrEmpty(Session& session, const RestCall& call) {
  return BIVY_TRY(ifFound(session.client.rest(kEks, call).and_then(fromJson<EksObject>)))
      .value_or(EksObject{});
}

/// The other ec2 and karpenter resources that have nodes with the role.
Result<std::vector<Mark>> ownersOfNodes(Session& session, const std::string& id,
                                        const std::string& uid) {
  const auto [cluster, role] = splitId(id);
  const auto tag = std::string(kClusterTagPrefix) + cluster;
  std::vector<Mark> owners;
  StringMap rolesByProfile;
  for (const auto& instance : BIVY_TRY(describeInstances(session, "tag:" + tag, "owned"))) {
    const auto tags = ec2Tags(instance);
    const auto& state = instance.text("instanceState/name");
    const auto& profile = instance.text("iamInstanceProfile/arn");
    auto mark = anyMarkIn(tags);
    if (!mark || mark->uid == uid || (mark->provider != "ec2" && mark->provider != "karpenter") ||
        !tags.contains(tag) || profile.empty() || state == "shutting-down" ||
        state == "terminated") {
      continue;
    }
    if (!rolesByProfile.contains(profile)) {
      rolesByProfile[profile] = BIVY_TRY(roleInProfile(session, profile)).text("Arn");
    }
    if (rolesByProfile[profile] != role) continue;
    // Nothing rewrites an entry's terms, so a hold could never be lifted.
    if (mark->terms) mark->terms->hold = false;
    owners.push_back({mark->uid, mark->name, mark->provider, kNodeAccess, 0, mark->terms});
  }
  return owners;
}

/// The eks resource that made the cluster, if a managed node group has the role. The entry then
/// goes with the cluster at the latest.
Result<std::vector<Mark>> ownerOfGroups(Session& session, const std::string& id) {
  const auto [name, role] = splitId(id);
  const auto cluster =
      BIVY_TRY(describeOrEmpty(session, {"DescribeCluster", "GET", {"clusters", name}, "cluster"}));
  const auto mark = anyMarkIn(cluster.tags);
  if (!mark) return {};
  const auto listed = BIVY_TRY(session.client.restAll(
      kEks, {"ListNodegroups", "GET", {"clusters", name, "node-groups"}, "nodegroups"}));
  for (const auto& each : BIVY_TRY(fromJson<std::vector<std::string>>(listed))) {
    const auto group = BIVY_TRY(describeOrEmpty(
        session,
        {"DescribeNodegroup", "GET", {"clusters", name, "node-groups", each}, "nodegroup"}));
    if (group.nodeRole != role || group.status == "DELETING") continue;
    return std::vector<Mark>{{mark->uid, mark->name, mark->provider, kNodeAccess}};
  }
  return {};
}

Result<Removal> release(Session& session, const DestroyRequest& request) {
  const auto entry = BIVY_TRY(describeAccessEntry(session, request.id));
  if (!entry) return sdk::notFound();
  // The resource only used it, so nothing is in doubt.
  if (!answersFor(session, entry->tags, request.uid)) return sdk::removed();

  const SharedObject shared{request.id, entry->tags, eksTagWriter(session, entry->accessEntryArn)};
  const auto findHeirs = [&] {
    auto heirs = ownersOfNodes(session, request.id, request.uid);
    return heirs && heirs->empty() ? ownerOfGroups(session, request.id) : heirs;
  };
  if (auto handed = BIVY_TRY(handOver(session, shared, request.uid, findHeirs))) return *handed;
  if (!BIVY_TRY(announceRemoval(session, shared))) return Removal{};
  const auto reply = BIVY_TRY(
      ifFound(session.client.rest(kEks, {"DeleteAccessEntry", "DELETE", pathOf(request.id)})));
  return reply ? sdk::removed() : sdk::notFound();
}

}  // namespace

Result<std::optional<AccessEntry>> describeAccessEntry(Session& session, const std::string& id) {
  return ifFound(
      session.client.rest(kEks, {"DescribeAccessEntry", "GET", pathOf(id), "accessEntry"})
          .and_then(fromJson<AccessEntry>));
}

Result<Xml> roleInProfile(Session& session, const std::string& profile) {
  return BIVY_TRY(getProfile(session, nameInArn(profile))).at("Roles/member");
}

Result<Removal> releaseNodeAccess(Session& session, const DestroyRequest& request) {
  auto removal = release(session, request);
  // As when the cluster is being deleted, which will take the entry with it.
  if (!removal && removal.error().code == kTakesNoEntries) {
    removal.error().class_ = ErrorClass::Transient;
  }
  return removal;
}

}  // namespace bivy::aws
