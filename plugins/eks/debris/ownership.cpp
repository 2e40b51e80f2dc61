// Whose debris it is.

#include "plugins/eks/debris.hpp"

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/network.hpp"

#include <bivy/sdk/provider.hpp>

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;

/// Followed by a cluster's name. The value is `owned` or `shared`.
constexpr std::string_view kClusterTagPrefix = "kubernetes.io/cluster/";

struct Search {
  const char* kind;
  Result<Suspects> (*find)(Session&, const Names& ownVpcs);
  /// The kinds that it is removed after, and before.
  std::vector<ObjectRef> after;
  std::vector<ObjectRef> before;
};

/// Most kinds wait for the nodes, on which the controllers run that would make them again. An
/// interface does not, as it may be the reason why a node group cannot go.
std::vector<Search> searches() {
  using aws::allOf;
  const auto nodes = allOf({kNodeGroup, kFargateProfile});
  const auto heldByBalancer =
      allOf({kTargetGroup, aws::kSecurityGroup.kind, aws::kGatewayAttachment,
             aws::kInternetGateway.kind, aws::kSubnet.kind});
  const auto heldByInterface = allOf({aws::kSecurityGroup.kind, aws::kSubnet.kind});
  return {{kClassicBalancer, findClassicBalancers, nodes, heldByBalancer},
          {kBalancer, findBalancers, nodes, heldByBalancer},
          {kTargetGroup, findTargetGroups, nodes, {}},
          {kPersistentVolume, findVolumes, allOf({kNodeGroup, kFargateProfile, kReclaimCheck}), {}},
          {aws::kNetworkInterface.kind, findInterfaces, {}, heldByInterface},
          {kVpcEndpoint, findEndpoints, {}, heldByInterface},
          {aws::kSecurityGroup.kind, findSecurityGroups, nodes, {}},
          {kLogGroup, findLogGroups, {}, {}}};
}

/// A resource that debris may belong to.
struct Owner {
  Mark mark;
  /// Empty once neither its cluster nor its VPC is left to tell.
  std::string clusterName;
  Names ownVpcs;
};

Result<std::vector<Owner>> ownersOf(const Discovery& discovery, Session& session,
                                    const aws::UidFilter& uid) {
  std::vector<Owner> owners;
  const auto ownerOf = [&](const Mark& mark) -> Owner& {
    const auto known =
        std::ranges::find(owners, mark.uid, [](const Owner& owner) { return owner.mark.uid; });
    if (known != owners.end()) return *known;
    // As a part of the cluster, debris also goes when the cluster is replaced.
    return owners.emplace_back(Owner{{mark.uid, mark.name, session.provider, kCluster}});
  };
  for (const auto& [vpc, mark] : BIVY_TRY(aws::describeMarked(session, aws::kVpc, uid))) {
    auto& owner = ownerOf(mark);
    owner.clusterName = aws::valueOf(aws::ec2Tags(vpc), kClusterNameTag);
    owner.ownVpcs.push_back(vpc.text("vpcId"));
  }
  for (const auto& [cluster, mark] : BIVY_TRY(api::markedClusters(session, uid))) {
    ownerOf(mark).clusterName = cluster.name;
  }
  for (const auto& found : discovery.found) ownerOf(found.mark);
  if (uid) ownerOf({.uid = *uid});
  return owners;
}

enum class Verdict {
  Unrelated,
  /// It names the cluster, which is no proof.
  LookAlike,
  Ours,
  /// Ours, but only the living cluster proves it.
  OursWhileClusterLives,
};

struct NodeGroupSubnets {
  Names subnets;
};
BOOST_DESCRIBE_STRUCT(NodeGroupSubnets, (), (subnets))

Result<bool> anyIsIn(Session& session, const Names& subnets, const std::string& zone) {
  return std::ranges::any_of(
      BIVY_TRY(aws::describeIn(session, aws::kSubnet, aws::kSubnet, subnets)),
      [&](const aws::Xml& subnet) { return subnet.text("availabilityZone") == zone; });
}

