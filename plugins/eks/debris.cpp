#include "plugins/aws/ec2.hpp"
#include "plugins/eks/kinds.hpp"

#include <algorithm>
#include <array>

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

constexpr std::string_view kControlPlaneDescription = "Amazon EKS ";
constexpr std::string_view kClusterGroupPrefix = "eks-cluster-sg-";
constexpr std::string_view kClusterTagPrefix = "kubernetes.io/cluster/";

/// What an object says about who made it.
struct Origin {
  /// It is of a kind that EKS or a controller in a cluster makes.
  bool known = false;
  std::vector<std::string> clusters;

  void madeFor(std::string cluster) {
    known = true;
    clusters.push_back(std::move(cluster));
  }
};

Origin originOfGroup(const Xml& group, const aws::Tags& tags) {
  const auto& name = group.text("groupName");
  if (name == "default") return {};
  const bool owned = std::ranges::any_of(tags, [](const auto& tag) {
    return tag.first.starts_with(kClusterTagPrefix) && tag.second == "owned";
  });
  Origin origin{.known = owned || name.starts_with("k8s-elb-") ||
                         tags.contains("aws:eks:cluster-name") ||
                         tags.contains("elbv2.k8s.aws/cluster")};
  if (name.starts_with(kClusterGroupPrefix)) {
    const auto clusterAndNumber = name.substr(kClusterGroupPrefix.size());
    origin.madeFor(clusterAndNumber.substr(0, clusterAndNumber.rfind('-')));
  }
  return origin;
}

Origin originOfInterface(const Xml& interface, const aws::Tags& tags) {
  // One that is attached goes with whatever uses it.
  if (interface.text("status") != "available") return {};
  const auto& description = interface.text("description");
  Origin origin{.known = description.starts_with("aws-K8S-") ||
                         tags.contains("node.k8s.amazonaws.com/instance_id") ||
                         tags.contains("cluster.k8s.amazonaws.com/name") ||
                         tags.contains("eks:eni:owner")};
  if (description.starts_with(kControlPlaneDescription)) {
    origin.madeFor(description.substr(kControlPlaneDescription.size()));
  }
  return origin;
}

/// Whether `object`, which lies in `vpc` of ours, was left there by that VPC's cluster.
bool isDebris(const aws::Ec2Type& type, const Xml& object, const Xml& vpc) {
  const auto tags = aws::ec2Tags(object);
  if (tags.contains(aws::kUidTag)) return false;
  auto origin =
      &type == &aws::kSecurityGroup ? originOfGroup(object, tags) : originOfInterface(object, tags);
  for (const auto& [key, value] : tags) {
    if (key.starts_with(kClusterTagPrefix)) {
      if (value == "shared") return false;
      origin.clusters.push_back(key.substr(kClusterTagPrefix.size()));
    } else if (key == "aws:eks:cluster-name" || key == "eks:cluster-name" ||
               key == "elbv2.k8s.aws/cluster" || key == "cluster.k8s.amazonaws.com/name") {
      origin.clusters.push_back(value);
    }
  }
  const auto ours = aws::valueOf(aws::ec2Tags(vpc), kClusterNameTag);
  return origin.known && std::ranges::count(origin.clusters, ours) == std::ssize(origin.clusters);
}

template <const aws::Ec2Type& kType>
class Debris : public sdk::Removable<Session> {
 protected:
  /// The kinds that it is removed after, and before.
  virtual std::vector<ObjectRef> waitsFor() const = 0;
  virtual std::vector<ObjectRef> holds() const = 0;
  virtual Result<Removal> remove(Session& session, const std::string& id, const Xml& vpc) const = 0;

 private:
  KindInfo info() const final { return {kType.kind}; }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const final {
    const auto vpcs = BIVY_TRY(aws::describeMarked(session, aws::kVpc, uid));
    std::vector<std::string> ids;
    ids.reserve(vpcs.size());
    for (const auto& vpc : vpcs) ids.push_back(vpc.object.text("vpcId"));

    std::vector<Found> found;
    for (const auto& object : BIVY_TRY(aws::describeIn(session, kType, aws::kVpc, ids))) {
      const auto& [vpc, mark] = vpcs[std::ranges::find(ids, object.text("vpcId")) - ids.begin()];
      if (!isDebris(kType, object, vpc)) continue;
      found.push_back({.kind = kType.kind,
                       .id = object.text(kType.idElement),
                       .mark = {.uid = mark.uid, .name = mark.name, .provider = mark.provider},
                       .unmarked = true,
                       .after = waitsFor(),
                       .before = holds()});
    }
    return found;
  }

