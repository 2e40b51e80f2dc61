// Interfaces and security groups that appear in a cluster's network.

#include "plugins/aws/network.hpp"
#include "plugins/eks/debris/calls.hpp"

#include <algorithm>
#include <array>

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

constexpr std::string_view kControlPlaneDescription = "Amazon EKS ";
constexpr std::string_view kClusterGroupPrefix = "eks-cluster-sg-";

/// The cluster that EKS made a security group of this name for.
std::optional<std::string> clusterOfGroup(const std::string& name) {
  if (!name.starts_with(kClusterGroupPrefix)) return std::nullopt;
  const auto clusterAndNumber = name.substr(kClusterGroupPrefix.size());
  return clusterAndNumber.substr(0, clusterAndNumber.rfind('-'));
}

std::optional<Suspect> suspectInterface(const Xml& interface) {
  const auto tags = aws::ec2Tags(interface);
  OriginTags claims(tags);
  const auto& description = interface.text("description");
  if (description.starts_with(kControlPlaneDescription)) {
    claims.clusters.insert(description.substr(kControlPlaneDescription.size()));
    claims.made = true;
  }
  // The CNI does not always know its cluster's name, but gives an interface its node's groups.
  for (const auto& group : interface.items("groupSet")) {
    if (const auto cluster = clusterOfGroup(group.text("groupName")))
      claims.clusters.insert(*cluster);
  }
  claims.made |= description.starts_with("aws-K8S-") || tags.contains("eks:eni:owner") ||
                 tags.contains("node.k8s.amazonaws.com/instance_id");
  // One that is attached goes with whatever uses it.
  if (!claims.made || claims.untouchable || interface.text("status") != "available") return {};
  return Suspect{.id = interface.text("networkInterfaceId"),
                 .vpc = interface.text("vpcId"),
                 .clusters = claims.clusters,
                 .created = parseTime(aws::valueOf(tags, "node.k8s.amazonaws.com/createdAt")),
                 .keep = claims.keep,
                 .uses = groupsOf(interface)};
}

std::optional<Suspect> suspectGroup(const Xml& group) {
  const auto tags = aws::ec2Tags(group);
  OriginTags claims(tags);
  const auto& name = group.text("groupName");
  const auto ofControlPlane = clusterOfGroup(name);
  if (ofControlPlane) claims.clusters.insert(*ofControlPlane);
  const bool ofBalancer = name.starts_with("k8s-elb-") || tags.contains("elbv2.k8s.aws/cluster");
  const bool ofGuardDuty = isGuardDutys(tags) || name.starts_with("GuardDutyManagedSecurityGroup-");
  if (name == "default" || claims.untouchable ||
      !(claims.made || ofControlPlane || ofBalancer || ofGuardDuty)) {
    return {};
  }
  // Users tag the groups of their own nodes `owned`, so that the controllers can find them.
  return Suspect{.id = group.text("groupId"),
                 .vpc = group.text("vpcId"),
                 .clusters = claims.clusters,
                 .needsUid = !ofControlPlane && !ofBalancer,
                 .outlivesCluster = !ofBalancer,
                 .keep = claims.keep};
}

class Interface final : public Debris {
  KindInfo info() const override { return {aws::kNetworkInterface.kind}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto interface = BIVY_TRY(aws::describeOne(session, aws::kNetworkInterface, request.id));
    const auto suspect = suspectInterface(interface);
    if (!suspect) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    return aws::deleteInterface(session, request.id);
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

/// Revokes the rules that refer to `target` wherever the cluster's controllers write rules: in the
/// groups that name the cluster and, in a VPC of ours, in debris and the default group. Returns
/// the other groups that have any.
Result<aws::Holders> revokeReferences(Session& session, const Suspect& target,
                                      const std::string& uid) {
  const auto vpcTags = aws::ec2Tags(BIVY_TRY(aws::describeOne(session, aws::kVpc, target.vpc)));
  const bool ownVpc = session.markIn(vpcTags, uid).has_value();
  // Other providers hand their mark out. Their VPCs name no cluster, and controllers may write
  // rules in their groups.
  const bool handedOut = session.provider != kProvider;
  const auto ours =
      ownVpc && !handedOut ? std::set{aws::valueOf(vpcTags, kClusterNameTag)} : target.clusters;
  const auto mayChange = [&](const Xml& group) {
    if (const auto tags = aws::ec2Tags(group); handedOut && session.markIn(tags, uid)) {
      return !tags.contains(aws::kKeepTag);
    }
    const auto suspect = suspectGroup(group);
    const auto named = suspect ? suspect->clusters : OriginTags(aws::ec2Tags(group)).clusters;
    if (named.empty()) return ownVpc && (suspect || group.text("groupName") == "default");
    return !ours.empty() && std::ranges::includes(named, ours);
  };

  aws::Holders strangers;
  for (const auto& group :
       BIVY_TRY(aws::describeIn(session, aws::kSecurityGroup, aws::kVpc, {target.vpc}))) {
    const auto& id = group.text("groupId");
    if (id == target.id || !refersTo(group, target.id)) continue;
    if (mayChange(group)) {
      BIVY_TRY(revokeRulesNaming(session, group, target.id));
    } else {
      strangers.push_back({aws::kSecurityGroup.kind, id});
    }
  }
  return strangers;
}

class SecurityGroup final : public Debris {
  KindInfo info() const override { return {aws::kSecurityGroup.kind}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(aws::describeOne(session, aws::kSecurityGroup, request.id));
    const auto suspect = suspectGroup(group);
    if (!suspect) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    return deleteSecurityGroup(session, request.id,
                               BIVY_TRY(revokeReferences(session, *suspect, request.uid)));
  }
};

}  // namespace

bool refersTo(const Xml& group, const std::string& target) {
  return std::ranges::any_of(kDirections, [&](const Direction& direction) {
    return !rulesNaming(group.items(direction.rulesElement), target).empty();
  });
}

Result<> revokeRulesNaming(Session& session, const Xml& group, const std::string& target) {
  for (const auto& [rulesElement, revokeAction] : kDirections) {
    auto params = rulesNaming(group.items(rulesElement), target);
    if (params.empty()) continue;
    params.emplace("GroupId", group.text("groupId"));
    BIVY_TRY(aws::removalOf(session.client.query(aws::kEc2, revokeAction, std::move(params))));
  }
  return {};
}

Result<Removal> deleteSecurityGroup(Session& session, const std::string& id, aws::Holders holders) {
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

Result<Suspects> findInterfaces(Session& session, const Owners& /*owners*/) {
  return suspectsAmong(
      BIVY_TRY(aws::describe(session, aws::kNetworkInterface, "status", {"available"})),
      suspectInterface);
}

Result<Suspects> findSecurityGroups(Session& session, const Owners& /*owners*/) {
  return suspectsAmong(BIVY_TRY(aws::describeAll(session, aws::kSecurityGroup)), suspectGroup);
}

aws::Kinds networkDebrisKinds() { return aws::makeKinds<Interface, SecurityGroup>(); }

}  // namespace bivy::eks
