#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/predicate.hpp>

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

void translateSubnets(const Field& subnets, const Field& vpc, const Target& ids) {
  for (const auto& subnet : subnets.members()) {
    const auto name = subnetName(subnet, vpc);
    if (!name) {
      subnet.unsupported("bivy needs the id of a subnet that exists, or its cidr beside vpc.id");
      continue;
    }
    ids.append(name).copy(name);
    // The other fields only describe the subnet.
    for (const auto* key : {"id", "cidr", "az"}) subnet[key].take();
  }
}

void translatePrivateCluster(const Field& cluster, const Target& config) {
  const auto settings = cluster["privateCluster"];
  const auto services = settings["additionalEndpointServices"];
  const auto skips = settings["skipEndpointCreation"];
  const auto enabled = settings["enabled"];
  const bool makesEndpoints = skips.flag() != true;
  if (enabled.flag() != true) {
    if (!isBlank(services.take()))
      services.warn("has no effect in a cluster that is not private, as in eksctl");
    return;
  }
  config["endpoint"].set({{"public", false}, {"private", true}}, enabled);
  if (hasExistingNetwork(cluster["vpc"])) {
    if (makesEndpoints)
      enabled.reject("bivy adds no endpoints to a VPC that exists; set skipEndpointCreation: true");
    services.take();
  } else {
    if (!makesEndpoints) skips.reject("needs a VPC that exists, which has the endpoints");
    config["network"]["isolated"].set(true, enabled);
    config["network"]["endpoints"].copy(services);
  }
}

void translateRemoteNetworks(const Field& remote, const Target& out) {
  for (const auto& [key, ours] :
       {std::pair{"remoteNodeNetworks", "nodeCidrs"}, {"remotePodNetworks", "podCidrs"}}) {
    for (const auto& network : remote[key].items()) {
      for (const auto& cidr : network["cidrs"].items()) out[ours].append(cidr).copy(cidr);
    }
  }
  const auto iam = remote["iam"];
  out["role"]["arn"].copy(iam["roleARN"]);
  if (const auto provider = iam["provider"];
      !boost::iequals(provider.text(), "ssm") && provider && !iam["roleARN"]) {
    provider.unsupported("bivy makes a role only for SSM; give roleARN");
  }
  iam.unsupportedIfSet({"caBundleCert"});
  remote.unsupportedIfSet("vpcGatewayID", "add the routes to your networks yourself");
}

}  // namespace

Field subnetName(const Field& subnet, const Field& vpc) {
  return subnet["id"] || !vpc["id"] ? subnet["id"] : subnet["cidr"];
}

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
  translateSubnets(vpc["subnets"]["public"], vpc, network["publicSubnetIds"]);
  translateSubnets(vpc["subnets"]["private"], vpc, network["privateSubnetIds"]);
  network["controlPlaneSubnetIds"].copy(vpc["controlPlaneSubnetIDs"]);
  network["securityGroupIds"].copy(vpc["controlPlaneSecurityGroupIDs"]);
  if (const auto field = vpc["controlPlaneOnPrivateSubnets"]; field.flag() == true) {
    network["controlPlaneSubnets"].set("private", field);
  }
  if (const auto group = vpc["securityGroup"]) {
    network["securityGroupIds"].append(group).copy(group);
  }
  if (const auto ipv6 = vpc["autoAllocateIPv6"]; ipv6.flag() == true)
    network["ipv6Addresses"].set(true, ipv6);
  if (const auto type = vpc["hostnameType"]; type.text() == "resource-name") {
    network["resourceHostnames"].set(true, type);
  } else if (type && type.text() != "ip-name") {
    type.reject("expected ip-name or resource-name");
  }
  network["localZones"].copy(cluster["localZones"]);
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
  if (const auto family = kubernetes["ipFamily"]; !boost::iequals(family.text(), "ipv4")) {
    copyInLowerCase(family, network["ipFamily"]);
  }
  kubernetes.unsupportedIfSet("serviceIPv6CIDR", "EKS chooses that range");
  translatePrivateCluster(cluster, config);
  translateRemoteNetworks(cluster["remoteNetworkConfig"], config["remoteNetworks"]);
}

}  // namespace bivy::import::eksctl
