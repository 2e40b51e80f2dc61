#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/cidr.hpp"

#include <numeric>
#include <set>

namespace bivy::eks {
namespace {

constexpr const char* kVpcKey = "vpc";
constexpr const char* kGatewayKey = "gateway";
constexpr const char* kAttachmentKey = "gateway-attachment";
constexpr const char* kEgressKey = "egress-gateway";
constexpr const char* kIsolatedName = "private";

bool hasIpv6(const NetworkConfig& config) {
  return config.ipv6Addresses || config.ipFamily == IpFamily::Ipv6;
}

/// A route table for `subnets` whose default route is to `gateway`, unless that is empty. Returns
/// its links.
Keys addRouting(PlanBuilder& builder, const std::string& name, const Keys& subnets,
                const std::string& gateway) {
  const auto table = builder.add(name + "-routes", aws::kRouteTable.kind,
                                 aws::RouteTableSpec{kVpcKey, builder.tags()}, {kVpcKey});
  const bool isPublic = gateway == kGatewayKey;
  const auto addRoute = [&](const std::string& key, const std::string& to,
                            std::optional<bool> ipv6) {
    return builder.add(key, aws::kDefaultRoute, aws::DefaultRouteSpec{table, to, !isPublic, ipv6},
                       {table}, isPublic ? Keys{to, kAttachmentKey} : Keys{to});
  };
  Keys links;
  if (!gateway.empty()) links.push_back(addRoute(name + "-default-route", gateway, {}));
  if (!gateway.empty() && hasIpv6(builder.config.network)) {
    links.push_back(addRoute(name + "-ipv6-route", isPublic ? gateway : kEgressKey, true));
  }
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
    std::ranges::copy_if(all, std::back_inserter(candidates), [&](int zone) {
      return builder.request.knows(numbered("public", zone)) ||
             builder.request.knows(numbered("private", zone));
    });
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

/// One side of a VPC: a subnet in each zone, then one in each Local Zone, and their settings.
struct Side {
  Keys subnets;
  StringMap local;
  Keys settings;
};

/// A subnet's range depends only on its zone, so that zones can be added later. eksctl instead
/// deals out eighths, or sixteenths, in order.
Side addSubnets(PlanBuilder& builder, const Cidr& range, const std::vector<int>& zones,
                bool isPublic) {
  const auto& config = builder.config.network;
  const std::string name = isPublic ? "public" : "private";
  const int count = static_cast<int>(zones.size() + config.localZones.size());
  Side side;
  const auto add = [&](const std::string& key, int position, aws::SubnetSpec spec) {
    const bool inOrder = builder.config.preset.has_value();
    const int index =
        inOrder ? position + (isPublic ? 0 : count) : spec.zone + (isPublic ? 0 : kMostZones);
    spec.cidr = range.slice(inOrder && count <= 4 ? 3 : 4, index).text();
    if (hasIpv6(config)) spec.ipv6Index = index;
    builder.add(key, aws::kSubnet.kind, spec, {kVpcKey});
    const auto set = [&](const char* suffix, aws::SubnetSetting setting) {
      side.settings.push_back(builder.add(key + suffix, aws::kSubnetSetting,
                                          aws::SubnetSettingSpec{key, setting}, {key}));
    };
    if (config.ipFamily == IpFamily::Ipv6) set("-ipv6", aws::SubnetSetting::Ipv6Addresses);
    if (config.resourceHostnames) set("-hostnames", aws::SubnetSetting::ResourceHostnames);
    return key;
  };

  const auto tags = builder.tags(
      {{isPublic ? "kubernetes.io/role/elb" : "kubernetes.io/role/internal-elb", "1"}});
  int position = 0;
  for (const int zone : zones) {
    aws::SubnetSpec spec{.vpc = kVpcKey, .zone = zone, .tags = tags};
    if (!config.availabilityZones.empty()) spec.zoneName = config.availabilityZones[zone];
    side.subnets.push_back(add(numbered(name.c_str(), zone), position++, spec));
  }
  // Local Zones take the places that the zones of the region leave free.
  int place = kMostZones;
  for (const auto& zone : config.localZones) {
    do --place;
    while (std::ranges::count(zones, place) > 0);
    side.local[zone] =
        add(fmt::format("{}{}-{}", kLocalPrefix, name, zone), position++,
            {.vpc = kVpcKey, .zone = place, .tags = builder.tags(), .zoneName = zone});
  }
  return side;
}

/// Adds the internet gateway and what leads to it. Returns the parts that a node needs of that.
Keys addWayOut(PlanBuilder& builder, const Side& publics, const Side& privates,
               const std::vector<int>& natZones) {
  const auto& config = builder.config.network;
  builder.add(kGatewayKey, aws::kInternetGateway.kind, aws::TagsSpec{builder.tags()});
  builder.add(kAttachmentKey, aws::kGatewayAttachment,
              aws::GatewayAttachmentSpec{kGatewayKey, kVpcKey}, {kGatewayKey, kVpcKey});
  if (hasIpv6(config) && !natZones.empty()) {
    builder.add(kEgressKey, aws::kEgressOnlyGateway.kind,
                EgressOnlyGatewaySpec{kVpcKey, builder.tags()}, {kVpcKey});
  }
  auto open = publics.subnets;
  for (const auto& [zone, subnet] : publics.local) open.push_back(subnet);
  auto wayOut = addRouting(builder, "public", open, kGatewayKey);
  for (const auto& subnet : open) {
    wayOut.push_back(
        builder.add(subnet + "-ips", aws::kPublicIps, aws::PublicIpsSpec{subnet}, {subnet}));
  }

  for (const int zone : natZones) {
    const auto name = numbered("nat", zone);
    const auto home = numbered("public", zone);
    const auto address =
        builder.add(name + "-address", aws::kAddress.kind, aws::TagsSpec{builder.tags()});
    const auto nat =
        builder.add(name, aws::kNatGateway.kind, aws::NatGatewaySpec{home, address, builder.tags()},
                    {home}, {address, kAttachmentKey});
    auto served =
        config.nat == NatMode::PerZone ? Keys{numbered("private", zone)} : privates.subnets;
    for (const auto& [local, subnet] : privates.local) {
      if (zone == natZones.front()) served.push_back(subnet);
    }
    wayOut = concat(std::move(wayOut), addRouting(builder, name, served, nat));
  }
  return wayOut;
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
  BIVY_TRY(requireDistinct(config.localZones, "network.localZones"));
  BIVY_TRY(requireAlone("network", {"isolated", config.isolated},
                        {{"nat", config.nat.value_or(NatMode::None) != NatMode::None},
                         {"localZones", !config.localZones.empty()}}));
  BIVY_TRY(requireAlone("network", {"localZones", !config.localZones.empty()},
                        {{"IPv6", hasIpv6(config)}}));
  const auto zones = chooseZones(builder);

  aws::VpcSpec vpc{range->text(), builder.tags({{kClusterNameTag, builder.clusterName}})};
  if (hasIpv6(config)) vpc.ipv6 = true;
  builder.add(kVpcKey, aws::kVpc.kind, vpc);
  const auto dns =
      builder.add("vpc-dns", aws::kDnsHostnames, aws::DnsHostnamesSpec{kVpcKey}, {kVpcKey});
  const auto publics = config.isolated ? Side{} : addSubnets(builder, *range, zones, true);
  const auto privates = addSubnets(builder, *range, zones, false);
  const auto natZones = zonesWithNat(builder, zones);
  const auto settings = concat(publics.settings, privates.settings);
  const auto links =
      concat(config.isolated ? addRouting(builder, kIsolatedName, privates.subnets, "")
                             : addWayOut(builder, publics, privates, natZones),
             settings);

  auto& outputs = builder.plan.outputs;
  outputs["vpcId"] = partOutput(kVpcKey, "id");
  outputs["publicSubnetIds"] = idsOf(publics.subnets);
  outputs["privateSubnetIds"] = idsOf(privates.subnets);

  auto forCluster = config.controlPlaneSubnets == SubnetChoice::Private
                        ? privates.subnets
                        : concat(publics.subnets, privates.subnets);
  // Auto Mode starts its nodes in the cluster's subnets, so each needs a way out.
  if (builder.config.autoMode && !config.controlPlaneSubnets) {
    forCluster = config.isolated || !natZones.empty() ? privates.subnets : publics.subnets;
  }
  Network network{.vpc = kVpcKey,
                  .cluster = {{forCluster}, concat(forCluster, {dns})},
                  .localPublics = publics.local,
                  .localPrivates = privates.local};
  if (config.ipFamily == IpFamily::Ipv6)
    network.cluster.needs = concat(network.cluster.needs, settings);
  if (!config.isolated) {
    network.publics = network.nodes = {{publics.subnets}, concat(publics.subnets, links)};
  }
  if (config.isolated || !natZones.empty()) {
    network.privates = network.nodes = {{privates.subnets}, concat(privates.subnets, links)};
  }
  return network;
}

Result<> checkBorrowed(const NetworkConfig& config) {
  for (const auto& [name, ids] : {std::pair{"subnetIds", config.subnetIds},
                                  {"publicSubnetIds", config.publicSubnetIds},
                                  {"privateSubnetIds", config.privateSubnetIds},
                                  {"controlPlaneSubnetIds", config.controlPlaneSubnetIds}}) {
    BIVY_TRY(requireDistinct(ids, fmt::format("network.{}", name)));
    if (!config.vpcId && std::ranges::any_of(ids, api::isRange)) {
      return invalidField(fmt::format("network.{}", name), "a range needs vpcId");
    }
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
    if (std::ranges::none_of(sorted, api::isRange)) {
      outputs["publicSubnetIds"] = toJson(config.publicSubnetIds);
      outputs["privateSubnetIds"] = toJson(config.privateSubnetIds);
    }
  }

  if (!config.controlPlaneSubnetIds.empty()) {
    network.cluster = in(config.controlPlaneSubnetIds);
  } else if (config.controlPlaneSubnets == SubnetChoice::Private) {
    network.cluster = network.privates.value_or(in({}));
  } else if (builder.config.autoMode && !config.controlPlaneSubnets &&
             config.privateSubnetIds.size() > 1) {
    network.cluster = in(config.privateSubnetIds);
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

void addEndpoints(PlanBuilder& builder, Network& network) {
  const auto& config = builder.config;
  if (!config.network.isolated) return;
  std::set<std::string> services{"ec2", "ecr.api", "ecr.dkr", "s3", "sts"};
  services.insert(config.network.endpoints.begin(), config.network.endpoints.end());
  if (!config.logs.types.empty()) services.insert("logs");
  if (!config.podIdentities.empty()) services.insert("eks-auth");
  for (const auto& service : services) {
    EndpointSpec spec{.vpc = kVpcKey, .service = service, .tags = builder.tags()};
    if (service == "s3") {
      spec.tables = {fmt::format("{}-routes", kIsolatedName)};
    } else {
      spec.subnets = network.nodes.subnets.parts;
    }
    const auto key = builder.add("endpoint." + service, aws::kVpcEndpoint.kind, spec, {kVpcKey},
                                 concat(concat(spec.subnets, spec.tables), {kCluster}));
    // Nodes join without the optional ones, so dropping one of those must not replace the nodes.
    if (std::ranges::count(config.network.endpoints, service) == 0)
      network.nodes.needs.push_back(key);
  }
  network.privates = network.nodes;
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
                           {"nat", config.nat.has_value()},
                           {"isolated", config.isolated},
                           {"ipv6Addresses", config.ipv6Addresses},
                           {"resourceHostnames", config.resourceHostnames},
                           {"localZones", !config.localZones.empty()}}));
  }
  if (!config.endpoints.empty() && !config.isolated)
    return invalidField("network.endpoints", "needs isolated: true");
  return borrows ? borrowSubnets(builder, config) : addVpc(builder, config);
}

}  // namespace bivy::eks
