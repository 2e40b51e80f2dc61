// The debris of marked clusters and VPCs. The eks provider's code finds, judges and removes it;
// this file says who its owners may be.

#include "plugins/aws/compute.hpp"
#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/marked/kinds.hpp"
#include "plugins/aws/marked/services/services.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/debris/searches.hpp"
#include "plugins/eks/logs.hpp"

namespace bivy::aws::marked {
namespace {

/// A marked object of the same kind is removed by other rules.
std::string nameOfDebris(std::string_view kind) { return fmt::format("unmarked-{}", kind); }

/// The names that the eks provider has for them.
std::set<std::string> kindsOfDebris() {
  std::set<std::string> kinds{eks::kReclaimCheck};
  for (const auto& search : eks::searches()) kinds.insert(search.kind);
  return kinds;
}

class Debris final : public eks::Debris {
 public:
  explicit Debris(const std::string& kind) : kind_(eksKind(kind)) {}

 private:
  KindInfo info() const override {
    auto info = kind_.info();
    info.name = nameOfDebris(info.name);
    info.retaggable = false;
    return info;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    if (kind_.info().name == eks::kLogGroup) {
      // A group that still has a mark is another kind's to remove or to keep.
      const auto tags = BIVY_TRY(eks::logGroupTags(session, request.id));
      if (!tags || tags->contains(kUidTag)) return sdk::notFound();
    }
    return kind_.destroy(session, request);
  }

