#pragma once

// What a cluster makes by itself. Each family says what its objects claim about their origin;
// debris/ownership.cpp alone decides whose they are.

#include "plugins/aws/origin_tags.hpp"
#include "plugins/eks/kinds.hpp"

#include <set>

namespace bivy::eks {

inline constexpr const char* kClassicBalancer = "classic-load-balancer";
inline constexpr const char* kBalancer = "load-balancer";
inline constexpr const char* kTargetGroup = "target-group";
inline constexpr const char* kScalingGroup = "auto-scaling-group";
inline constexpr const char* kNodeTemplate = "node-template";
inline constexpr const char* kNodeProfile = "karpenter-profile";
inline constexpr const char* kExtraRouteTable = "extra-route-table";
inline constexpr const char* kInsightsLogGroup = "insights-log-group";
inline constexpr const char* kPersistentVolume = "volume";
inline constexpr const char* kSnapshot = "snapshot";
inline constexpr const char* kFileSystem = "file-system";
/// The question to the cluster about its data. It is listed while some of that has no answer.
inline constexpr const char* kReclaimCheck = "reclaim-check";

using aws::kClusterTagPrefix;
using aws::OriginTags;

/// An object of a kind that EKS or a controller makes, which is neither marked nor shared.
struct Suspect {
  std::string id;
  std::string vpc;
  /// The clusters that the object names.
  std::set<std::string> clusters;
  std::optional<Time> created;
  /// A user may well have made it for the cluster, so a name that the user chose proves nothing.
  bool needsUid = false;
  /// The cluster uses it to the end.
  bool outlivesCluster = false;
  /// The object has `kKeepTag`.
  bool keep = false;
  /// The ids of what must stay while it does, and of what needs it in that way.
  Names uses;
  Names usedBy;
  /// A volume's zone, until the cluster's answer on it shows that it was judged to be ours.
  std::string zone;
  /// The object has the tags of kops or Cluster API.
  bool ofOtherInstaller = false;
  /// The object may be older than the VPC that it is in, so a VPC of ours proves nothing.
  bool holdsData = false;
  /// The object holds data that the cluster has not been asked about.
  bool awaitsAnswer = false;
  /// The object belongs to its VPC, and stays when only the cluster is replaced.
  bool ofVpc = false;
  /// Why it stays even if it is ours, in words that follow its id. Empty if it does not.
  std::string whyLeft;
};
using Suspects = std::vector<Suspect>;

/// A resource that debris may belong to.
struct Owner {
  Mark mark;
  /// The name is empty once both the cluster and its VPC are gone.
  std::string clusterName;
  /// The key of the part that each VPC of its own is, by id.
  StringMap ownVpcs;
  /// The cluster's VPC; empty unless the cluster exists.
  std::string clusterVpc;

  /// Whether its cluster has that name, or may have had it.
  bool mayBeCalled(const std::string& cluster) const;
};

/// The resources whose debris is being listed. A search uses them to skip strangers' objects.
struct Owners {
  std::vector<Owner> all;
  /// The filter of the listing.
  aws::UidFilter uid;
  /// No debris is older than this, if it is known.
  std::optional<Time> oldest;

