#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/check.hpp"
#include "plugins/eks/cidr.hpp"

namespace bivy::eks {
namespace {

using aws::objection;
using aws::Xml;

Result<std::vector<Xml>> describeBorrowed(const CheckContext& context, const Subnets& subnets) {
  return api::describeSubnets(context.session(), subnets, {});
}

Result<> requireUsable(const CheckContext& context, const std::string& zone) {
  const auto usable = BIVY_TRY(aws::usableZones(context.session()));
  if (std::ranges::count(usable, zone) > 0) return {};
  return objection("{} is not a zone of {} that EKS can use; those are {}", zone, context.region(),
                   fmt::join(usable, ", "));
}

Result<> requireInVpc(const std::vector<Xml>& subnets, const std::string& vpcId) {
  for (const auto& subnet : subnets) {
    if (vpcId.empty() || subnet.text("vpcId") == vpcId) continue;
    return objection("{} is in {}, and the cluster is in {}", subnet.text("subnetId"),
                     subnet.text("vpcId"), vpcId);
  }
  return {};
}

/// Whether the subnet's route table, or else its VPC's main one, leads to an internet gateway.
Result<bool> routesToInternet(const CheckContext& context, const Xml& subnet) {
  const auto tables = BIVY_TRY(
      aws::describeIn(context.session(), aws::kRouteTable, aws::kVpc, {subnet.text("vpcId")}));
  const auto tableWith = [&](const char* element, const std::string& value) {
    return std::ranges::find_if(tables, [&](const Xml& table) {
      return std::ranges::any_of(table.items("associationSet"),
                                 [&](const Xml& link) { return link.text(element) == value; });
    });
  };
  auto table = tableWith("subnetId", subnet.text("subnetId"));
  if (table == tables.end()) table = tableWith("main", "true");
  return table != tables.end() &&
         std::ranges::any_of(table->items("routeSet"), [](const Xml& route) {
           return route.text("destinationCidrBlock") == "0.0.0.0/0" &&
                  route.text("gatewayId").starts_with("igw-");
         });
}

Result<> checkClusterSubnets(const CheckContext& context, const ClusterSpec& spec,
                             std::string& vpcId) {
  constexpr int kLeastFreeAddresses = 6;
  BIVY_TRY(describeBorrowed(context, *spec.network));
  const auto subnets = BIVY_TRY(describeBorrowed(context, spec.subnets));
  if (!subnets.empty()) vpcId = subnets.front().text("vpcId");
  BIVY_TRY(requireInVpc(subnets, vpcId));
  aws::NameSet zones;
  for (const auto& subnet : subnets) {
    zones.insert(subnet.text("availabilityZone"));
    const int free = aws::numberAt(subnet, "availableIpAddressCount");
    if (free >= kLeastFreeAddresses) continue;
    context.checks.warn("network", fmt::format("{} has {} free addresses, and EKS asks for {}",
                                               subnet.text("subnetId"), free, kLeastFreeAddresses));
  }
  if (zones.size() < 2) {
    return objection("the control plane needs subnets in two zones, and these are all in {}",
                     fmt::join(zones, ""));
  }
  for (const auto& zone : zones) BIVY_TRY(requireUsable(context, zone));
  return {};
}

Result<> checkServiceRange(const CheckContext& context, const std::string& vpcId,
                           const Cidr& services) {
  const auto vpc = BIVY_TRY(aws::describeOne(context.session(), aws::kVpc, vpcId));
  for (const auto& block : vpc.items("cidrBlockAssociationSet")) {
    const auto range = Cidr::parse(block.text("cidrBlock"));
    if (range && range->overlaps(services) && block.text("cidrBlockState/state") == "associated") {
      return objection("overlaps {} of {}; choose another range", range->text(), vpcId);
    }
  }
  return {};
}

Result<> warnOfMissingDns(const CheckContext& context, const std::string& vpcId) {
  for (const std::string attribute : {"enableDnsHostnames", "enableDnsSupport"}) {
    const auto reply = BIVY_TRY(context.session().client.query(
        aws::kEc2, "DescribeVpcAttribute", {{"VpcId", vpcId}, {"Attribute", attribute}}));
    if (reply.text(attribute + "/value") != "false") continue;
    context.checks.warn("network", fmt::format("{} has {} off, and EKS needs it for nodes to join",
                                               vpcId, attribute));
  }
  return {};
}

Result<> checkFargateSubnets(const CheckContext& context, const Subnets& chosen,
                             const std::string& vpcId) {
  const auto subnets = BIVY_TRY(describeBorrowed(context, chosen));
  BIVY_TRY(requireInVpc(subnets, vpcId));
  for (const auto& subnet : subnets) {
    if (!BIVY_TRY(routesToInternet(context, subnet))) continue;
    return objection(
        "Fargate refuses {}, which routes to an internet gateway; list only private "
        "subnets in network.privateSubnetIds",
        subnet.text("subnetId"));
  }
  return {};
}

Result<std::string> zoneOfPart(const CheckContext& context, const std::string& key) {
  const auto spec = context.specOf<aws::SubnetSpec>(key);
  if (spec.zoneName) return *spec.zoneName;
  const auto usable = BIVY_TRY(aws::usableZones(context.session()));
  if (spec.zone < std::ssize(usable)) return usable[spec.zone];
  return objection("{} has only {} zones that EKS can use; ask for fewer", context.region(),
                   usable.size());
}

/// EC2 shows a Local Zone only to an account that has opted in.
Result<> requireLocalZones(const CheckContext& context) {
  for (const auto& name : context.config.network.localZones) {
    const auto zones = BIVY_TRY(context.session().client.queryAll(
        aws::kEc2, "DescribeAvailabilityZones", {}, "availabilityZoneInfo"));
    if (std::ranges::any_of(zones, [&](const Xml& zone) { return zone.text("zoneName") == name; }))
      continue;
    return objection("this account has no zone {} in {}; opt in to its group first", name,
                     context.region());
  }
  return {};
}

void checkOwnZones(const CheckContext& context) {
  context.checks.run(kCluster, "network.localZones", [&] { return requireLocalZones(context); });
  const bool areNamed = !context.config.network.availabilityZones.empty();
  for (const auto& part : context.plan.parts) {
    if (part.kind != aws::kSubnet.kind || part.key.starts_with(kLocalPrefix)) continue;
    context.checks.run(kCluster, areNamed ? "network.availabilityZones" : "network.zones",
                       [&]() -> Result<> {
                         return requireUsable(context, BIVY_TRY(zoneOfPart(context, part.key)));
                       });
  }
}

}  // namespace

std::string checkNetwork(const CheckContext& context) {
  auto& checks = context.checks;
  const auto& config = context.config;
  const auto cluster = context.specOf<ClusterSpec>(kCluster);
  if (!cluster.network) {
    checkOwnZones(context);
    return "";
  }
  std::string vpcId;
  checks.run(kCluster, "network", [&] { return checkClusterSubnets(context, cluster, vpcId); });
  if (vpcId.empty()) return vpcId;
  checks.run(kCluster, "network.securityGroupIds", [&] {
    return aws::requireSecurityGroups(context.session(), config.network.securityGroupIds, vpcId);
  });
  if (const auto services = Cidr::parse(config.network.serviceCidr.value_or(""))) {
    checks.run(kCluster, "network.serviceCidr",
               [&] { return checkServiceRange(context, vpcId, *services); });
  }
  if (!config.nodeGroups.empty()) {
    checks.run(kCluster, "network", [&] { return warnOfMissingDns(context, vpcId); });
  }
  for (const auto& profile : config.fargateProfiles) {
    const auto key = fargateKey(profile);
    checks.run(key, "fargateProfiles", [&] {
      return checkFargateSubnets(context, *context.specOf<MemberSpec>(key).subnets, vpcId);
    });
  }
  return vpcId;
}

Result<aws::NameSet> zonesOf(const CheckContext& context, const Subnets& subnets) {
  aws::NameSet zones;
  if (subnets.parts.empty()) {
    for (const auto& subnet : BIVY_TRY(describeBorrowed(context, subnets))) {
      zones.insert(subnet.text("availabilityZone"));
    }
    return zones;
  }
  for (const auto& part : subnets.parts) zones.insert(BIVY_TRY(zoneOfPart(context, part)));
  for (const auto& zone : subnets.zones) {
    if (zones.contains(zone)) continue;
    BIVY_TRY(requireUsable(context, zone));
    return objection("the network has no subnet in {}; list its zones in network.availabilityZones",
                     zone);
  }
  return subnets.zones.empty() ? zones : aws::NameSet(subnets.zones.begin(), subnets.zones.end());
}

Result<> checkNodeSubnets(const CheckContext& context, const Subnets& subnets,
                          const std::string& vpcId, bool needsAddress) {
  if (!subnets.parts.empty()) return aws::withoutValue(zonesOf(context, subnets));
  const auto borrowed = BIVY_TRY(describeBorrowed(context, subnets));
  BIVY_TRY(requireInVpc(borrowed, vpcId));
  for (const auto& subnet : borrowed) {
    if (!needsAddress || api::isPublic(subnet)) continue;
    if (!BIVY_TRY(routesToInternet(context, subnet))) continue;
    return objection(
        "{} routes to an internet gateway but gives instances no public address, so "
        "its nodes could not join; turn on MapPublicIpOnLaunch, or use other subnets",
        subnet.text("subnetId"));
  }
  return {};
}

void checkQuotas(const CheckContext& context) {
  auto& checks = context.checks;
  const std::map<std::string, aws::Quota> quotas{
      {aws::kVpc.kind, aws::vpcQuota()},
      {aws::kAddress.kind, aws::addressQuota()},
      {aws::kInternetGateway.kind, aws::internetGatewayQuota()},
      {kCluster, aws::clusterQuota()}};
  std::map<std::string, int> newParts;
  for (const auto& part : context.plan.parts) {
    if (checks.request.knows(part.key)) continue;
    ++newParts[part.kind];
    if (part.kind != aws::kNatGateway.kind) continue;
    const auto zone = zoneOfPart(context, context.specOf<aws::NatGatewaySpec>(part.key).subnet);
    if (zone) aws::requireRoom(checks, {aws::natGatewayQuota(*zone), 1}, "network");
  }
  for (const auto& [kind, quota] : quotas) {
    if (!newParts.contains(kind)) continue;
    aws::requireRoom(checks, {quota, newParts[kind]}, kind == kCluster ? "" : "network");
  }
}

}  // namespace bivy::eks