/// Node groups count too, as they may lie in zones that the control plane does not use.
Result<bool> hasSubnetIn(Session& session, const api::Cluster& cluster, const std::string& zone) {
  if (BIVY_TRY(anyIsIn(session, cluster.resourcesVpcConfig.subnetIds, zone))) return true;
  for (const auto& [kind, id] : BIVY_TRY(api::holdersOfCluster(session, cluster.name))) {
    if (kind != kNodeGroup) continue;
    const Names path{"clusters", cluster.name, "node-groups", aws::splitId(id).second};
    const auto group = BIVY_TRY(aws::ifFound(
        api::send<NodeGroupSubnets>(session, {"DescribeNodegroup", "GET", path, "nodegroup"})));
    if (group && BIVY_TRY(anyIsIn(session, group->subnets, zone))) return true;
  }
  return false;
}

Result<Verdict> judge(Session& session, const Suspect& suspect, const Owner& owner) {
  if (suspect.clusters.size() > 1) return Verdict::Unrelated;
  const auto named = suspect.clusters.empty() ? "" : *suspect.clusters.begin();
  if (std::ranges::count(owner.ownVpcs, suspect.vpc) > 0) {
    return named.empty() || named == owner.clusterName ? Verdict::Ours : Verdict::Unrelated;
  }
  const bool userNamed = isUserNamed(named, owner.mark.uid);
  if (owner.clusterName.empty() ? userNamed : named != owner.clusterName) return Verdict::Unrelated;

  const auto cluster = BIVY_TRY(api::describeCluster(session, named));
  const bool isOurs = cluster && session.markIn(cluster->tags, owner.mark.uid);
  // Someone may have named a cluster of their own after ours.
  if (!userNamed) return isOurs || !cluster ? Verdict::Ours : Verdict::Unrelated;
  if (!isOurs || suspect.needsUid || suspect.ofOtherInstaller) return Verdict::LookAlike;
  const auto born = cluster->created();
  const bool fits = suspect.created
                        ? born && *suspect.created > *born
                        : !suspect.vpc.empty() && suspect.vpc == cluster->resourcesVpcConfig.vpcId;
  if (!fits) return Verdict::LookAlike;
  if (!suspect.zone.empty() && !BIVY_TRY(hasSubnetIn(session, *cluster, suspect.zone))) {
    return Verdict::LookAlike;
  }
  return suspect.id == cluster->resourcesVpcConfig.clusterSecurityGroupId
             ? Verdict::Ours
             : Verdict::OursWhileClusterLives;
}

Found foundOf(const Search& search, const Suspect& suspect, const Owner& owner, Verdict verdict) {
  Found found{.kind = search.kind,
              .id = suspect.id,
              .mark = owner.mark,
              .unmarked = true,
              .after = search.after,
              .before = search.before};
  if (verdict == Verdict::OursWhileClusterLives) {
    found.before.push_back({kCluster});
  } else if (suspect.outlivesCluster) {
    found.after.push_back({kCluster});
  }
  // Every resource has a profile, whose mark then leads a sweep to what is still left.
  found.before.insert(found.before.end(), {{aws::kVpc.kind}, {aws::kInstanceProfile}});
  return found;
}

/// The question goes before whatever lets bivy into the cluster, or carries it there.
void addReclaimCheck(std::vector<Found>& found, const Suspect& volume, const Owner& owner) {
  const auto& cluster = *volume.clusters.begin();
  if (std::ranges::count(found, cluster, &Found::id) > 0) return;
  found.push_back(
      {.kind = kReclaimCheck,
       .id = cluster,
       .mark = owner.mark,
       .unmarked = true,
       .before = aws::allOf({kCluster, kAccessEntry, kAccessPolicy, kNodeGroup, kFargateProfile,
                             aws::kSecurityGroup.kind, aws::kDefaultRoute, aws::kRouteAssociation,
                             aws::kRouteTable.kind, aws::kNatGateway.kind, aws::kGatewayAttachment,
                             aws::kInternetGateway.kind, aws::kInstanceProfile})});
}