  Names ownVpcs() const;
  /// Whether `clusters` is just one name, and that may be an owner's.
  bool mayBeNamedBy(const std::set<std::string>& clusters) const;
  /// False only if the VPC of every owner is known, and none is `vpc`.
  bool mayLiveIn(const std::string& vpc) const;
  /// The name of the cluster, if there is one owner and its name is known.
  std::optional<std::string> soleCluster() const;
};

/// The filter for the objects of EC2 that are tagged as any cluster's, or have a mark. No narrower
/// one fits, as a cluster's name is not known once the cluster is gone.
inline aws::Params taggedForAnyCluster() {
  return {{"Filter.1.Name", "tag-key"},
          {"Filter.1.Value.1", fmt::format("{}*", kClusterTagPrefix)},
          {"Filter.1.Value.2", "aws:eks:cluster-name"},
          {"Filter.1.Value.3", aws::kUidTag}};
}

inline Suspects suspectsAmong(const std::vector<aws::Xml>& objects,
                              std::optional<Suspect> (*suspectOf)(const aws::Xml&)) {
  Suspects suspects;
  for (const auto& object : objects) {
    if (auto suspect = suspectOf(object)) suspects.push_back(*std::move(suspect));
  }
  return suspects;
}

inline bool isGuardDutys(const aws::Tags& tags) {
  return aws::valueOf(tags, "GuardDutyManaged") == "true";
}

/// The security groups of an instance, an interface or an endpoint.
inline Names groupsOf(const aws::Xml& object) {
  Names ids;
  for (const auto& group : object.items("groupSet")) ids.push_back(group.text("groupId"));
  return ids;
}

/// Reads the launch templates that are tagged as any cluster's, or have a mark.
Result<std::vector<aws::Xml>> describeClusterTemplates(aws::Session& session);

// Each lists one kind, across the region unless it matters only in the owners' own VPCs.
Result<Suspects> findScalingGroups(aws::Session& session, const Owners& owners);
Result<Suspects> findInstances(aws::Session& session, const Owners& owners);
Result<Suspects> findNodeTemplates(aws::Session& session, const Owners& owners);
Result<Suspects> findNodeProfiles(aws::Session& session, const Owners& owners);
Result<Suspects> findInterfaces(aws::Session& session, const Owners& owners);
Result<Suspects> findSecurityGroups(aws::Session& session, const Owners& owners);
Result<Suspects> findEndpoints(aws::Session& session, const Owners& owners);
Result<Suspects> findEgressOnlyGateways(aws::Session& session, const Owners& owners);
Result<Suspects> findNetworkAcls(aws::Session& session, const Owners& owners);
Result<Suspects> findRouteTables(aws::Session& session, const Owners& owners);
Result<Suspects> findClassicBalancers(aws::Session& session, const Owners& owners);
Result<Suspects> findBalancers(aws::Session& session, const Owners& owners);
Result<Suspects> findTargetGroups(aws::Session& session, const Owners& owners);
Result<Suspects> findVolumes(aws::Session& session, const Owners& owners);
Result<Suspects> findSnapshots(aws::Session& session, const Owners& owners);
Result<Suspects> findFileSystems(aws::Session& session, const Owners& owners);
Result<Suspects> findInsightsLogGroups(aws::Session& session, const Owners& owners);
Result<Suspects> findLogGroups(aws::Session& session, const Owners& owners);

/// Adds the debris of `uid`, or of every uid in `discovery`, and notices of its look-alikes.
/// `session` shares its reads.
void addDebris(Discovery& discovery, aws::Session& session, const aws::UidFilter& uid);

/// Whether the suspect is provably the owner's. A cluster vouches only for what was listed before
/// it was read.
Result<bool> belongsTo(aws::Session& session, const Suspect& suspect, const Owner& owner);

/// Whether `uid`'s cluster `clusterName` has data that it has not been asked about.
Result<bool> dataAwaitsAnswer(const aws::Session& session, const std::string& uid,
                              const std::string& clusterName);

/// A notice for each add-on of the cluster that makes what cannot be traced to it.
Names noticesOfAddons(aws::Session& session, const std::string& clusterName);

/// A kind that only `addDebris` lists. Its ids are never reused, so whose it is stays proven; but
/// `destroy` reads it again, as it may have been marked `shared` or put to use since.
class Debris : public sdk::Removable<aws::Session> {
  Result<std::vector<Found>> list(aws::Session& /*session*/,
                                  const aws::UidFilter& /*uid*/) const final {
    return {};
  }
};

/// The error for a part that waiting cannot free. `advice` says what does.
inline Failure stopWithAdvice(Error error, std::string_view advice) {
  error.class_ = ErrorClass::Fatal;
  error.refused = true;
  error.message = fmt::format("{}; {}, then destroy again", error.message, advice);
  return Failure(std::move(error));
}

/// The same if `removal` has failed with `code`; else `removal` as it is.
inline Result<Removal> stopIf(std::string_view code, Result<Removal> removal,
                              std::string_view advice) {
  if (removal || removal.error().code != code) return removal;
  return stopWithAdvice(std::move(removal).error(), advice);
}

/// If it is in use, the error names `holders` and the users of its interfaces.
Result<Removal> deleteSecurityGroup(aws::Session& session, const std::string& id,
                                    aws::Holders holders = {});

/// Instances, Auto Scaling groups, launch templates and Karpenter's profiles.
aws::Kinds nodeDebrisKinds();

/// Interfaces and security groups.
aws::Kinds networkDebrisKinds();

/// Endpoints, egress-only gateways, network ACLs and route tables.
aws::Kinds vpcExtraKinds();

/// Load balancers and target groups.
aws::Kinds balancerKinds();

/// The log groups of Container Insights.
aws::Kinds addonDebrisKinds();

/// Volumes, snapshots and file systems, the question about them, those that were kept, and the link
/// for `volumes: delete`.
aws::Kinds dataKinds();

}  // namespace bivy::eks