  /// Judges it afresh, since much may have happened while the cluster was being deleted.
  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    const auto object = BIVY_TRY(aws::describeOne(session, kType, request.id));
    if (object.name.empty()) return sdk::notFound();
    const auto vpc = BIVY_TRY(aws::describeOne(session, aws::kVpc, object.text("vpcId")));
    if (!session.markIn(aws::ec2Tags(vpc), request.uid) || !isDebris(kType, object, vpc)) {
      return sdk::notFound();
    }
    return remove(session, request.id, vpc);
  }
};

class Interface final : public Debris<aws::kNetworkInterface> {
  // It does not wait for the node groups, as it may be the reason why one cannot go.
  std::vector<ObjectRef> waitsFor() const override { return {}; }

  std::vector<ObjectRef> holds() const override {
    return aws::allOf({aws::kSecurityGroup.kind, aws::kSubnet.kind, aws::kVpc.kind});
  }

  Result<Removal> remove(Session& session, const std::string& id,
                         const Xml& /*vpc*/) const override {
    return aws::removalOf(
        session.client.query(aws::kEc2, "DeleteNetworkInterface", {{"NetworkInterfaceId", id}}));
  }
};

struct Direction {
  const char* rulesElement;
  const char* revokeAction;
};

constexpr std::array<Direction, 2> kDirections{
    {{"ipPermissions", "RevokeSecurityGroupIngress"},
     {"ipPermissionsEgress", "RevokeSecurityGroupEgress"}}};

/// The `IpPermissions` among `rules` that refer to the group `target`.
aws::Params rulesNaming(const std::vector<Xml>& rules, const std::string& target) {
  aws::Params params;
  for (int number = 1; const auto& rule : rules) {
    const auto isTarget = [&](const Xml& peer) { return peer.text("groupId") == target; };
    if (std::ranges::none_of(rule.items("groups"), isTarget)) continue;
    const auto prefix = fmt::format("IpPermissions.{}.", number++);
    params.emplace(prefix + "Groups.1.GroupId", target);
    params.emplace(prefix + "IpProtocol", rule.text("ipProtocol"));
    if (rule.text("fromPort").empty()) continue;
    params.emplace(prefix + "FromPort", rule.text("fromPort"));
    params.emplace(prefix + "ToPort", rule.text("toPort"));
  }
  return params;
}

/// Revokes the rules that refer to `target` in groups of ours. Returns the strangers' that have
/// any.
Result<aws::Holders> revokeReferences(Session& session, const std::string& target, const Xml& vpc) {
  aws::Holders strangers;
  for (const auto& group :
       BIVY_TRY(aws::describeIn(session, aws::kSecurityGroup, aws::kVpc, {vpc.text("vpcId")}))) {
    const auto& id = group.text("groupId");
    const bool ours =
        group.text("groupName") == "default" || isDebris(aws::kSecurityGroup, group, vpc);
    for (const auto& [rulesElement, revokeAction] : kDirections) {
      auto params = rulesNaming(group.items(rulesElement), target);
      if (params.empty() || id == target) continue;
      if (ours) {
        params.emplace("GroupId", id);
        BIVY_TRY(aws::removalOf(session.client.query(aws::kEc2, revokeAction, std::move(params))));
      } else {
        strangers.push_back({aws::kSecurityGroup.kind, id});
      }
    }
  }
  return strangers;
}

class SecurityGroup final : public Debris<aws::kSecurityGroup> {
  std::vector<ObjectRef> waitsFor() const override { return aws::allOf({kNodeGroup, kCluster}); }
  std::vector<ObjectRef> holds() const override { return aws::allOf({aws::kVpc.kind}); }

  Result<Removal> remove(Session& session, const std::string& id, const Xml& vpc) const override {
    auto holders = BIVY_TRY(revokeReferences(session, id, vpc));
    return aws::namingHolders(
        aws::removalOf(session.client.query(aws::kEc2, "DeleteSecurityGroup", {{"GroupId", id}})),
        [&]() -> Result<aws::Holders> {
          for (const auto& interface :
               BIVY_TRY(aws::describe(session, aws::kNetworkInterface, "group-id", {id}))) {
            holders.push_back(aws::userOf(interface));
          }
          return holders;
        });
  }
};

}  // namespace

aws::Kinds debrisKinds() { return aws::makeKinds<Interface, SecurityGroup>(); }

}  // namespace bivy::eks
