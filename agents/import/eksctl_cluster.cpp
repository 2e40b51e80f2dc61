#include "agents/import/eksctl.hpp"
#include "core/host/installation.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string.hpp>

#include <unistd.h>

namespace bivy::import::eksctl {
namespace {

void translateMetadata(const Field& metadata, const Target& config) {
  const auto region = metadata["region"];
  if (!region.text().empty() && !rejectTemplate(region)) {
    config["region"].set(Json(region.text()), region);
  }
  const auto version = metadata["version"];
  if (version.text() == "latest") {
    version.unsupported("name the version, or leave it to EKS");
  } else if (!contains({"", "default", "auto"}, version.text()) && !rejectTemplate(version)) {
    config["version"].set(Json(version.text()), version);
  }
  config["clusterName"].set(Json(metadata["name"].text()), metadata["name"]);
  config["tags"].copy(metadata["tags"]);
  metadata.ignorableIfSet("forceUpdateVersion", "bivy forces no upgrade past EKS's checks");
  metadata.ignorableIfSet("rollbackConfig", "bivy rolls no upgrade back");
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

void translateAutoMode(const Field& mode, const Target& out) {
  const auto pools = mode["nodePools"];
  const auto arn = mode["nodeRoleARN"];
  const auto boundary = mode["permissionsBoundaryARN"];
  if (mode["enabled"].flag() != true) {
    for (const auto& unused : {pools, arn, boundary}) {
      if (!isBlank(unused.take())) unused.reject("needs enabled: true");
    }
    return;
  }
  out.set(JsonObject{}, mode);
  // An empty list turns the built-in pools off.
  if (pools) out["nodePools"].set(pools.take(), pools);
  out["nodeRole"]["arn"].copy(arn);
  out["nodeRole"]["permissionsBoundary"].copy(boundary);
}

bool isInstalled(const char* program) {
  std::vector<std::string> folders;
  boost::split(folders, variable("PATH"), boost::is_any_of(":"));
  return std::ranges::any_of(folders, [&](const std::string& folder) {
    return ::access(fmt::format("{}/{}", folder, program).c_str(), X_OK) == 0;
  });
}

/// The hook looks for the program itself, since a server may be the one to run it.
void translateGitOps(const Field& flux, const Target& hooks) {
  const auto provider = flux["gitProvider"];
  const auto flags = flux["flags"];
  if (isBlank(flux.peek())) return;
  if (!provider) provider.reject("missing; this field is required");
  JsonArray command{
      "sh",
      "-c",
      R"(command -v flux >/dev/null && exec flux "$@"; echo "flux is not installed, so gitops is left out")",
      "flux",
      "bootstrap",
      provider.text()};
  for (const auto& flag : flags.members())
    command.emplace_back(fmt::format("--{}={}", flag.key(), flag.text()));
  hooks["postCreate"].append(flux).set({{"name", "flux"}, {"command", command}, {"timeout", "15m"}},
                                       flux);
  if (!isInstalled("flux")) flux.warn("flux is not installed here; without it, this is left out");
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

void copyInLowerCase(const Field& from, const Target& to) {
  if (from) to.set(Json(boost::to_lower_copy(from.text())), from);
}

void translateCluster(const Field& cluster, const Target& config) {
  cluster["apiVersion"].acceptOnly(kApiVersion, "bivy reads eksctl.io/v1alpha5");
  cluster["kind"].take();
  translateMetadata(cluster["metadata"], config);
  config["preset"].set("eksctl", cluster["apiVersion"]);
  translateNetwork(cluster, config);
  translateLogs(cluster["cloudWatch"]["clusterLogging"], config["logs"]);
  config["secretsKeyArn"].copy(cluster["secretsEncryption"]["keyARN"]);
  copyInLowerCase(cluster["upgradePolicy"]["supportType"], config["upgradePolicy"]);
  config["zonalShift"].copyFlag(cluster["zonalShiftConfig"]["enabled"]);
  config["controlPlaneTier"].copy(cluster["controlPlaneScalingConfig"]["tier"]);
  translateAccess(cluster, config);
  translateAddons(cluster, config);
  translateAutoMode(cluster["autoModeConfig"], config["autoMode"]);

  for (const auto& profile : cluster["fargateProfiles"].items()) {
    translateFargateProfile(profile, config["fargateProfiles"].append(profile));
  }
  for (const auto& [key, type] : {std::pair{"nodeGroups", GroupType::SelfManaged},
                                  {"managedNodeGroups", GroupType::Managed}}) {
    if (cluster.context().options.withoutNodeGroups) {
      cluster[key].take();
      continue;
    }
    for (const auto& group : cluster[key].items()) {
      translateNodeGroup(group, type, cluster, config["nodeGroups"].append(group));
    }
  }
  cluster.unsupportedIfSet("outpost", "bivy makes no cluster on AWS Outposts");
  cluster.unsupportedIfSet(
      {"kubeAPIServerConfig", "kubeControllerManagerConfig", "kubeSchedulerConfig"});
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
    translateGitOps(cluster["gitops"]["flux"], (*root)["spec"]["hooks"]);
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
