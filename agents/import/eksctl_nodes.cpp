#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>

#include <fstream>

namespace bivy::import::eksctl {
namespace {

constexpr int kDefaultNodeCount = 2;
constexpr int kDefaultVolumeSize = 80;
constexpr const char* kDefaultKeyPath = "~/.ssh/id_rsa.pub";

void translateSize(const Field& group, const Target& out) {
  const auto desired = group["desiredCapacity"];
  // eksctl starts as few nodes as minSize allows, where bivy would start two.
  const auto fewest = group["minSize"].integer().value_or(kDefaultNodeCount);
  if (!desired && fewest != kDefaultNodeCount) out["desired"].copy(group["minSize"]);
  out["desired"].copy(desired);
  out["min"].copy(group["minSize"]);
  out["max"].copy(group["maxSize"]);
}

void translateInstanceTypes(const Field& group, const Target& out) {
  const auto distribution = group["instancesDistribution"];
  const auto single = group["instanceType"];
  bool given = single && single.text() != "mixed";
  if (given) out["instanceTypes"].append(single).copy(single);
  for (const auto& types : {group["instanceTypes"], distribution["instanceTypes"]}) {
    if (isBlank(types.peek())) continue;
    if (std::exchange(given, true)) types.reject("the instance types are given twice; keep one");
    out["instanceTypes"].copy(types);
  }

  out["spot"].copyFlag(group["spot"]);
  const auto share = distribution["onDemandPercentageAboveBaseCapacity"];
  const auto percent = share.integer().value_or(100);
  constexpr auto kOneKind = "a managed group is all spot or all on-demand";
  if (percent == 0) {
    out["spot"].set(true, share);
    distribution["onDemandBaseCapacity"].acceptOnly(0, kOneKind);
  } else {
    distribution["onDemandBaseCapacity"].integer();
    if (percent != 100) share.unsupported(kOneKind);
  }
  constexpr auto kEksDecides = "EKS decides this for a managed group";
  distribution["spotAllocationStrategy"].acceptOnly("price-capacity-optimized", kEksDecides);
  distribution["capacityRebalance"].acceptOnly(true, kEksDecides);
  distribution.unsupportedIfSet("maxPrice", kEksDecides);
  distribution.unsupportedIfSet("spotInstancePools", kEksDecides);
  group.unsupportedIfSet("instanceSelector", "list instanceTypes");
}

void translateTaints(const Field& taints, const Target& out) {
  if (!taints.isMapping()) {
    for (const auto& taint : taints.items()) {
      const auto item = out.append(taint);
      for (const auto* key : {"key", "value", "effect"}) item[key].copy(taint[key]);
    }
    return;
  }
  // A mapping is the older form, `key: value:Effect`.
  for (const auto& taint : taints.members()) {
    const auto text = taint.text();
    const auto colon = text.rfind(':');
    const auto value = text.substr(0, colon == std::string::npos ? 0 : colon);
    out.append(taint).set(
        {{"key", taint.key()}, {"value", value}, {"effect", text.substr(colon + 1)}}, taint);
  }
}

void translateLabelsAndTags(const Field& group, const std::string& clusterName, const Target& out) {
  // Workloads select nodes by the two labels that eksctl adds.
  if (!group["labels"].members().empty()) out["labels"].copy(group["labels"]);
  const auto groupName = group["name"].text();
  out["labels"]["alpha.eksctl.io/cluster-name"].set(Json(clusterName), group);
  out["labels"]["alpha.eksctl.io/nodegroup-name"].set(Json(groupName), group["name"]);

  if (!group["tags"].members().empty()) out["tags"].copy(group["tags"]);
  const auto prefix = group["instancePrefix"];
  const auto name = group["instanceName"];
  if (!prefix && !name) return;
  const auto stem = name ? name.text() : fmt::format("{}-{}-Node", clusterName, groupName);
  out["tags"]["Name"].set(Json(prefix ? prefix.text() + '-' + stem : stem), name ? name : prefix);
}

void translatePlacement(const Field& group, const Field& vpc, const Target& out) {
  const bool isPrivate = group["privateNetworking"].flag() == true;
  const auto* side = isPrivate ? "private" : "public";
  const auto named = vpc["subnets"][side].members();
  bool placed = false;
  for (const auto& subnet : group["subnets"].items()) {
    const auto match = std::ranges::find(named, subnet.text(), &Field::key);
    const auto id = match == named.end() ? subnet : (*match)["id"];
    if (id.text().starts_with("subnet-")) {
      out["subnetIds"].append(subnet).copy(id);
      placed = true;
    } else if (match == named.end()) {
      subnet.reject(fmt::format("expected a subnet's id, or a name from vpc.subnets.{}", side));
    }
  }
  if (!placed) out["private"].set(isPrivate, group["privateNetworking"]);
  out["availabilityZones"].copy(group["availabilityZones"]);

  const auto groups = group["securityGroups"];
  out["securityGroupIds"].copy(groups["attachIDs"]);
  for (const auto* key : {"withLocal", "withShared"}) {
    groups[key].acceptOnly(true, "nodes share the cluster's group");
  }
}

void translateVolume(const Field& group, const Target& volume) {
  if (isBlank(group["launchTemplate"].peek())) volume["size"].set(kDefaultVolumeSize, group);
  volume["size"].copy(group["volumeSize"]);
  volume["type"].copy(group["volumeType"]);
  const auto type = group["volumeType"].text();
  if (type == "io1" || type == "io2") {
    volume["iops"].set(type == "io1" ? 100 : 3000, group["volumeType"]);
  }
  volume["iops"].copy(group["volumeIOPS"]);
  volume["throughput"].copy(group["volumeThroughput"]);
  volume["encrypted"].copyFlag(group["volumeEncrypted"]);
  volume["kmsKey"].copy(group["volumeKmsKeyID"]);
}

/// Anything but a public key is refused unquoted: the path may lead to the private one.
void readPublicKey(const std::string& written, const Field& from, const Target& out) {
  auto path = written;
  const char* home = std::getenv("HOME");
  if (path.starts_with("~/") && home != nullptr) path.replace(0, 1, home);
  std::ifstream file(path);
  std::array<char, 16384> line{};
  file.getline(line.data(), line.size());
  const auto key = boost::trim_copy(std::string(line.data()));
  const auto isPrintable = [](char c) { return c >= ' ' && c <= '~'; };
  if (!file.is_open()) {
    from.reject(
        fmt::format("cannot read {}; give the path of a public key, or publicKey or "
                    "publicKeyName",
                    written));
  } else if (!key.starts_with("ssh-")) {
    from.reject(written + " is not an OpenSSH RSA or Ed25519 public key");
  } else {
    out.set(Json(std::string(key.begin(), std::ranges::find_if_not(key, isPrintable))), from);
  }
}

/// Returns whether SSH is allowed, which a key implies.
bool translateSsh(const Field& group, const Field& vpc, const Target& out) {
  const auto ssh = group["ssh"];
  const auto path = ssh["publicKeyPath"];
  const auto sources = ssh["sourceSecurityGroupIds"];
  const bool hasKey = ssh["publicKeyName"] || ssh["publicKey"];
  ssh["enableSsm"].acceptOnly(true, "EKS's images always run the agent");
  out["keyName"].copy(ssh["publicKeyName"]);
  if (!ssh["allow"].flag().value_or(hasKey || path)) {
    for (const auto& unused : {path, ssh["publicKey"], sources}) {
      if (!isBlank(unused.take())) unused.warn("has no effect unless SSH is allowed, as in eksctl");
    }
    return false;
  }

  out["publicKey"].copy(ssh["publicKey"]);
  if (path && hasKey) {
    path.reject("give only one of publicKeyPath, publicKey and publicKeyName");
  } else if (!hasKey) {
    readPublicKey(path ? path.text() : kDefaultKeyPath, path ? path : ssh["allow"],
                  out["publicKey"]);
  }
  if (!isBlank(sources.peek())) {
    out["sourceSecurityGroupIds"].copy(sources);
  } else if (group["privateNetworking"].flag() != true) {
    out["sourceCidrs"].append(ssh).set("0.0.0.0/0", ssh);
  } else if (vpc["cidr"] || !hasExistingNetwork(vpc)) {
    out["sourceCidrs"].append(ssh).set(vpc["cidr"] ? vpc["cidr"].peek() : kDefaultCidr, ssh);
  } else {
    ssh.reject("give vpc.cidr or sourceSecurityGroupIds, to say who may reach these private nodes");
  }
  return true;
}

/// Returns the AMI family.
std::string translateImage(const Field& group, const Target& out) {
  const auto written = group["amiFamily"];
  std::string family = kAl2023;
  const std::array families{kAl2023, kAl2, kBottlerocket};
  const auto* match = std::ranges::find_if(
      families, [&](const char* each) { return boost::iequals(written.text(), each); });
  if (match != families.end()) {
    out["amiFamily"].set(Json(family = *match), written);
  } else if (written) {
    written.unsupported("bivy has AmazonLinux2023, AmazonLinux2 and Bottlerocket");
  }
  if (!contains({"auto", "auto-ssm"}, group["ami"].text())) out["ami"].copy(group["ami"]);
  out["releaseVersion"].copy(group["releaseVersion"]);
  out["launchTemplate"]["id"].copy(group["launchTemplate"]["id"]);
  out["launchTemplate"]["version"].copy(group["launchTemplate"]["version"]);
  return family;
}

}  // namespace

void translateNodeGroup(const Field& group, const Field& cluster, const Target& out) {
  const auto clusterName = cluster["metadata"]["name"].text();
  out["name"].copy(group["name"]);
  translateInstanceTypes(group, out);
  translateSize(group, out);
  translatePlacement(group, cluster["vpc"], out);
  translateLabelsAndTags(group, clusterName, out);
  translateTaints(group["taints"], out["taints"]);
  translateVolume(group, out["volume"]);
  const bool sshAllowed = translateSsh(group, cluster["vpc"], out["ssh"]);
  const auto family = translateImage(group, out);
  translateBoot(group, {clusterName, family, sshAllowed}, out);

  const auto iam = group["iam"];
  translateRole({iam["instanceRoleARN"], iam["attachPolicyARNs"], iam["attachPolicy"],
                 iam["instanceRolePermissionsBoundary"], iam["withAddonPolicies"]},
                Principal::Node, out["role"]);
  iam.unsupportedIfSet("instanceProfileARN", "give instanceRoleARN");
  iam.unsupportedIfSet("instanceRoleName", "bivy names the roles that it makes");

  if (const auto field = group["disableIMDSv1"]; field.flag() == false) {
    out["allowImdsV1"].set(true, field);
  }
  for (const auto* key : {"maxUnavailable", "maxUnavailablePercentage"}) {
    out["updateConfig"][key].copy(group["updateConfig"][key]);
  }
  const auto repair = group["nodeRepairConfig"];
  out["nodeRepair"]["enabled"].copyFlag(repair["enabled"]);
  for (const auto* key : {"maxUnhealthyNodeThresholdCount", "maxUnhealthyNodeThresholdPercentage",
                          "maxParallelNodesRepairedCount", "maxParallelNodesRepairedPercentage"}) {
    out["nodeRepair"][key].copy(repair[key]);
  }
  repair.unsupportedIfSet({"nodeRepairConfigOverrides"});

  group["containerRuntime"].acceptOnly("containerd", "EKS's images run containerd");
  for (const auto* key : {"disablePodIMDS", "ebsOptimized", "efaEnabled",
                          "enableDetailedMonitoring", "enclaveEnabled", "propagateASGTags"}) {
    group[key].acceptOnly(false, "");
  }
  group.unsupportedIfSet({"additionalVolumes", "asgMetricsCollection", "asgSuspendProcesses",
                          "capacityReservation", "classicLoadBalancerNames", "clusterDNS",
                          "cpuCredits", "instanceMarketOptions", "kubeletExtraConfig", "localZones",
                          "maxInstanceLifetime", "outpostARN", "placement", "targetGroupARNs",
                          "volumeName"});
}

}  // namespace bivy::import::eksctl
