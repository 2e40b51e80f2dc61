// Whose debris it is.

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/debris/searches.hpp"

#include <bivy/sdk/provider.hpp>

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;

Result<Owners> ownersOf(const Discovery& discovery, Session& session, const aws::UidFilter& uid) {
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
    owner.ownVpcs[vpc.text("vpcId")] = mark.part;
  }
  for (const auto& [cluster, mark] : BIVY_TRY(api::markedClusters(session, uid))) {
    auto& owner = ownerOf(mark);
    owner.clusterName = cluster.name;
    owner.clusterVpc = cluster.resourcesVpcConfig.vpcId;
  }
  for (const auto& found : discovery.found) ownerOf(found.mark);
  if (uid) ownerOf({.uid = *uid});
  return Owners{std::move(owners), uid};
}

enum class Ownership {
  Unrelated,
  /// The object names the cluster, which is no proof.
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
  for (const auto& name : BIVY_TRY(nodeGroupsIn(session, cluster.name))) {
    const Names path{"clusters", cluster.name, "node-groups", name};
    const auto group = BIVY_TRY(aws::ifFound(
        api::send<NodeGroupSubnets>(session, {"DescribeNodegroup", "GET", path, "nodegroup"})));
    if (group && BIVY_TRY(anyIsIn(session, group->subnets, zone))) return true;
  }
  return false;
}

/// Whether it is younger than the cluster and lies in its VPC, as far as it has a date and a VPC.
bool fits(const Suspect& suspect, const api::Cluster& cluster) {
  if (!suspect.vpc.empty() && suspect.vpc != cluster.resourcesVpcConfig.vpcId) return false;
  if (!suspect.created) return !suspect.vpc.empty();
  const auto born = cluster.created();
  return born && *suspect.created > *born;
}

Result<Ownership> judge(Session& session, const Suspect& suspect, const Owner& owner) {
  if (suspect.clusters.size() > 1) return Ownership::Unrelated;
  const auto named = suspect.clusters.empty() ? "" : *suspect.clusters.begin();
  if (owner.ownVpcs.contains(suspect.vpc) && !suspect.holdsData && !suspect.ofOtherInstaller) {
    return named.empty() || named == owner.clusterName ? Ownership::Ours : Ownership::Unrelated;
  }
  if (suspect.ofVpc || !owner.mayBeCalled(named)) return Ownership::Unrelated;

  const bool userNamed = isUserNamed(named, owner.mark.uid);
  const auto cluster = BIVY_TRY(api::describeCluster(session, named));
  const bool isOurs = cluster && session.markIn(cluster->tags, owner.mark.uid);
  // Someone may have named a cluster of their own after ours.
  if (!userNamed) return isOurs || !cluster ? Ownership::Ours : Ownership::Unrelated;
  if (!isOurs || suspect.needsUid || suspect.ofOtherInstaller || !fits(suspect, *cluster)) {
    return Ownership::LookAlike;
  }
  if (!suspect.zone.empty() && !BIVY_TRY(hasSubnetIn(session, *cluster, suspect.zone))) {
    return Ownership::LookAlike;
  }
  return suspect.id == cluster->resourcesVpcConfig.clusterSecurityGroupId
             ? Ownership::Ours
             : Ownership::OursWhileClusterLives;
}

Found foundOf(const Search& search, const Suspect& suspect, const Owner& owner, Ownership verdict) {
  Found found{.kind = search.kind,
              .id = suspect.id,
              .mark = owner.mark,
              .unmarked = true,
              .userNamed = search.userNamed,
              .after = search.after,
              .before = search.before};
  if (suspect.ofVpc) found.mark.part = aws::valueOf(owner.ownVpcs, suspect.vpc);
  if (verdict == Ownership::OursWhileClusterLives) {
    found.before.push_back({kCluster});
  } else if (suspect.outlivesCluster) {
    found.after.push_back({kCluster});
  }
  // Every resource has a profile, whose mark then leads a sweep to what is still left.
  found.before.insert(found.before.end(), {{aws::kVpc.kind}, {aws::kInstanceProfile}});
  return found;
}

void addReclaimCheck(std::vector<Found>& found, const Suspect& data, const Owner& owner) {
  const Found check{.kind = kReclaimCheck,
                    .id = *data.clusters.begin(),
                    .mark = owner.mark,
                    .unmarked = true,
                    .before = neededToAsk()};
  const auto isSame = [&](const Found& each) {
    return each.kind == check.kind && each.id == check.id;
  };
  if (std::ranges::none_of(found, isSame)) found.push_back(check);
}

