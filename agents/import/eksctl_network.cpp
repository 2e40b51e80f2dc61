#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>

namespace bivy::import::eksctl {
namespace {

void translateNat(const Field& gateway, const Target& network) {
  const StringMap modes{{"Single", "single"}, {"HighlyAvailable", "perZone"}, {"Disable", "none"}};
  if (const auto mode = modes.find(gateway.text()); mode != modes.end()) {
    network["nat"].set(Json(mode->second), gateway);
  } else if (gateway) {
    gateway.reject("expected one of " + join(keysOf(modes)));
  }
}

void translateSubnets(const Field& subnets, const Target& ids) {
  for (const auto& subnet : subnets.members()) {
    if (!subnet["id"]) {
      subnet.unsupported("bivy needs the id of a subnet that exists");
      continue;
    }
    ids.append(subnet["id"]).copy(subnet["id"]);
    // Beside an id, these fields only describe the subnet.
    subnet["cidr"].take();
    subnet["az"].take();
  }
}

}  // namespace

bool hasExistingNetwork(const Field& vpc) {
  const auto hasId = [](const Field& subnet) { return static_cast<bool>(subnet["id"]); };
  return vpc["id"] || !isBlank(vpc["controlPlaneSubnetIDs"].peek()) ||
         std::ranges::any_of(vpc["subnets"]["public"].members(), hasId) ||
         std::ranges::any_of(vpc["subnets"]["private"].members(), hasId);
}

void writeNetworkDefaults(const std::string& region, const Field& zones, const Target& network) {
  network["cidr"].set(kDefaultCidr, zones);
  // In these regions eksctl takes two zones, since EKS cannot use every zone that they have.
  const bool twoZones = contains({"", "us-east-1", "us-west-1", "ca-central-1"}, region);
  if (isBlank(zones.peek())) network["zones"].set(twoZones ? 2 : 3, zones);
  network["availabilityZones"].copy(zones);
}

void translateNetwork(const Field& cluster, const Target& config) {
  const auto vpc = cluster["vpc"];
  const auto network = config["network"];
  const auto gateway = vpc["nat"]["gateway"];
  if (hasExistingNetwork(vpc)) {
    vpc["cidr"].take();
    if (!gateway.text().empty()) gateway.warn("has no effect in a VPC that exists, as in eksctl");
    network["availabilityZones"].copy(cluster["availabilityZones"]);
  } else {
    writeNetworkDefaults(cluster["metadata"]["region"].text(), cluster["availabilityZones"],
                         network);
    network["cidr"].copy(vpc["cidr"]);
    translateNat(gateway, network);
  }
  network["vpcId"].copy(vpc["id"]);
  translateSubnets(vpc["subnets"]["public"], network["publicSubnetIds"]);
  translateSubnets(vpc["subnets"]["private"], network["privateSubnetIds"]);
  network["controlPlaneSubnetIds"].copy(vpc["controlPlaneSubnetIDs"]);
  network["securityGroupIds"].copy(vpc["controlPlaneSecurityGroupIDs"]);
  if (const auto field = vpc["controlPlaneOnPrivateSubnets"]; field.flag() == true) {
    network["controlPlaneSubnets"].set("private", field);
  }
  if (const auto group = vpc["securityGroup"]) {
    network["securityGroupIds"].append(group).copy(group);
  }
  vpc["autoAllocateIPv6"].acceptOnly(false, "bivy's networks are IPv4");
  vpc["hostnameType"].acceptOnly("ip-name", "hosts are named after their addresses");
  vpc["manageSharedNodeSecurityGroupRules"].acceptOnly(true, "nodes share the cluster's group");
  vpc.unsupportedIfSet({"controlPlaneEgressMode", "extraCIDRs", "extraIPv6CIDRs", "ipv6Cidr",
                        "ipv6Pool", "sharedNodeSecurityGroup"});

  const auto endpoints = vpc["clusterEndpoints"];
  config["endpoint"]["public"].copyFlag(endpoints["publicAccess"]);
  config["endpoint"]["private"].set(endpoints["privateAccess"].flag() == true,
                                    endpoints["privateAccess"]);
  config["endpoint"]["publicCidrs"].copy(vpc["publicAccessCIDRs"]);

  const auto kubernetes = cluster["kubernetesNetworkConfig"];
  network["serviceCidr"].copy(kubernetes["serviceIPv4CIDR"]);
  if (const auto family = kubernetes["ipFamily"];
      family && boost::to_lower_copy(family.text()) != "ipv4") {
    family.unsupported("bivy's networks are IPv4");
  }
  kubernetes.unsupportedIfSet({"serviceIPv6CIDR"});

  const auto privateCluster = cluster["privateCluster"];
  privateCluster["enabled"].acceptOnly(false, "bivy makes no VPC endpoints");
  privateCluster["skipEndpointCreation"].flag();
  privateCluster.unsupportedIfSet({"additionalEndpointServices"});
}

}  // namespace bivy::import::eksctl
