#include "plugins/aws/network.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/cidr.hpp"

#include <numeric>
#include <set>

namespace bivy::eks {
namespace {

/// A route table for `subnets` whose default route is to `gateway`. Returns its links.
Keys addRouting(PlanBuilder& builder, const std::string& name, const std::string& vpc,
                const Keys& subnets, const std::string& gateway,
                const std::optional<std::string>& attachment) {
  const auto table = builder.add(name + "-routes", aws::kRouteTable.kind,
                                 aws::RouteTableSpec{vpc, builder.tags()}, {vpc});
  Keys links{builder.add(name + "-default-route", aws::kDefaultRoute,
                         aws::DefaultRouteSpec{table, gateway, !attachment}, {table},
                         attachment ? Keys{gateway, *attachment} : Keys{gateway})};
  for (const auto& subnet : subnets) {
    links.push_back(builder.add(subnet + "-association", aws::kRouteAssociation,
                                aws::RouteAssociationSpec{table, subnet}, {table, subnet}));
  }
  return links;
}

std::string numbered(const char* name, int zone) { return fmt::format("{}-{}", name, zone + 1); }

int zoneCount(const Config& config) {
  const auto& network = config.network;
  std::set<std::string> named(network.availabilityZones.begin(), network.availabilityZones.end());
  if (named.empty()) {
    for (const auto& group : config.nodeGroups) {
      named.insert(group.availabilityZones.begin(), group.availabilityZones.end());
    }
  }
  return network.zones.value_or(std::clamp(static_cast<int>(named.size()), 2, kMostZones));
}

/// Indices, in order, into `network.availabilityZones` or else into the region's usable zones. The
/// keys of a network's parts hold these, so it keeps the zones that it was first given.
std::vector<int> chooseZones(const PlanBuilder& builder) {
  std::vector<int> all(kMostZones);
  std::iota(all.begin(), all.end(), 0);
  std::vector<int> candidates;
  if (builder.config.network.availabilityZones.empty()) {
    std::ranges::copy_if(all, std::back_inserter(candidates),
                         [&](int zone) { return builder.request.knows(numbered("public", zone)); });
  }
  // Another count would replace the cluster, so a change of node groups alone must not bring one.
  const bool keepsCount = !candidates.empty() && !builder.config.network.zones;
  const auto count = keepsCount ? std::ssize(candidates) : zoneCount(builder.config);
  std::set<int> chosen;
  for (const int zone : concat(concat(candidates, builder.preferredZones), all)) {
    if (std::ssize(chosen) < count) chosen.insert(zone);
  }
  return {chosen.begin(), chosen.end()};
}

std::vector<int> zonesWithNat(const PlanBuilder& builder, const std::vector<int>& zones) {
  const auto mode = builder.config.network.nat.value_or(NatMode::Single);
  if (mode != NatMode::Single) return mode == NatMode::PerZone ? zones : std::vector<int>{};
  const auto known = std::ranges::find_if(
      zones, [&](int zone) { return builder.request.knows(numbered("nat", zone)); });
  return {known == zones.end() ? zones.front() : *known};
}

/// One subnet in each zone. Its range depends on nothing else, so that zones can be added later.
Keys addSubnets(PlanBuilder& builder, const std::string& vpc, const Cidr& range,
                const std::vector<int>& zones, bool isPublic) {
  const auto& zoneNames = builder.config.network.availabilityZones;
  const auto tags = builder.tags(
      {{isPublic ? "kubernetes.io/role/elb" : "kubernetes.io/role/internal-elb", "1"}});
  Keys subnets;
  for (const int zone : zones) {
    aws::SubnetSpec spec{vpc, range.sixteenth(isPublic ? zone : zone + kMostZones).text(), zone,
                         tags};
    if (!zoneNames.empty()) spec.zoneName = zoneNames[zone];
    subnets.push_back(builder.add(numbered(isPublic ? "public" : "private", zone),
                                  aws::kSubnet.kind, spec, {vpc}));
  }
  return subnets;
}

JsonArray idsOf(const Keys& parts) {
  JsonArray ids;
  for (const auto& part : parts) ids.push_back(partOutput(part, "id"));
  return ids;
}

Result<Network> addVpc(PlanBuilder& builder, const NetworkConfig& config) {
  if (!config.securityGroupIds.empty()) {
    return invalidField("network.securityGroupIds",
                        "needs a VPC that exists: give its subnets too");
  }
  BIVY_TRY(requireAlone("network", {"availabilityZones", !config.availabilityZones.empty()},
                        {{"zones", config.zones.has_value()}}));
  BIVY_TRY(requireDistinct(config.availabilityZones, "network.availabilityZones"));
  const auto range = Cidr::parse(config.cidr.value_or("10.0.0.0/16"));
  if (!range || range->prefix < 16 || range->prefix > 24) {
    return invalidField("network.cidr",
                        "expected the first address of a /16 to /24 range, such as 10.0.0.0/16");
  }
  if (range->isSpecial()) {
    return invalidField("network.cidr",
                        "a VPC cannot have this range; use one such as 10.0.0.0/16");
  }
  if (const auto services = Cidr::parse(config.serviceCidr.value_or(""));
      services && services->overlaps(*range)) {
    return invalidField("network.serviceCidr",
                        fmt::format("overlaps the VPC's {}; choose another range", range->text()));
  }
  const auto zones = chooseZones(builder);

  const auto vpc = builder.add(
      "vpc", aws::kVpc.kind,
      aws::VpcSpec{range->text(), builder.tags({{kClusterNameTag, builder.clusterName}})});
  const auto dns = builder.add("vpc-dns", aws::kDnsHostnames, aws::DnsHostnamesSpec{vpc}, {vpc});
  const auto gateway =
      builder.add("gateway", aws::kInternetGateway.kind, aws::TagsSpec{builder.tags()});
  const auto attachment = builder.add("gateway-attachment", aws::kGatewayAttachment,
                                      aws::GatewayAttachmentSpec{gateway, vpc}, {gateway, vpc});
  const auto publics = addSubnets(builder, vpc, *range, zones, true);
  const auto privates = addSubnets(builder, vpc, *range, zones, false);

  auto wayOut = addRouting(builder, "public", vpc, publics, gateway, attachment);
  for (const auto& subnet : publics) {
    wayOut.push_back(
        builder.add(subnet + "-ips", aws::kPublicIps, aws::PublicIpsSpec{subnet}, {subnet}));
  }

  const auto natZones = zonesWithNat(builder, zones);
  for (const int zone : natZones) {
    const auto name = numbered("nat", zone);
    const auto home = numbered("public", zone);
    const auto address =
        builder.add(name + "-address", aws::kAddress.kind, aws::TagsSpec{builder.tags()});
    const auto nat =
        builder.add(name, aws::kNatGateway.kind, aws::NatGatewaySpec{home, address, builder.tags()},
                    {home}, {address, attachment});
    const auto served = config.nat == NatMode::PerZone ? Keys{numbered("private", zone)} : privates;
    wayOut = concat(std::move(wayOut), addRouting(builder, name, vpc, served, nat, std::nullopt));
  }

  auto& outputs = builder.plan.outputs;
  outputs["vpcId"] = partOutput(vpc, "id");
  outputs["publicSubnetIds"] = idsOf(publics);
  outputs["privateSubnetIds"] = idsOf(privates);

  const auto forCluster =
      config.controlPlaneSubnets == SubnetChoice::Private ? privates : concat(publics, privates);
  Network network{.vpc = vpc,
                  .cluster = {{forCluster}, concat(forCluster, {dns})},
                  .publics = Placement{{publics}, concat(publics, wayOut)}};
  if (!natZones.empty()) network.privates = Placement{{privates}, concat(privates, wayOut)};
  network.nodes = network.privates.value_or(*network.publics);
  return network;
}

Result<> checkBorrowed(const NetworkConfig& config) {
  for (const auto& [name, ids] : {std::pair{"subnetIds", config.subnetIds},
                                  {"publicSubnetIds", config.publicSubnetIds},
                                  {"privateSubnetIds", config.privateSubnetIds},
                                  {"controlPlaneSubnetIds", config.controlPlaneSubnetIds}}) {
    BIVY_TRY(requireDistinct(ids, fmt::format("network.{}", name)));
  }
  for (const auto& id : config.privateSubnetIds) {
    if (std::ranges::count(config.publicSubnetIds, id) == 0) continue;
    return invalidField("network.privateSubnetIds", id + " is listed as public too");
  }
  BIVY_TRY(requireAlone("network", {"subnetIds", !config.subnetIds.empty()},
                        {{"publicSubnetIds", !config.publicSubnetIds.empty()},
                         {"privateSubnetIds", !config.privateSubnetIds.empty()}}));
  return requireAlone("network", {"controlPlaneSubnetIds", !config.controlPlaneSubnetIds.empty()},
                      {{"controlPlaneSubnets", config.controlPlaneSubnets.has_value()}});
}

Result<Network> borrowSubnets(PlanBuilder& builder, const NetworkConfig& config) {
  BIVY_TRY(checkBorrowed(config));
  const auto in = [&](const Names& ids, std::optional<bool> isPublic = {}) {
    return Placement{{.borrowed = ids, .vpcId = config.vpcId, .isPublic = isPublic}};
  };
  const auto sorted = concat(config.publicSubnetIds, config.privateSubnetIds);
  auto all = concat(config.subnetIds, sorted);
  if (all.empty() && !config.vpcId) all = config.controlPlaneSubnetIds;

  Network network{.borrowed = in(all).subnets, .cluster = in(all), .nodes = in(all)};
  auto& outputs = builder.plan.outputs;
  for (const char* output : {"vpcId", "publicSubnetIds", "privateSubnetIds"}) {
    outputs[output] = partOutput(kCluster, output);
  }
  if (sorted.empty()) {
    network.publics = in(all, true);
    network.privates = in(all, false);
  } else {
    if (!config.publicSubnetIds.empty())
      network.publics = network.nodes = in(config.publicSubnetIds);
    if (!config.privateSubnetIds.empty()) {
      network.privates = network.nodes = in(config.privateSubnetIds);
    }
    outputs["publicSubnetIds"] = toJson(config.publicSubnetIds);
    outputs["privateSubnetIds"] = toJson(config.privateSubnetIds);
  }

  if (!config.controlPlaneSubnetIds.empty()) {
    network.cluster = in(config.controlPlaneSubnetIds);
  } else if (config.controlPlaneSubnets == SubnetChoice::Private) {
    network.cluster = network.privates.value_or(in({}));
  }
  if (!sorted.empty() && network.cluster.subnets.borrowed.size() < 2) {
    return invalidField("network", "the control plane needs subnets in two zones: list more");
  }
  return network;
}

}  // namespace

Result<> requireCidrs(const Names& cidrs, const std::string& field) {
  for (int index = 0; const auto& cidr : cidrs) {
    if (!Cidr::parse(cidr)) {
      return invalidField(fmt::format("{}[{}]", field, index),
                          "expected the first address of a range, such as 192.0.2.0/24");
    }
    ++index;
  }
  return requireDistinct(cidrs, field);
}

Result<Network> addNetwork(PlanBuilder& builder) {
  const auto& config = builder.config.network;
  bool borrows = false;
  for (const auto& existing : {Given{"subnetIds", !config.subnetIds.empty()},
                               {"vpcId", config.vpcId.has_value()},
                               {"publicSubnetIds", !config.publicSubnetIds.empty()},
                               {"privateSubnetIds", !config.privateSubnetIds.empty()},
                               {"controlPlaneSubnetIds", !config.controlPlaneSubnetIds.empty()}}) {
    borrows |= existing.isGiven;
    BIVY_TRY(requireAlone("network", existing,
                          {{"cidr", config.cidr.has_value()},
                           {"zones", config.zones.has_value()},
                           {"availabilityZones", !config.availabilityZones.empty()},
                           {"nat", config.nat.has_value()}}));
  }
  return borrows ? borrowSubnets(builder, config) : addVpc(builder, config);
}

}  // namespace bivy::eks
