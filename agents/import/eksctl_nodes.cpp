#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>

#include <fstream>

namespace bivy::import::eksctl {
namespace {

constexpr int kDefaultNodeCount = 2;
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
    const auto id = match == named.end() ? subnet : subnetName(*match, vpc);
    if (id.text().starts_with("subnet-") || (match != named.end() && id)) {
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

std::vector<std::string> imageFamilies() {
  std::vector<std::string> families{kAl2023, kAl2, kBottlerocket};
  for (const char* release : {"2204", "2404", "2604"}) {
    for (const char* edition : {"", "Pro"})
      families.push_back(fmt::format("Ubuntu{}{}", edition, release));
  }
  for (const int year : {2019, 2022, 2025}) {
    for (const char* edition : {"Core", "Full"})
      families.push_back(fmt::format("WindowsServer{}{}Container", year, edition));
  }
  return families;
}

/// Returns the AMI family.
std::string translateImage(const Field& group, const Target& out) {
  const auto written = group["amiFamily"];
  std::string family = kAl2023;
  const auto families = imageFamilies();
  const auto match = std::ranges::find_if(
      families, [&](const auto& each) { return boost::iequals(written.text(), each); });
  if (match != families.end()) {
    out["amiFamily"].set(Json(family = *match), written);
  } else if (written) {
    written.reject("not supported; use one of " + join(families));
  }
  if (!contains({"auto", "auto-ssm"}, group["ami"].text())) out["ami"].copy(group["ami"]);
  out["releaseVersion"].copy(group["releaseVersion"]);
  out["launchTemplate"]["id"].copy(group["launchTemplate"]["id"]);
  out["launchTemplate"]["version"].copy(group["launchTemplate"]["version"]);
  return family;
}

void translateRepair(const Field& repair, const Target& out) {
  out["enabled"].copyFlag(repair["enabled"]);
  for (const auto* key : {"maxUnhealthyNodeThresholdCount", "maxUnhealthyNodeThresholdPercentage",
                          "maxParallelNodesRepairedCount", "maxParallelNodesRepairedPercentage"}) {
    out[key].copy(repair[key]);
  }
  // eksctl's own example has these words for two of EKS's actions.
  static const StringMap kActions{{"Terminate", "Replace"}, {"Restart", "Reboot"}};
  for (const auto& each : repair["nodeRepairConfigOverrides"].items()) {
    const auto item = out["nodeRepairConfigOverrides"].append(each);
    for (const auto* key : {"nodeMonitoringCondition", "nodeUnhealthyReason",
                            "minRepairWaitTimeMins", "repairAction"}) {
      item[key].copy(each[key]);
    }
    if (const auto action = each["repairAction"]; kActions.contains(action.text())) {
      item["repairAction"].set(Json(kActions.at(action.text())), action);
    }
  }
}

}  // namespace

void translateNodeGroup(const Field& group, GroupType type, const Field& cluster,
                        const Target& out) {
  const auto clusterName = cluster["metadata"]["name"].text();
  rejectTemplate(group["name"]);
  out["name"].copy(group["name"]);
  translateInstances(group, type, out);
  translateSize(group, out);
  translatePlacement(group, cluster["vpc"], out);
  translateLabelsAndTags(group, clusterName, out);
  translateTaints(group["taints"], out["taints"]);
  const bool sshAllowed = translateSsh(group, cluster["vpc"], out["ssh"]);
  const auto family = translateImage(group, out);
  translateBoot(group, {clusterName, family, sshAllowed, type}, out);

  const auto iam = group["iam"];
  translateRole({iam["instanceRoleARN"], iam["attachPolicyARNs"], iam["attachPolicy"],
                 iam["instanceRolePermissionsBoundary"], iam["withAddonPolicies"]},
                Principal::Node, out["role"]);
  iam.unsupportedIfSet("instanceProfileARN", "give instanceRoleARN");
  out["role"]["name"].copy(iam["instanceRoleName"]);

  const auto forPods = group["disablePodIMDS"];
  if (forPods.flag() == true) out["disablePodImds"].set(true, forPods);
  if (const auto field = group["disableIMDSv1"]; field.flag() == false && forPods.flag() != true) {
    out["allowImdsV1"].set(true, field);
  }
  for (const auto* key : {"maxUnavailable", "maxUnavailablePercentage"}) {
    out["updateConfig"][key].copy(group["updateConfig"][key]);
  }
  translateRepair(group["nodeRepairConfig"], out["nodeRepair"]);

  group["containerRuntime"].acceptOnly("containerd", "EKS's images run containerd");
  group.unsupportedIfSet({"outpostARN"});
}

}  // namespace bivy::import::eksctl