/// For each id that cannot be deleted while an object with `kKeepTag` stays, that object's id.
StringMap heldByKept(const std::vector<Result<Suspects>>& listings) {
  StringMap held;
  std::set<std::string> kept;
  for (const auto& listing : listings) {
    if (!listing) continue;
    // Balancers are listed before their target groups.
    for (const auto& suspect : *listing) {
      for (const auto& user : suspect.usedBy) {
        if (kept.contains(user)) held[suspect.id] = user;
      }
      if (!suspect.keep) continue;
      kept.insert(suspect.id);
      for (const auto& id : suspect.uses) held[id] = suspect.id;
    }
  }
  return held;
}

Result<std::vector<Found>> judgeAll(Session& session, const Search& search,
                                    const Suspects& suspects, const std::vector<Owner>& owners,
                                    const StringMap& held, Names& notices) {
  std::vector<Found> found;
  for (const auto& suspect : suspects) {
    std::optional<std::string> resembled;
    for (const auto& owner : owners) {
      const auto verdict = BIVY_TRY(judge(session, suspect, owner));
      if (verdict == Verdict::Unrelated) continue;
      if (suspect.keep) {
        notices.push_back(aws::keepNotice(search.kind, suspect.id));
      } else if (held.contains(suspect.id)) {
        notices.push_back(
            fmt::format("{} {} is used by {}, which has the tag {}, and is left alone", search.kind,
                        suspect.id, held.at(suspect.id), aws::kKeepTag));
      } else if (verdict == Verdict::LookAlike) {
        resembled = owner.clusterName;
        continue;
      } else {
        found.push_back(foundOf(search, suspect, owner, verdict));
        if (suspect.awaitsAnswer) addReclaimCheck(found, suspect, owner);
      }
      resembled.reset();
      break;
    }
    if (!resembled) continue;
    notices.push_back(fmt::format(
        "{} {} names the cluster {}, but may belong to another of that name, and is left alone",
        search.kind, suspect.id, *resembled));
  }
  return found;
}

}  // namespace

Claims::Claims(const aws::Tags& tags)
    : untouchable(tags.contains(aws::kUidTag)), keep(tags.contains(aws::kKeepTag)) {
  for (const auto& [key, value] : tags) {
    if (key.starts_with(kClusterTagPrefix)) {
      clusters.insert(key.substr(kClusterTagPrefix.size()));
      made |= value == "owned";
      untouchable |= value == "shared";
    } else if (key == "aws:eks:cluster-name" || key == "elbv2.k8s.aws/cluster" ||
               key == "cluster.k8s.amazonaws.com/name") {
      clusters.insert(value);
      made = true;
    } else if (key == "eks:cluster-name") {
      clusters.insert(value);
    }
  }
}

Result<Names> volumesAwaitingAnswer(Session session, const std::string& uid,
                                    const std::string& clusterName) {
  const Owner owner{{.uid = uid}, clusterName};
  session.client.shareReads();
  Names ids;
  for (const auto& volume : BIVY_TRY(findVolumes(session, {}))) {
    if (!volume.awaitsAnswer || volume.keep) continue;
    const auto verdict = BIVY_TRY(judge(session, volume, owner));
    if (verdict != Verdict::Unrelated && verdict != Verdict::LookAlike) ids.push_back(volume.id);
  }
  return ids;
}

void addDebris(Discovery& discovery, Session& session, const aws::UidFilter& uid) {
  const auto owners = ownersOf(discovery, session, uid);
  if (!owners) return sdk::addListing(discovery, "debris", Failure(owners.error()));
  if (owners->empty()) return;
  Names ownVpcs;
  for (const auto& owner : *owners) std::ranges::copy(owner.ownVpcs, std::back_inserter(ownVpcs));

  const auto all = searches();
  std::vector<Result<Suspects>> listings;
  listings.reserve(all.size());
  for (const auto& search : all) listings.push_back(search.find(session, ownVpcs));

  // A cluster vouches only for what was listed before it was read, so earlier reads are forgotten.
  session.client.shareReads();
  const auto held = heldByKept(listings);
  for (std::size_t index = 0; index < all.size(); ++index) {
    sdk::addListing(discovery, all[index].kind, listings[index].and_then([&](const auto& suspects) {
      return judgeAll(session, all[index], suspects, *owners, held, discovery.notices);
    }));
  }
}

}  // namespace bivy::eks
