#include "plugins/eks/plan.hpp"

#include "plugins/aws/iam.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/cidr.hpp"
#include "plugins/eks/kinds.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using Keys = std::vector<std::string>;

Keys concat(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Its parts are in an order in which they could be made.
class PlanBuilder {
 public:
  /// Adds a part that cannot outlive `goesWith`, and waits for those and `alsoNeeds`.
  template <class Spec = sdk::NoSpec>
  std::string add(std::string key, const char* kind, const Spec& spec = {},
                  const Keys& goesWith = {}, const Keys& alsoNeeds = {}) {
    plan.parts.push_back({key, kind, sdk::toObject(spec), concat(goesWith, alsoNeeds), goesWith});
    return key;
  }

  Plan plan;
};

/// Where a cluster or its nodes go, and what must be there first.
struct Placement {
  Subnets subnets;
  Keys needs;
};

struct Network {
  Placement cluster;
  Placement nodes;
};

/// A route table for `subnets` whose default route is to `gateway`. Returns its links.
Keys addRouting(PlanBuilder& builder, const std::string& name, const std::string& vpc,
                const Keys& subnets, const std::string& gateway,
                const std::optional<std::string>& attachment) {
  const auto table =
      builder.add(name + "-routes", aws::kRouteTable.kind, aws::InVpcSpec{vpc}, {vpc});
  Keys links{builder.add(name + "-default-route", aws::kDefaultRoute,
                         aws::DefaultRouteSpec{table, gateway, !attachment}, {table},
                         attachment ? Keys{gateway, *attachment} : Keys{gateway})};
  for (const auto& subnet : subnets) {
    links.push_back(builder.add(subnet + "-association", aws::kRouteAssociation,
                                aws::RouteAssociationSpec{table, subnet}, {table, subnet}));
  }
  return links;
}

/// One subnet in each zone. Its range depends on nothing else, so that zones can be added later.
Keys addSubnets(PlanBuilder& builder, const std::string& vpc, const Cidr& range, int zones,
                bool isPublic) {
  const aws::Tags tags{
      {isPublic ? "kubernetes.io/role/elb" : "kubernetes.io/role/internal-elb", "1"}};
  Keys subnets;
  for (int zone = 0; zone < zones; ++zone) {
    const auto cidr = range.sixteenth(isPublic ? zone : zone + 8).text();
    subnets.push_back(builder.add(fmt::format("{}-{}", isPublic ? "public" : "private", zone + 1),
                                  aws::kSubnet.kind, aws::SubnetSpec{vpc, cidr, zone, tags},
                                  {vpc}));
  }
  return subnets;
}

JsonArray idsOf(const Keys& parts) {
  JsonArray ids;
  for (const auto& part : parts) ids.push_back(partOutput(part, "id"));
  return ids;
}

Result<Network> addVpc(PlanBuilder& builder, const NetworkConfig& config,
                       const std::string& clusterName) {
  const auto range = Cidr::parse(config.cidr.value_or("10.0.0.0/16"));
  if (!range || range->prefix < 16 || range->prefix > 24) {
    return invalidField("network.cidr",
                        "expected the first address of a /16 to /24 range, such as 10.0.0.0/16");
  }
  const int zones = config.zones.value_or(2);
  const auto natMode = config.nat.value_or(NatMode::Single);

  const auto vpc = builder.add("vpc", aws::kVpc.kind,
                               aws::VpcSpec{range->text(), {{kClusterNameTag, clusterName}}});
  const auto dns = builder.add("vpc-dns", aws::kDnsHostnames, aws::InVpcSpec{vpc}, {vpc});
  const auto gateway = builder.add("gateway", aws::kInternetGateway.kind);
  const auto attachment = builder.add("gateway-attachment", aws::kGatewayAttachment,
                                      aws::GatewayAttachmentSpec{gateway, vpc}, {gateway, vpc});
  const auto publics = addSubnets(builder, vpc, *range, zones, true);
  const auto privates = addSubnets(builder, vpc, *range, zones, false);

  auto wayOut = addRouting(builder, "public", vpc, publics, gateway, attachment);
  for (const auto& subnet : publics) {
    wayOut.push_back(
        builder.add(subnet + "-ips", aws::kPublicIps, aws::PublicIpsSpec{subnet}, {subnet}));
  }

  const bool perZone = natMode == NatMode::PerZone;
  const int natCount = perZone ? zones : (natMode == NatMode::Single ? 1 : 0);
  for (int zone = 0; zone < natCount; ++zone) {
    const auto name = fmt::format("nat-{}", zone + 1);
    const auto address = builder.add(name + "-address", aws::kAddress.kind);
    const auto nat =
        builder.add(name, aws::kNatGateway.kind, aws::NatGatewaySpec{publics[zone], address},
                    {publics[zone]}, {address, attachment});
    const auto served = perZone ? Keys{privates[zone]} : privates;
    wayOut = concat(std::move(wayOut), addRouting(builder, name, vpc, served, nat, std::nullopt));
  }

  auto& outputs = builder.plan.outputs;
  outputs["vpcId"] = partOutput(vpc, "id");
  outputs["publicSubnetIds"] = idsOf(publics);
  outputs["privateSubnetIds"] = idsOf(privates);

  const auto all = concat(publics, privates);
  const auto& forNodes = natMode == NatMode::None ? publics : privates;
  return Network{.cluster = {{all}, concat(all, {dns})},
                 .nodes = {{forNodes}, concat(forNodes, wayOut)}};
}

Result<Network> borrowSubnets(PlanBuilder& builder, const NetworkConfig& config) {
  if (config.cidr || config.zones || config.nat) {
    return invalidField("network.subnetIds", "stands instead of cidr, zones and nat: remove those");
  }
  for (int index = 0; const auto& id : config.subnetIds) {
    if (std::ranges::find(config.subnetIds, id) - config.subnetIds.begin() != index) {
      return invalidField(fmt::format("network.subnetIds[{}]", index), id + " is listed twice");
    }
    ++index;
  }
  for (const char* output : {"vpcId", "publicSubnetIds", "privateSubnetIds"}) {
    builder.plan.outputs[output] = partOutput(kCluster, output);
  }
  const Placement placement{{.borrowed = config.subnetIds}};
  return Network{placement, placement};
}

/// Returns the role, followed by its attachments.
Keys addRole(PlanBuilder& builder, const std::string& name, const char* principal,
             const StringMap& policies) {
  const auto role = builder.add(name + "-role", aws::kRole, aws::RoleSpec{principal});
  Keys parts{role};
  for (const auto& [key, policy] : policies) {
    parts.push_back(
        builder.add(key, aws::kPolicyAttachment, aws::PolicyAttachmentSpec{role, policy}, {role}));
  }
  return parts;
}

Result<Scaling> scalingOf(const NodeGroupConfig& group, const std::string& field) {
  if (group.min && group.max && *group.min > *group.max) {
    return invalidField(field + ".min", fmt::format("is more than max ({})", *group.max));
  }
  const int least = group.min.value_or(0);
  const int desired = group.desired.value_or(std::max(least, std::min(2, group.max.value_or(2))));
  const Scaling scaling{group.min.value_or(desired), desired,
                        group.max.value_or(std::max(desired, 1))};
  if (desired < scaling.minSize || desired > scaling.maxSize) {
    return invalidField(field + ".desired", "must lie between min and max");
  }
  return scaling;
}

/// Graviton families have a `g` after their generation: m7g, c6gn, im4gn.
bool isGraviton(const std::string& instanceType) {
  const auto family = instanceType.substr(0, instanceType.find_first_of(".-"));
  const auto suffix = family.find_first_not_of("0123456789", family.find_first_of("0123456789"));
  return family == "a1" || (suffix != std::string::npos && family[suffix] == 'g');
}

Result<std::optional<std::string>> amiTypeOf(const NodeGroupConfig& group,
                                             const std::string& field) {
  if (std::ranges::none_of(group.instanceTypes, isGraviton)) return std::nullopt;
  if (std::ranges::all_of(group.instanceTypes, isGraviton)) return "AL2023_ARM_64_STANDARD";
  return invalidField(field + ".instanceTypes",
                      "mixes x86 and Graviton, which need different images");
}

Result<> addNodeGroups(PlanBuilder& builder, const std::vector<NodeGroupConfig>& groups,
                       const Placement& placement, const Keys& role) {
  for (int index = 0; const auto& group : groups) {
    const auto field = fmt::format("nodeGroups[{}]", index++);
    if (&*std::ranges::find(groups, group.name, &NodeGroupConfig::name) != &group) {
      return invalidField(field + ".name", "another group is also called " + group.name);
    }
    const auto amiType = BIVY_TRY(amiTypeOf(group, field));
    const auto scaling = BIVY_TRY(scalingOf(group, field));
    builder.add("nodes-" + group.name, kNodeGroup,
                NodeGroupSpec{group.name, kCluster, role.front(), placement.subnets,
                              group.instanceTypes, amiType, scaling},
                {kCluster}, concat(role, placement.needs));
  }
  return {};
}

std::string defaultClusterName(std::string name, const std::string& uid) {
  constexpr std::size_t kLongestClusterName = 100;
  const auto suffix = '-' + shortUid(uid);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return name.substr(0, kLongestClusterName - suffix.size()) + suffix;
}

}  // namespace

