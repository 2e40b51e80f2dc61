#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>

namespace bivy::import::eksctl {
namespace {

void translateMetadata(const Field& metadata, const Target& config) {
  const auto region = metadata["region"];
  if (!region.text().empty() && !rejectUnfilled(region)) {
    config["region"].set(Json(region.text()), region);
  }
  const auto version = metadata["version"];
  if (version.text() == "latest") {
    version.unsupported("name the version, or leave it to EKS");
  } else if (!contains({"", "default", "auto"}, version.text()) && !rejectUnfilled(version)) {
    config["version"].set(Json(version.text()), version);
  }
  config["clusterName"].set(Json(metadata["name"].text()), metadata["name"]);
  config["tags"].copy(metadata["tags"]);
  metadata["forceUpdateVersion"].acceptOnly(false, "bivy never upgrades a cluster");
  metadata.unsupportedIfSet({"rollbackConfig"});
}

void translateLogs(const Field& logging, const Target& logs) {
  const auto types = logging["enableTypes"];
  const auto isWildcard = [](const Field& type) { return contains({"*", "all"}, type.text()); };
  if (std::ranges::any_of(types.items(), isWildcard)) {
    logs["types"].set(JsonArray{"api", "audit", "authenticator", "controllerManager", "scheduler"},
                      types);
    types.take();
  } else if (types.isList()) {
    logs["types"].copy(types);
  }
  if (const auto days = logging["logRetentionInDays"]; days.integer().value_or(0) != 0) {
    logs["retentionDays"].copy(days);
  }
}

void copyInLowerCase(const Field& from, const Target& to) {
  if (from) to.set(Json(boost::to_lower_copy(from.text())), from);
}

void translateAccessEntry(const Field& entry, const Target& out) {
  out["principalArn"].copy(entry["principalARN"]);
  out["type"].copy(entry["type"]);
  out["username"].copy(entry["kubernetesUsername"]);
  out["groups"].copy(entry["kubernetesGroups"]);
  for (const auto& policy : entry["accessPolicies"].items()) {
    const auto item = out["policies"].append(policy);
    const auto scope = policy["accessScope"];
    item["policy"].copy(policy["policyARN"]);
    item["namespaces"].copy(scope["namespaces"]);
    // To bivy no namespaces means all of them, which must never come about by mistake.
    if (scope["type"].text() != (isBlank(scope["namespaces"].peek()) ? "cluster" : "namespace")) {
      scope["type"].reject("expected cluster with no namespaces, or namespace with some");
    }
  }
}

void translateAccess(const Field& access, const Target& out) {
  out["mode"].copy(access["authenticationMode"]);
  out["creatorAdmin"].copyFlag(access["bootstrapClusterCreatorAdminPermissions"]);
  for (const auto& entry : access["accessEntries"].items()) {
    translateAccessEntry(entry, out["entries"].append(entry));
  }
}

void translatePodIdentities(const Field& associations, const Target& config) {
  for (const auto& each : associations.items()) {
    const auto out = config["podIdentities"].append(each);
    out["namespace"].copy(each["namespace"]);
    out["serviceAccount"].copy(each["serviceAccountName"]);
    translateRole({each["roleARN"], each["permissionPolicyARNs"], each["permissionPolicy"],
                   each["permissionsBoundaryARN"], each["wellKnownPolicies"]},
                  Principal::ServiceAccount, out["role"]);
    out["targetRoleArn"].copy(each["targetRoleARN"]);
    out["disableSessionTags"].copyFlag(each["disableSessionTags"]);
    out["tags"].copy(each["tags"]);
    each["createServiceAccount"].acceptOnly(false, "bivy makes no Kubernetes objects");
    each.unsupportedIfSet("roleName", "bivy names the roles that it makes");
    each.unsupportedIfSet({"permissionPolicyName", "policy"});
  }
}

void translateIam(const Field& iam, const Target& config) {
  const auto role = config["clusterRole"];
  role["arn"].copy(iam["serviceRoleARN"]);
  role["permissionsBoundary"].copy(iam["serviceRolePermissionsBoundary"]);
  const auto controller = iam["vpcResourceControllerPolicy"];
  if (controller.flag() != false && !iam["serviceRoleARN"]) {
    role["policies"].set(JsonArray{kClusterPolicy}, controller);
  }
  config["nodeRole"]["policies"].set(JsonArray{kNodePolicy}, iam);
  config["fargateRole"]["arn"].copy(iam["fargatePodExecutionRoleARN"]);
  config["fargateRole"]["permissionsBoundary"].copy(
      iam["fargatePodExecutionRolePermissionsBoundary"]);
  config["oidcProvider"].copyFlag(iam["withOIDC"]);
  translatePodIdentities(iam["podIdentityAssociations"], config);
  iam.unsupportedIfSet("serviceAccounts",
                       "bivy makes no Kubernetes objects, but has podIdentityAssociations");
}

void translateAddon(const Field& addon, bool withOidc, const Target& config) {
  const auto out = config["addons"].append(addon);
  copyInLowerCase(addon["name"], out["name"]);
  const auto version = addon["version"];
  if (!version || version.text() == "latest" || version.text().find('-') != std::string::npos) {
    out["version"].copy(version);
  } else {
    version.unsupported("give the whole version, such as v1.19.2-eksbuild.1, or latest");
  }
  out["configuration"].copy(addon["configurationValues"]);
  copyInLowerCase(addon["resolveConflicts"], out["resolveConflicts"]);
  out["tags"].copy(addon["tags"]);

  const auto associations = addon["podIdentityAssociations"];
  translatePodIdentities(associations, config);
  const bool hasRole = translateRole(
      {addon["serviceAccountRoleARN"], addon["attachPolicyARNs"], addon["attachPolicy"],
       addon["permissionsBoundary"], addon["wellKnownPolicies"]},
      Principal::ServiceAccount, out["role"]);
  const StringMap recommended{{"aws-ebs-csi-driver", kEbsPolicy},
                              {"aws-efs-csi-driver", kEfsPolicy}};
  const auto policy = recommended.find(boost::to_lower_copy(addon["name"].text()));
  if (withOidc && !hasRole && isBlank(associations.peek()) && policy != recommended.end()) {
    out["role"]["policies"].append(addon).set(Json(policy->second), addon);
  }
  addon["useDefaultPodIdentityAssociations"].acceptOnly(false, "list podIdentityAssociations");
  addon.unsupportedIfSet({"namespaceConfig", "owners", "publishers", "types"});
}

void translateFargateProfile(const Field& profile, const Target& out) {
  out["name"].copy(profile["name"]);
  for (const auto& selector : profile["selectors"].items()) {
    const auto item = out["selectors"].append(selector);
    item["namespace"].copy(selector["namespace"]);
    item["labels"].copy(selector["labels"]);
  }
  out["tags"].copy(profile["tags"]);
  profile.unsupportedIfSet("podExecutionRoleARN",
                           "set iam.fargatePodExecutionRoleARN for all profiles");
  profile.unsupportedIfSet({"subnets"});
}

void translateKarpenter(const Field& cluster, Document& manifest) {
  const auto karpenter = cluster["karpenter"];
  const auto clusterResource = resourceName(cluster["metadata"]["name"].text());
  const auto root =
      beginManifest(manifest, resourceName(clusterResource + "-karpenter"), karpenter, "karpenter");
  if (cluster.context().options.namesOnly) return;

  const auto config = root["spec"]["config"];
  for (const char* output : {"region", "clusterName"}) {
    config[output].setUnescaped(Json(fmt::format("${{{}.{}}}", clusterResource, output)),
                                karpenter);
  }
  config["tags"].copy(cluster["metadata"]["tags"]);
  // eksctl installs the controller, and leaves pools to the user.
  config["pool"].set(false, karpenter);
  const auto controller = config["controller"];
  const auto version = karpenter["version"];
  auto number = version.text();
  if (number.starts_with('v')) number.erase(0, 1);
  if (number.starts_with("0.")) {
    version.unsupported("bivy installs Karpenter 1.0.0 or later");
  } else if (!number.empty() && !rejectUnfilled(version)) {
    controller["version"].set(Json(number), version);
  }
  const auto withOidc = cluster["iam"]["withOIDC"];
  if (withOidc.flag() == true) controller["identity"].set("irsa", withOidc);
  const auto queue = karpenter["withSpotInterruptionQueue"];
  controller["interruptionQueue"].set(queue.flag().value_or(false), queue);
  // This flag only says whether eksctl or the chart makes the account.
  karpenter["createServiceAccount"].flag();
  karpenter.unsupportedIfSet("defaultInstanceProfile", "name the profile in your EC2NodeClass");
}

}  // namespace

void translateCluster(const Field& cluster, const Target& config) {
  cluster["apiVersion"].acceptOnly(kApiVersion, "bivy reads eksctl.io/v1alpha5");
  cluster["kind"].take();
  translateMetadata(cluster["metadata"], config);
  translateNetwork(cluster, config);
  translateLogs(cluster["cloudWatch"]["clusterLogging"], config["logs"]);
  config["secretsKeyArn"].copy(cluster["secretsEncryption"]["keyARN"]);
  copyInLowerCase(cluster["upgradePolicy"]["supportType"], config["upgradePolicy"]);
  config["zonalShift"].copyFlag(cluster["zonalShiftConfig"]["enabled"]);
  config["controlPlaneTier"].copy(cluster["controlPlaneScalingConfig"]["tier"]);
  translateIam(cluster["iam"], config);
  translateAccess(cluster["accessConfig"], config["access"]);

  const bool withOidc = cluster["iam"]["withOIDC"].flag() == true;
  for (const auto& addon : cluster["addons"].items()) translateAddon(addon, withOidc, config);
  const auto addonsConfig = cluster["addonsConfig"];
  addonsConfig["autoApplyPodIdentityAssociations"].acceptOnly(false,
                                                              "list podIdentityAssociations");
  addonsConfig["disableDefaultAddons"].acceptOnly(false, "EKS installs its networking add-ons");

  for (const auto& profile : cluster["fargateProfiles"].items()) {
    translateFargateProfile(profile, config["fargateProfiles"].append(profile));
  }
  if (!cluster["nodeGroups"].items().empty()) {
    cluster["nodeGroups"].warn("unmanaged node groups become managed ones");
  }
  for (const auto& groups : {cluster["nodeGroups"], cluster["managedNodeGroups"]}) {
    for (const auto& group : groups.items()) {
      translateNodeGroup(group, cluster, config["nodeGroups"].append(group));
    }
  }

  cluster["autoModeConfig"]["enabled"].acceptOnly(false, "bivy has no Auto Mode");
  cluster["autoModeConfig"].unsupportedIfSet(
      {"nodePools", "nodeRoleARN", "permissionsBoundaryARN"});
  cluster.unsupportedIfSet("iamIdentityMappings",
                           "bivy leaves aws-auth alone, but has accessEntries");
  cluster.unsupportedIfSet({"capabilities", "gitops", "identityProviders", "kubeAPIServerConfig",
                            "kubeControllerManagerConfig", "kubeSchedulerConfig", "localZones",
                            "outpost", "remoteNetworkConfig"});
}

std::vector<Document> translate(const Field& cluster) {
  if (cluster["kind"].text() != "ClusterConfig") {
    cluster["kind"].reject("expected ClusterConfig");
    return {};
  }
  std::vector<Document> manifests(1);
  const auto root = beginManifest(manifests.front(), cluster["metadata"], "eks");
  if (!root) return {};
  const auto config = (*root)["spec"]["config"];
  if (!cluster.context().options.namesOnly) {
    translateCluster(cluster, config);
  } else if (const auto region = cluster["metadata"]["region"]; region.peek().is_string()) {
    config["region"].set(region.peek(), region);
  }
  if (const auto karpenter = cluster["karpenter"]; isBlank(karpenter.peek())) {
    karpenter.take();
  } else {
    translateKarpenter(cluster, manifests.emplace_back());
  }
  return manifests;
}

}  // namespace bivy::import::eksctl