/// Maps each id that must stay with an object that has `kKeepTag` to that object's id.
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

/// Adds the suspects that are provably an owner's, and notices of those that stay. A failure
/// leaves the rest unjudged.
Result<> judgeAll(Discovery& discovery, Session& session, const Search& search,
                  const Suspects& suspects, const Owners& owners, const StringMap& held) {
  for (const auto& suspect : suspects) {
    const auto leave = [&](const std::string& why) {
      discovery.notices.push_back(
          fmt::format("{} {} {}, and is left alone", search.kind, suspect.id, why));
    };
    std::optional<std::string> resembled;
    for (const auto& owner : owners.all) {
      const auto verdict = BIVY_TRY(judge(session, suspect, owner));
      if (verdict == Ownership::Unrelated) continue;
      if (suspect.keep && suspect.whyLeft.empty()) {
        discovery.notices.push_back(aws::keepNotice(search.kind, suspect.id));
      } else if (held.contains(suspect.id)) {
        leave(
            fmt::format("is used by {}, which has the tag {}", held.at(suspect.id), aws::kKeepTag));
      } else if (verdict == Ownership::LookAlike) {
        resembled = owner.clusterName;
        continue;
      } else if (!suspect.whyLeft.empty()) {
        leave(suspect.whyLeft);
      } else {
        discovery.found.push_back(foundOf(search, suspect, owner, verdict));
      }
      // The cluster waits for the answer even on data that stays with what uses it.
      if (suspect.awaitsAnswer && !suspect.keep && verdict != Ownership::LookAlike) {
        addReclaimCheck(discovery.found, suspect, owner);
      }
      resembled.reset();
      break;
    }
    if (resembled) {
      leave(
          fmt::format("names the cluster {}, but may belong to another of that name", *resembled));
    }
  }
  return {};
}

}  // namespace

bool Owner::mayBeCalled(const std::string& cluster) const {
  return clusterName.empty() ? !isUserNamed(cluster, mark.uid) : cluster == clusterName;
}

Names Owners::ownVpcs() const {
  Names ids;
  for (const auto& owner : all) {
    for (const auto& vpc : owner.ownVpcs) ids.push_back(vpc.first);
  }
  return ids;
}

bool Owners::mayBeNamedBy(const std::set<std::string>& clusters) const {
  return clusters.size() == 1 && std::ranges::any_of(all, [&](const Owner& owner) {
           return owner.mayBeCalled(*clusters.begin());
         });
}

bool Owners::mayLiveIn(const std::string& vpc) const {
  return std::ranges::any_of(all, [&](const Owner& owner) {
    if (owner.clusterVpc.empty() && owner.ownVpcs.empty()) return true;
    return owner.ownVpcs.contains(vpc) || (!vpc.empty() && vpc == owner.clusterVpc);
  });
}

std::optional<std::string> Owners::soleCluster() const {
  if (all.size() != 1 || all.front().clusterName.empty()) return std::nullopt;
  return all.front().clusterName;
}

Result<bool> belongsTo(Session& session, const Suspect& suspect, const Owner& owner) {
  const auto verdict = BIVY_TRY(judge(session, suspect, owner));
  return verdict == Ownership::Ours || verdict == Ownership::OursWhileClusterLives;
}

void addDebris(Discovery& discovery, Session& session, const aws::UidFilter& uid) {
  const auto owners = ownersOf(discovery, session, uid);
  if (!owners) return sdk::addListing(discovery, "debris", Failure(owners.error()));
  if (owners->all.empty()) return;
  if (const auto& owner = owners->all.front(); uid && !owner.clusterVpc.empty()) {
    std::ranges::move(noticesOfAddons(session, owner.clusterName),
                      std::back_inserter(discovery.notices));
  }
  addDebrisOf(discovery, session, *owners, searches());
}

void addDebrisOf(Discovery& discovery, Session& session, const Owners& owners,
                 const std::vector<Search>& all) {
  std::vector<Result<Suspects>> listings;
  listings.reserve(all.size());
  for (const auto& search : all) listings.push_back(search.find(session, owners));

  // A cluster vouches only for what was listed before it was read, so earlier reads are forgotten.
  session.client.shareReads();
  const auto held = heldByKept(listings);
  for (std::size_t index = 0; index < all.size(); ++index) {
    const auto judged = listings[index].and_then([&](const Suspects& suspects) {
      return judgeAll(discovery, session, all[index], suspects, owners, held);
    });
    if (!judged) sdk::addListing(discovery, all[index].kind, Failure(judged.error()));
  }
}

}  // namespace bivy::eks