  const sdk::Removable<Session>& kind_;
};

/// Returns the clusters that were in a VPC and are gone. EKS leaves its security group behind while
/// anything uses it, and nobody else can write the tag on that group.
Result<std::set<std::string>> formerClustersIn(Session& session, const std::string& vpc) {
  std::set<std::string> names;
  for (const auto& group : BIVY_TRY(describeAll(session, kSecurityGroup))) {
    const auto name = valueOf(ec2Tags(group), "aws:eks:cluster-name");
    if (name.empty() || vpcOf(group) != vpc) continue;
    if (!BIVY_TRY(eks::api::describeCluster(session, name))) names.insert(name);
  }
  return names;
}

/// Returns the owners for one resource, whose listed objects are `parts`.
Result<std::vector<eks::Owner>> ownersAmong(Session& session, const UidFilter& filter,
                                            const Mark& resource, const std::vector<Found>& parts) {
  StringMap vpcs;
  for (const auto& part : parts) {
    if (part.kind == kVpc.kind) vpcs[part.id] = part.mark.part;
  }
  std::vector<eks::Owner> owners;
  for (const auto& part : parts) {
    if (part.kind != eks::kCluster) continue;
    const auto cluster = BIVY_TRY(eks::api::describeCluster(session, part.id));
    owners.push_back({eks::withoutTerms(part.mark), part.id, vpcs,
                      cluster ? cluster->resourcesVpcConfig.vpcId : ""});
  }
  const auto clustersToRemove = std::ssize(owners);

  for (const auto& part : parts) {
    if (part.kind != kVpc.kind) continue;
    const auto mark = eks::withoutTerms(part.mark);
    for (const auto& name : BIVY_TRY(formerClustersIn(session, part.id))) {
      owners.push_back({mark, name, {{part.id, mark.part}}});
    }
    owners.push_back({mark, "", {{part.id, mark.part}}});
  }

  // An owner with no name has the debris of each cluster whose name contains the uid, even of one
  // that is gone. It would also take that of a marked cluster which is to stay.
  const auto marked =
      std::ranges::count_if(BIVY_TRY(readClusters(session, filter)), [&](const Object& cluster) {
        return session.markIn(cluster.tags, resource.uid).has_value();
      });
  if (marked == clustersToRemove) {
    owners.push_back({resource});
  } else {
    std::erase_if(owners, [](const eks::Owner& owner) { return owner.clusterName.empty(); });
  }
  return owners;
}

Result<eks::Owners> ownersOf(const Discovery& discovery, Session& session, const UidFilter& uid) {
  std::map<std::string, std::vector<Found>> byUid;
  if (uid) byUid[*uid];
  for (const auto& found : discovery.found) byUid[found.mark.uid].push_back(found);
  eks::Owners owners{.uid = uid, .oldest = oldestOfInterest(session, uid)};
  for (const auto& [each, parts] : byUid) {
    const Mark resource{each, parts.empty() ? "" : parts.front().mark.name, session.provider,
                        kHandedOutPart};
    std::ranges::move(BIVY_TRY(ownersAmong(session, uid, resource, parts)),
                      std::back_inserter(owners.all));
  }
  return owners;
}

bool has(const std::vector<ObjectRef>& references, std::string_view kind) {
  return std::ranges::count(references, kind, &ObjectRef::kind) > 0;
}

/// Fits an entry of the eks provider's listing to this provider's kinds.
void adapt(Found& found, const std::set<std::string>& debrisKinds) {
  const bool outlivesCluster = has(found.after, eks::kCluster);
  // Only the cluster's own mark gives its name, so it stays until what names it has gone. Its
  // interfaces and security groups may be in use until the end.
  const bool namesCluster = !has(found.after, kSubnet.kind) && found.kind != kSecurityGroup.kind &&
                            found.kind != kNetworkInterface.kind;
  if (namesCluster && !outlivesCluster) found.before.push_back({eks::kCluster});

  for (auto* references : {&found.after, &found.before}) {
    for (const auto& reference : std::vector(*references)) {
      // Some security groups go before the cluster, and this would close a circle.
      if (outlivesCluster && reference.kind == kSecurityGroup.kind) continue;
      if (debrisKinds.contains(reference.kind))
        references->push_back({nameOfDebris(reference.kind)});
    }
  }
  found.kind = nameOfDebris(found.kind);
}

/// EKS makes a cluster's log group again for the last lines, without the mark. So a marked group of
/// a marked cluster gets a second entry, which outlasts both and removes what has come back.
void addReturningLogGroups(Discovery& discovery) {
  std::vector<Found> returning;
  for (const auto& cluster : discovery.found) {
    if (cluster.kind != eks::kCluster) continue;
    const auto name = fmt::format("/aws/eks/{}/cluster", cluster.id);
    const auto isItsGroup = [&](const Found& each) {
      return each.kind == services::kLogGroup && each.id == name &&
             each.mark.uid == cluster.mark.uid;
    };
    if (std::ranges::none_of(discovery.found, isItsGroup)) continue;
    returning.push_back({.kind = nameOfDebris(eks::kLogGroup),
                         .id = name,
                         .mark = eks::withoutTerms(cluster.mark),
                         .unmarked = true,
                         .userNamed = true,
                         .after = {{eks::kCluster, cluster.id}, {services::kLogGroup, name}}});
  }
  std::ranges::move(returning, std::back_inserter(discovery.found));
}

}  // namespace

Kinds debrisKinds() {
  Kinds kinds;
  for (const auto& kind : kindsOfDebris()) kinds.push_back(std::make_unique<Debris>(kind));
  return kinds;
}

void addDebris(Discovery& discovery, Session& session, const UidFilter& uid) {
  addReturningLogGroups(discovery);
  const auto owners = ownersOf(discovery, session, uid);
  // The listing of clusters has reported the denials that this has met again.
  session.unreadable.clear();
  if (!owners) return sdk::addListing(discovery, "debris", Failure(owners.error()));
  if (owners->all.empty()) return;

  auto searches = eks::searches();
  // With no cluster to go by, this search would read the log group of every stranger's cluster.
  const auto hasCluster = [](const eks::Owner& owner) { return !owner.clusterVpc.empty(); };
  if (std::ranges::none_of(owners->all, hasCluster)) {
    std::erase_if(searches, [](const eks::Search& search) {
      return std::string_view(search.kind) == eks::kLogGroup;
    });
  }
  Discovery debris;
  eks::addDebrisOf(debris, session, *owners, searches);
  std::ranges::move(unreadableKinds(session, uid), std::back_inserter(debris.unlisted));

  const auto kinds = kindsOfDebris();
  for (auto& found : debris.found) {
    // An Auto Scaling group with a marked template is listed already.
    const auto isSame = [&](const Found& each) {
      return each.kind == found.kind && each.id == found.id;
    };
    if (std::ranges::any_of(discovery.found, isSame)) continue;
    adapt(found, kinds);
    discovery.found.push_back(std::move(found));
  }
  for (auto& unlisted : debris.unlisted) {
    unlisted.kind = nameOfDebris(unlisted.kind);
    discovery.unlisted.push_back(std::move(unlisted));
  }
  std::ranges::move(debris.notices, std::back_inserter(discovery.notices));
}

}  // namespace bivy::aws::marked
