#pragma once

// What a cluster makes by itself. Each family says what its objects claim about their origin;
// debris/ownership.cpp alone decides whose they are.

#include "plugins/eks/kinds.hpp"

#include <set>

namespace bivy::eks {

inline constexpr const char* kClassicBalancer = "classic-load-balancer";
inline constexpr const char* kBalancer = "load-balancer";
inline constexpr const char* kTargetGroup = "target-group";
inline constexpr const char* kPersistentVolume = "volume";
/// The question to the cluster about its volumes. It is listed while one of them has no answer.
inline constexpr const char* kReclaimCheck = "reclaim-check";
inline constexpr const char* kVpcEndpoint = "vpc-endpoint";

/// An object of a kind that EKS or a controller makes, which is neither marked nor shared.
struct Suspect {
  std::string id;
  std::string vpc;
  /// Those that it names.
  std::set<std::string> clusters;
  std::optional<Time> created;
  /// A user may well have made it for the cluster, so a name that the user chose proves nothing.
  bool needsUid = false;
  /// The cluster uses it to the end.
  bool outlivesCluster = false;
  /// It has `kKeepTag`.
  bool keep = false;
  /// The ids of what cannot be deleted while it stays, and of what holds it in that way.
  Names uses;
  Names usedBy;
  /// A volume's zone, until the cluster's answer on it shows that it was judged to be ours.
  std::string zone;
  /// It is a volume with the tags of kops or Cluster API.
  bool ofOtherInstaller = false;
  /// It is a volume that the cluster has not been asked about.
  bool awaitsAnswer = false;
};
using Suspects = std::vector<Suspect>;

/// What an object's tags say about its origin.
struct Claims {
  explicit Claims(const aws::Tags& tags);

  std::set<std::string> clusters;
  /// EKS or a controller says that it made it.
  bool made = false;
  /// It is shared, or is a part of some resource.
  bool untouchable = false;
  bool keep = false;
};

/// All of a type in the region. No filter fits, as a cluster's name is in a tag's key, and is not
/// known once the cluster is gone.
inline Result<std::vector<aws::Xml>> describeAll(aws::Session& session, const aws::Ec2Type& type) {
  return session.client.queryAll(aws::kEc2, type.describeAction, {{"MaxResults", "500"}},
                                 type.setElement);
}

inline Suspects suspectsAmong(const std::vector<aws::Xml>& objects,
                              std::optional<Suspect> (*suspectOf)(const aws::Xml&)) {
  Suspects suspects;
  for (const auto& object : objects) {
    if (auto suspect = suspectOf(object)) suspects.push_back(*std::move(suspect));
  }
  return suspects;
}

// Each lists one kind across the region. What names no cluster matters only in `ownVpcs`.
Result<Suspects> findInterfaces(aws::Session& session, const Names& ownVpcs);
Result<Suspects> findSecurityGroups(aws::Session& session, const Names& ownVpcs);
Result<Suspects> findEndpoints(aws::Session& session, const Names& ownVpcs);
Result<Suspects> findClassicBalancers(aws::Session& session, const Names& ownVpcs);
Result<Suspects> findBalancers(aws::Session& session, const Names& ownVpcs);
Result<Suspects> findTargetGroups(aws::Session& session, const Names& ownVpcs);
Result<Suspects> findVolumes(aws::Session& session, const Names& ownVpcs);
Result<Suspects> findLogGroups(aws::Session& session, const Names& ownVpcs);

/// Adds the debris of `uid`, or of every uid in `discovery`, and notices of its look-alikes.
/// `session` shares its reads.
void addDebris(Discovery& discovery, aws::Session& session, const aws::UidFilter& uid);

/// The ids of the volumes of `uid`'s cluster `clusterName` that it has not been asked about.
Result<Names> volumesAwaitingAnswer(aws::Session session, const std::string& uid,
                                    const std::string& clusterName);

/// A kind that only `addDebris` lists. Its ids are never reused, so whose it is stays proven; but
/// `destroy` reads it again, as it may have been marked `shared` or put to use since.
class Debris : public sdk::Removable<aws::Session> {
  Result<std::vector<Found>> list(aws::Session& /*session*/,
                                  const aws::UidFilter& /*uid*/) const final {
    return {};
  }
};

/// If it is in use, the error names `holders` and the users of its interfaces.
Result<Removal> deleteSecurityGroup(aws::Session& session, const std::string& id,
                                    aws::Holders holders = {});

/// Interfaces, security groups and endpoints.
aws::Kinds networkDebrisKinds();

/// Load balancers and target groups.
aws::Kinds workloadDebrisKinds();

/// Volumes, the question about them, those that were kept, and the link for `volumes: delete`.
aws::Kinds volumeKinds();

}  // namespace bivy::eks