Result<Plan> makePlan(const Config& config, const std::string& name, const std::string& uid) {
  const auto clusterName = config.clusterName.value_or(defaultClusterName(name, uid));
  PlanBuilder builder;
  const auto network =
      BIVY_TRY(config.network.subnetIds.empty() ? addVpc(builder, config.network, clusterName)
                                                : borrowSubnets(builder, config.network));

  const auto clusterRole = addRole(builder, "cluster", "eks.amazonaws.com",
                                   {{"cluster-policy", "AmazonEKSClusterPolicy"}});
  const auto nodeRole = addRole(builder, "node", "ec2.amazonaws.com",
                                {{"node-worker-policy", "AmazonEKSWorkerNodePolicy"},
                                 {"node-cni-policy", "AmazonEKS_CNI_Policy"},
                                 {"node-registry-policy", "AmazonEC2ContainerRegistryReadOnly"}});
  const auto profile = builder.add("node-profile", aws::kInstanceProfile);
  builder.add("node-profile-role", aws::kProfileMembership,
              aws::ProfileMembershipSpec{profile, nodeRole.front()}, {profile, nodeRole.front()});

  builder.add(
      kCluster, kCluster,
      ClusterSpec{clusterName, config.version, clusterRole.front(), network.cluster.subnets}, {},
      concat(clusterRole, network.cluster.needs));
  BIVY_TRY(addNodeGroups(builder, config.nodeGroups, network.nodes, nodeRole));

  auto& plan = builder.plan;
  for (auto& part : plan.parts) {
    part.userNamed =
        (part.kind == kCluster || part.kind == kNodeGroup) && isUserNamed(clusterName, uid);
  }
  plan.outputs["clusterName"] = clusterName;
  plan.outputs["nodeRoleArn"] = partOutput(nodeRole.front(), "arn");
  plan.outputs["iamInstanceProfileArn"] = partOutput(profile, "arn");
  for (const char* output : {"region", "version", "endpoint", "certificate", "clusterDnsIp",
                             "securityGroups", "clusterSg", "kubeconfig"}) {
    plan.outputs[output] = partOutput(kCluster, output);
  }
  return std::move(plan);
}

}  // namespace bivy::eks
