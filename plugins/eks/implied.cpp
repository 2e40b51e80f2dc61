#include "plugins/eks/implied.hpp"

#include "plugins/aws/offerings.hpp"
#include "plugins/eks/builder.hpp"

#include <bivy/yaml.hpp>

namespace bivy::eks {
namespace {

using aws::Xml;

AddonConfig& addonCalled(Config& config, const std::string& name) {
  const auto listed = std::ranges::find(config.addons, name, &AddonConfig::name);
  if (listed != config.addons.end()) return *listed;
  return config.addons.emplace_back(AddonConfig{.name = name, .wait = false});
}

/// A cluster keeps the preset that it was made with, since another would replace its subnets. One
/// that was made before it had the preset keeps the type of its groups too.
void keepKnownPreset(Config& config, const PlanRequest& request) {
  const auto cluster = request.knownSpec<ClusterSpec>(kCluster);
  if (!cluster || std::exchange(config.preset, cluster->preset) == cluster->preset ||
      cluster->preset)
    return;
  for (auto& group : config.nodeGroups) {
    const auto known = request.knownSpec<MemberSpec>(groupKey(group));
    if (!known || known->settings.empty()) continue;
    group.selfManaged.reset();
    // Its command was made part of the user data.
    const auto launch = request.knownSpec<LaunchTemplateSpec>(groupKey(group) + ".template");
    const auto userData = launch ? launch->bootstrap.verbatim : std::nullopt;
    if (userData && group.bootstrapCommand &&
        userData->find(*group.bootstrapCommand) != std::string::npos) {
      group.userData = userData;
      group.bootstrapCommand.reset();
      group.preBootstrapCommands.clear();
    }
  }
}

void addDefaultAddons(Config& config, const std::string& region) {
  if (!config.defaultAddons) return;
  if (!config.autoMode || !config.nodeGroups.empty()) {
    for (const char* name : {kCniAddon, "kube-proxy", "coredns"}) addonCalled(config, name);
  }
  // EKS does not offer it in these partitions.
  const auto isIn = [&](const char* prefix) { return region.starts_with(prefix); };
  if (std::ranges::none_of(std::array{"cn-", "us-gov-", "us-iso", "eu-iso", "eusc-"}, isIn)) {
    addonCalled(config, "metrics-server");
  }
}

/// Windows pods get their addresses from a controller of EKS, which the CNI's settings turn on.
Result<> supportWindows(Config& config) {
  if (config.network.ipFamily == IpFamily::Ipv6) {
    return invalidField("network.ipFamily", "EKS has no IPv6 for Windows nodes");
  }
  if (!config.clusterRole.arn)
    config.clusterRole.policies.emplace_back("AmazonEKSVPCResourceController");
  auto& cni = addonCalled(config, kCniAddon);
  auto documents = readYaml("configuration", cni.configuration.value_or("{}"));
  if (!documents || documents->size() != 1 || !documents->front().root.is_object()) {
    return invalidField("addons", "the configuration of vpc-cni must be a mapping");
  }
  auto& settings = documents->front().root.get_object();
  if (settings.emplace("enableWindowsIpam", "true").second)
    cni.configuration = bivy::serialize(settings);
  return {};
}

/// AWS's policy for the CNI covers only IPv4.
void allowIpv6(RoleConfig& role) {
  if (!role.arn) role.inlinePolicy = withStatement(role.inlinePolicy, {"ec2:AssignIpv6Addresses"});
}

void allowIpv6ToCni(Config& config) {
  for (auto& addon : config.addons) {
    if (addon.name == kCniAddon && addon.role) allowIpv6(*addon.role);
  }
  for (auto& identity : config.podIdentities) {
    if (identity.serviceAccount == "aws-node") allowIpv6(identity.role);
  }
  for (auto& account : config.serviceAccounts) {
    if (account.name == "aws-node" && account.role) allowIpv6(*account.role);
  }
  allowIpv6(config.nodeRole);
}

void allowTargetRoles(Config& config) {
  for (auto& identity : config.podIdentities) {
    if (!identity.targetRoleArn || identity.role.arn) continue;
    identity.role.inlinePolicy = withStatement(
        identity.role.inlinePolicy, {"sts:AssumeRole", "sts:TagSession"}, *identity.targetRoleArn);
  }
}

bool matches(const Xml& type, const NodeGroupConfig& group, const InstanceSelector& selector) {
  const auto has = [&](const char* list, const std::string& value) {
    return std::ranges::count(type.items(list), value, &Xml::value) > 0;
  };
  const auto is = [&](const char* path, std::optional<int> wanted) {
    return !wanted || aws::numberAt(type, path) == *wanted;
  };
  // Types with other accelerators need other images, and cost far more.
  const bool isSpecial = type.text("bareMetal") == "true" || !type.at("fpgaInfo").name.empty() ||
                         !type.at("neuronInfo").name.empty() ||
                         !type.at("inferenceAcceleratorInfo").name.empty();
  return !isSpecial && type.text("currentGeneration") == "true" &&
         is("vCpuInfo/defaultVCpus", selector.vcpus) &&
         is("memoryInfo/sizeInMiB", selector.memoryMiB) &&
         is("gpuInfo/gpus/item/count", selector.gpus) &&
         has("processorInfo/supportedArchitectures", selector.architecture) &&
         has("supportedUsageClasses", group.spot ? "spot" : "on-demand");
}

Result<Names> askForTypes(aws::Session& session, const NodeGroupConfig& group,
                          const InstanceSelector& selector, const std::string& field) {
  constexpr std::size_t kMostTypes = 20;
  aws::Params params{
      {"MaxResults", "100"}, {"Filter.1.Name", "current-generation"}, {"Filter.1.Value.1", "true"}};
  if (selector.vcpus) {
    params.insert({{"Filter.2.Name", "vcpu-info.default-vcpus"},
                   {"Filter.2.Value.1", std::to_string(*selector.vcpus)}});
  }
  Names types;
  for (const auto& type : BIVY_TRY(session.client.queryAll(aws::kEc2, "DescribeInstanceTypes",
                                                           params, "instanceTypeSet"))) {
    if (matches(type, group, selector)) types.push_back(type.text("instanceType"));
  }
  if (types.empty()) {
    return invalidField(field, fmt::format("no instance type in {} matches; ask for other sizes",
                                           session.client.identity().region));
  }
  std::ranges::sort(types);
  types.resize(std::min(types.size(), kMostTypes));
  return types;
}

/// A group keeps the types that its selector first matched, since AWS adds new ones.
Result<Names> selectTypes(const NodeGroupConfig& group, const InstanceSelector& selector,
                          const PlanRequest& request, aws::Session* session,
                          const std::string& field) {
  BIVY_TRY(requireAlone(field, {"instanceSelector", true},
                        {{"instanceTypes", !group.instanceTypes.empty()}}));
  if (!selector.vcpus && !selector.memoryMiB && selector.gpus == 0) {
    return invalidField(field + ".instanceSelector", "needs vcpus, memoryMiB or gpus");
  }
  const auto managed = request.knownSpec<MemberSpec>(groupKey(group));
  if (managed && managed->selector == selectorOf(group)) {
    const auto* types = managed->settings.if_contains("instanceTypes");
    return fromJson<Names>(
        types != nullptr ? *types : request.knownSpecs.at(groupKey(group)).at("instanceTypes"));
  }
  if (session != nullptr)
    return askForTypes(*session, group, selector, field + ".instanceSelector");
  return Names{selector.architecture == "arm64" ? "m6g.large" : kDefaultInstanceType};
}

}  // namespace

Result<Config> withImplied(Config config, const PlanRequest& request, aws::Session* session) {
  keepKnownPreset(config, request);
  const auto* named = request.config.if_contains("region");
  const auto region = session != nullptr ? session->client.identity().region
                      : named != nullptr ? std::string(named->as_string())
                                         : "";
  if (config.preset) addDefaultAddons(config, region);
  const auto hasWindows = [](const NodeGroupConfig& group) { return isWindows(familyOf(group)); };
  if (std::ranges::any_of(config.nodeGroups, hasWindows)) BIVY_TRY(supportWindows(config));
  const bool ipv6 = config.network.ipFamily == IpFamily::Ipv6;
  if (ipv6) allowIpv6ToCni(config);
  if (config.preset) allowTargetRoles(config);
  // Users report pools that never get ready with a role that has a path. A named role has none.
  if (auto& mode = config.autoMode; mode && !mode->nodeRole.arn && !mode->nodeRole.name) {
    mode->nodeRole.name = aws::nameOf({.uid = request.uid, .part = "auto-role"});
  }

  for (int index = 0; auto& group : config.nodeGroups) {
    const auto field = fmt::format("nodeGroups[{}]", index++);
    if (ipv6 && group.role && group.role->inlinePolicy) allowIpv6(*group.role);
    if (!group.instanceSelector) continue;
    group.instanceTypes =
        BIVY_TRY(selectTypes(group, *group.instanceSelector, request, session, field));
  }
  return config;
}

}  // namespace bivy::eks
