#include "plugins/aws/eks/pathless_role.hpp"
#include "plugins/aws/limits.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/user_data.hpp"

#include <cstring>

namespace bivy::eks {
namespace {

/// It is named as in the EKS API.
struct NodeGroupSettings {
  Names instanceTypes;
  /// If this is absent, EKS picks the x86 image for the version, or the template names one.
  std::optional<std::string> amiType;
  std::optional<std::string> releaseVersion;
  std::optional<std::string> capacityType;
  Scaling scalingConfig;
  StringMap labels;
  std::vector<Taint> taints;
  std::optional<TemplateRef> launchTemplate;
  UpdateConfig updateConfig;
  NodeRepairConfig nodeRepairConfig;
};
BOOST_DESCRIBE_STRUCT(NodeGroupSettings, (),
                      (instanceTypes, amiType, releaseVersion, capacityType, scalingConfig, labels,
                       taints, launchTemplate, updateConfig, nodeRepairConfig))

Result<Scaling> scalingOf(const NodeGroupConfig& group, const std::string& field) {
  if (group.min && group.max && *group.min > *group.max) {
    return invalidField(field + ".min", fmt::format("is more than max ({})", *group.max));
  }
  const int desired = desiredSize(group);
  const Scaling scaling{group.min.value_or(desired), desired,
                        group.max.value_or(std::max(desired, 1))};
  if (desired < scaling.minSize || desired > scaling.maxSize) {
    return invalidField(field + ".desired", "must lie between min and max");
  }
  return scaling;
}

/// Graviton families have a `g` after their generation: m7g, c6gn, im4gn.
bool isGraviton(const std::string& instanceType) {
  const auto family = instanceType.substr(0, instanceType.find_first_of(".-"));
  const auto suffix = family.find_first_not_of("0123456789", family.find_first_of("0123456789"));
  return family == "a1" || (suffix != std::string::npos && family[suffix] == 'g');
}

/// The `g` and `p` families, but for g4ad, whose GPU is AMD's.
bool hasNvidiaGpu(const std::string& instanceType) {
  return (instanceType.starts_with('g') || instanceType.starts_with('p')) &&
         !instanceType.starts_with("g4ad");
}

bool hasNeuronChip(const std::string& instanceType) {
  return instanceType.starts_with("inf") || instanceType.starts_with("trn");
}

Result<std::optional<std::string>> amiTypeOf(const NodeGroupConfig& group,
                                             const std::string& field) {
  const auto& types = group.instanceTypes;
  const bool arm = std::ranges::any_of(types, isGraviton);
  if (arm && !std::ranges::all_of(types, isGraviton)) {
    return invalidField(field + ".instanceTypes",
                        "mixes x86 and Graviton, which need different images");
  }
  const bool nvidia = std::ranges::any_of(types, hasNvidiaGpu);
  const bool neuron = std::ranges::any_of(types, hasNeuronChip);
  // A borrowed template may name an image, beside which EKS takes no type.
  const bool standard = group.launchTemplate || !(arm || nvidia || neuron);
  if (group.ami || (!group.amiFamily && standard)) return std::nullopt;

  const std::string architecture = arm ? "ARM_64" : "x86_64";
  if (group.amiFamily == AmiFamily::Bottlerocket) {
    return "BOTTLEROCKET_" + architecture + (nvidia ? "_NVIDIA" : "");
  }
  if (group.amiFamily == AmiFamily::AmazonLinux2) {
    return "AL2_" + architecture + (!arm && (nvidia || neuron) ? "_GPU" : "");
  }
  return "AL2023_" + architecture + (nvidia ? "_NVIDIA" : (neuron ? "_NEURON" : "_STANDARD"));
}

/// `NoSchedule` becomes `NO_SCHEDULE`.
std::string constantCase(const std::string& name) {
  std::string words;
  for (const char letter : name) {
    if (letter < 'a' && !words.empty()) words += '_';
    words += letter;
  }
  return upperCase(words);
}

Result<NodeGroupSettings> nodeSettings(const NodeGroupConfig& group, const std::string& field) {
  const auto amiType = BIVY_TRY(amiTypeOf(group, field));
  const auto scaling = BIVY_TRY(scalingOf(group, field));
  NodeGroupSettings settings{.instanceTypes = group.instanceTypes,
                             .amiType = amiType,
                             .releaseVersion = group.releaseVersion,
                             .scalingConfig = scaling,
                             .labels = group.labels,
                             .taints = group.taints,
                             .launchTemplate = group.launchTemplate,
                             .updateConfig = group.updateConfig,
                             .nodeRepairConfig = group.nodeRepair};
  if (group.instanceTypes.empty() && !group.launchTemplate) {
    settings.instanceTypes = {kDefaultInstanceType};
  }
  if (group.spot) settings.capacityType = "SPOT";
  for (auto& taint : settings.taints) taint.effect = constantCase(taint.effect);
  return settings;
}

Result<> refuseContradictions(const NodeGroupConfig& group, const std::string& field) {
  const Given ami{"ami", group.ami.has_value()};
  const Given userData{"userData", group.userData.has_value()};
  const Given commands{"preBootstrapCommands", !group.preBootstrapCommands.empty()};
  const Given bottlerocket{"bottlerocket", group.bottlerocket.has_value()};
  BIVY_TRY(requireAlone(field, {"launchTemplate", group.launchTemplate.has_value()},
                        {ami,
                         userData,
                         commands,
                         bottlerocket,
                         {"volume", group.volume.has_value()},
                         {"ssh", group.ssh.has_value()},
                         {"securityGroupIds", !group.securityGroupIds.empty()},
                         {"allowImdsV1", group.allowImdsV1}}));
  BIVY_TRY(requireAlone(field, userData, {commands, bottlerocket}));
  BIVY_TRY(requireAlone(field, ami, {{"releaseVersion", group.releaseVersion.has_value()}}));
  BIVY_TRY(requireAlone(field, {"subnetIds", !group.subnetIds.empty()},
                        {{"private", group.private_.has_value()},
                         {"availabilityZones", !group.availabilityZones.empty()}}));

  const auto& update = group.updateConfig;
  BIVY_TRY(requireAlone(field + ".updateConfig",
                        {"maxUnavailablePercentage", update.maxUnavailablePercentage.has_value()},
                        {{"maxUnavailable", update.maxUnavailable.has_value()}}));
  const auto& repair = group.nodeRepair;
  BIVY_TRY(requireAlone(
      field + ".nodeRepair",
      {"maxUnhealthyNodeThresholdPercentage",
       repair.maxUnhealthyNodeThresholdPercentage.has_value()},
      {{"maxUnhealthyNodeThresholdCount", repair.maxUnhealthyNodeThresholdCount.has_value()}}));
  BIVY_TRY(requireAlone(
      field + ".nodeRepair",
      {"maxParallelNodesRepairedPercentage", repair.maxParallelNodesRepairedPercentage.has_value()},
      {{"maxParallelNodesRepairedCount", repair.maxParallelNodesRepairedCount.has_value()}}));

  if (group.amiFamily == AmiFamily::Bottlerocket && commands.isGiven) {
    return invalidField(field + ".preBootstrapCommands",
                        "Bottlerocket has no shell; use its bootstrap-containers setting");
  }
  if (group.amiFamily != AmiFamily::Bottlerocket && bottlerocket.isGiven) {
    return invalidField(field + ".bottlerocket", "needs amiFamily: Bottlerocket");
  }
  if (group.amiFamily != AmiFamily::Bottlerocket && group.userData && !group.ami &&
      group.userData->find("multipart/mixed") == std::string::npos) {
    return invalidField(
        field + ".userData",
        "EKS adds to it, so it must be MIME multi-part; or use preBootstrapCommands");
  }
  return {};
}

Result<Placement> placementOf(const NodeGroupConfig& group, const Network& network,
                              const Names& networkZones, const std::string& field) {
  if (network.vpc && !(group.subnetIds.empty() && group.securityGroupIds.empty())) {
    return invalidField(field + (group.subnetIds.empty() ? ".securityGroupIds" : ".subnetIds"),
                        "needs a VPC that exists: name it or its subnets in network");
  }
  if (!group.subnetIds.empty()) return Placement{{.borrowed = group.subnetIds}};
  auto placement =
      !group.private_ ? network.nodes : (*group.private_ ? network.privates : network.publics);
  if (!placement) {
    return invalidField(field + ".private", *group.private_
                                                ? "the network has no private subnet with a way out"
                                                : "the network has no public subnet");
  }
  for (const auto& zone : group.availabilityZones) {
    if (networkZones.empty() || std::ranges::count(networkZones, zone) > 0) continue;
    return invalidField(field + ".availabilityZones",
                        zone + " is not in network.availabilityZones");
  }
  placement->subnets.zones = group.availabilityZones;
  return *placement;
}

Result<> checkLabelsAndTaints(const NodeGroupConfig& group, const std::string& field) {
  constexpr std::size_t kLongestKey = 63;
  for (const auto& [key, value] : group.labels) {
    const auto problem = [&](std::string_view what) {
      return invalidField(field + ".labels", fmt::format("the label \"{}\" {}", key, what));
    };
    for (const char* prefix : {"kubernetes.io/", "k8s.io/", "eks.amazonaws.com/"}) {
      if (key.starts_with(prefix)) return problem("has a prefix that EKS reserves; use another");
    }
    if (key.size() > kLongestKey) return problem("has a key of more than 63 characters");
    if (value.empty()) return problem("needs a value, as EKS takes no empty one");
  }
  BIVY_TRY(aws::checkNodeLabels(group.labels, field + ".labels"));
  for (int index = 0; const auto& taint : group.taints) {
    const auto item = fmt::format("{}.taints[{}]", field, index++);
    BIVY_TRY(aws::checkKubernetesKey(taint.key, item + ".key"));
    BIVY_TRY(aws::checkKubernetesValue(taint.value.value_or(""), item + ".value"));
  }
  return requireDistinct(group.taints, field + ".taints", "",
                         [](const Taint& taint) { return taint.key + ':' + taint.effect; });
}

Result<> checkVolume(const NodeGroupConfig& group, const VolumeConfig& volume,
                     const std::string& field) {
  constexpr int kAmazonLinuxSize = 20;
  const bool isRoot = group.amiFamily != AmiFamily::Bottlerocket;
  BIVY_TRY(
      aws::checkVolume({volume.type, volume.size, volume.iops, volume.throughput, isRoot}, field));
  if (isRoot && !group.ami && volume.size < kAmazonLinuxSize) {
    return invalidField(field + ".size", "the Amazon Linux image of EKS needs at least 20 GiB");
  }
  if (volume.kmsKey && volume.encrypted == false) {
    return invalidField(field + ".kmsKey", "needs encrypted: true");
  }
  return {};
}

/// Adds the key and the security group that `launch` then names. Returns their parts.
Result<Keys> addSsh(PlanBuilder& builder, const SshConfig& ssh, const Network& network,
                    const std::string& key, const std::string& field, LaunchTemplateSpec& launch) {
  BIVY_TRY(requireAlone(field, {"publicKey", ssh.publicKey.has_value()},
                        {{"keyName", ssh.keyName.has_value()}}));
  BIVY_TRY(requireCidrs(ssh.sourceCidrs, field + ".sourceCidrs"));
  if (ssh.publicKey && ssh.publicKey->find("PRIVATE KEY") != std::string::npos) {
    return invalidField(field + ".publicKey", "is a private key; give the text of the .pub file");
  }
  for (const char* type : {"ecdsa-", "ssh-dss", "sk-"}) {
    if (!ssh.publicKey.value_or("").starts_with(type)) continue;
    return invalidField(field + ".publicKey", "EC2 takes only RSA and ED25519 keys");
  }
  if (network.vpc && !builder.request.knows(*network.vpc) && !ssh.sourceSecurityGroupIds.empty()) {
    return invalidField(field + ".sourceSecurityGroupIds",
                        "needs a VPC that exists: name it or its subnets in network");
  }
  Keys parts;
  launch.keyName = ssh.keyName;
  if (ssh.publicKey) {
    launch.keyPair = builder.add(key + ".key", kKeyPair, KeyPairSpec{*ssh.publicKey, launch.tags});
    parts.push_back(*launch.keyPair);
  }
  if (ssh.sourceCidrs.empty() && ssh.sourceSecurityGroupIds.empty()) return parts;

  const SshSources sources{ssh.sourceCidrs, ssh.sourceSecurityGroupIds};
  const auto group =
      builder.add(key + ".ssh", kSshGroup, SshGroupSpec{network.vpc, sources, launch.tags}, {},
                  {network.vpc.value_or(kCluster)});
  launch.sshGroup = group;
  return concat(parts, {group, builder.add(key + ".ssh-rule", kSshRule, SshRuleSpec{group, sources},
                                           {group})});
}

/// Adds a template unless the group borrows one, and returns its key. Without one, pods cannot
/// reach the metadata service, and an account's default can put tags there that EC2 then refuses.
Result<std::optional<std::string>> addTemplate(PlanBuilder& builder, const NodeGroupConfig& group,
                                               const Network& network, const aws::Tags& tags,
                                               const std::string& field) {
  LaunchTemplateSpec launch{
      .bootstrap = {.ami = group.ami,
                    .verbatim = group.userData,
                    .commands = group.preBootstrapCommands,
                    .bottlerocket = group.bottlerocket.value_or(JsonObject{})},
      .volume = group.volume,
      .securityGroupIds = group.securityGroupIds,
      .allowImdsV1 = group.allowImdsV1,
      .tags = tags};
  if (group.launchTemplate) return std::nullopt;
  const auto key = groupKey(group);
  if (!group.ssh && toJson(launch) == toJson(LaunchTemplateSpec{})) {
    // A group that was made without a template stays so, since a change would replace it.
    if (builder.request.knows(key) && !builder.request.knows(key + ".template"))
      return std::nullopt;
    return builder.add(key + ".template", kLaunchTemplate, launch, {}, {kCluster});
  }

  launch.bootstrap.family = group.amiFamily.value_or(AmiFamily::AmazonLinux2023);
  if (group.ami) {
    launch.bootstrap.labels = group.labels;
    launch.bootstrap.taints = group.taints;
  }
  if (const auto userData = userDataOf(launch.bootstrap, {}); !userData) {
    return invalidField(field, userData.error().message);
  }
  if (const auto merged = checkEksCanMerge(launch.bootstrap); !merged) {
    return invalidField(field + (group.userData ? ".userData" : ".bottlerocket"),
                        merged.error().message);
  }
  if (group.volume) BIVY_TRY(checkVolume(group, *group.volume, field + ".volume"));
  Keys needs{kCluster};
  if (group.ssh) {
    needs =
        concat(needs, BIVY_TRY(addSsh(builder, *group.ssh, network, key, field + ".ssh", launch)));
  }
  return builder.add(key + ".template", kLaunchTemplate, launch, {}, needs);
}

/// A group's own role has what `nodeRole` has, too.
Result<PlannedRole> addGroupRole(PlanBuilder& builder, const NodeGroupConfig& group,
                                 const std::string& field) {
  auto role = *group.role;
  const auto& shared = builder.config.nodeRole;
  if (!role.arn) {
    role.policies = concat(shared.policies, role.policies);
    if (!role.inlinePolicy) role.inlinePolicy = shared.inlinePolicy;
    if (!role.permissionsBoundary) role.permissionsBoundary = shared.permissionsBoundary;
  }
  return addRole(builder, nodePurpose("group." + keyWord(group.name)), role, field);
}

/// The role as the part `user` should name it. aws-auth matches no ARN that has a path, and the
/// roles of a plan have one. A part that was made with the path keeps it, as a change would replace
/// it.
PlannedRole mappableRole(PlanBuilder& builder, const std::string& user, PlannedRole role) {
  const auto key = user + ".role-arn";
  const bool hasPath = !role.ref.part.empty() || std::ranges::count(role.ref.borrowedArn, '/') > 1;
  if (builder.config.access.mode != "CONFIG_MAP" || !hasPath ||
      (builder.request.knows(user) && !builder.request.knows(key))) {
    return role;
  }
  builder.add(key, kPathlessRole, PathlessRoleSpec{role.ref}, {},
              role.ref.part.empty() ? Keys{} : Keys{role.ref.part});
  return {{key}, concat(role.parts, {key})};
}

Result<std::string> addNodeGroup(PlanBuilder& builder, const NodeGroupConfig& group,
                                 const Network& network, const PlannedRole& nodeRole,
                                 const Keys& nodeNeeds, const std::string& field) {
  BIVY_TRY(refuseContradictions(group, field));
  BIVY_TRY(checkLabelsAndTaints(group, field));
  if (const auto& version = builder.config.version) BIVY_TRY(checkImageFor(*version, group, field));
  const auto settings = BIVY_TRY(nodeSettings(group, field));
  const auto tags = BIVY_TRY(builder.checkedTags(group.tags, field + ".tags"));
  const auto placement =
      BIVY_TRY(placementOf(group, network, builder.config.network.availabilityZones, field));
  const auto role =
      mappableRole(builder, groupKey(group),
                   group.role ? BIVY_TRY(addGroupRole(builder, group, field + ".role")) : nodeRole);
  const auto launch = BIVY_TRY(addTemplate(builder, group, network, tags, field));

  auto needs = concat(concat(role.parts, placement.needs), nodeNeeds);
  if (launch) needs.push_back(*launch);
  return builder.add(groupKey(group), kNodeGroup,
                     MemberSpec{group.name,
                                tags,
                                settingsOf(settings),
                                role.ref,
                                placement.subnets,
                                launch,
                                {},
                                builder.versionToFollow(groupKey(group))},
                     {kCluster}, needs);
}

Result<Keys> addFargateProfiles(PlanBuilder& builder, const Network& network) {
  const auto& profiles = builder.config.fargateProfiles;
  if (profiles.empty()) return {};
  if (!network.privates) {
    return invalidField("fargateProfiles", "need private subnets with a way out");
  }
  BIVY_TRY(requireDistinct(profiles, "fargateProfiles", ".name", &FargateProfileConfig::name));
  const RolePurpose purpose{"fargate",
                            {kFargatePrincipal},
                            {{"fargate-policy", "AmazonEKSFargatePodExecutionRolePolicy"}}};
  const auto shared =
      BIVY_TRY(addRole(builder, purpose, builder.config.fargateRole, "fargateRole"));
  Keys keys;
  for (const auto& profile : profiles) {
    const auto field = fmt::format("fargateProfiles[{}]", keys.size());
    if (profile.name.starts_with("eks-")) {
      return invalidField(field + ".name", "EKS reserves the prefix eks-; use another");
    }
    const auto role = mappableRole(builder, fargateKey(profile), shared);
    const MemberSpec spec{profile.name,
                          BIVY_TRY(builder.checkedTags(profile.tags, field + ".tags")),
                          {{"selectors", toJson(profile.selectors)}},
                          role.ref,
                          network.privates->subnets};
    keys.push_back(builder.add(fargateKey(profile), kFargateProfile, spec, {kCluster},
                               concat(role.parts, network.privates->needs)));
  }
  return keys;
}

}  // namespace

std::string groupKey(const NodeGroupConfig& group) { return kNodesKeyPrefix + group.name; }

std::string fargateKey(const FargateProfileConfig& profile) { return "fargate." + profile.name; }

int desiredSize(const NodeGroupConfig& group) {
  return group.desired.value_or(std::max(
      group.min.value_or(0), std::min(kDefaultGroupSize, group.max.value_or(kDefaultGroupSize))));
}

Result<> checkImageFor(const std::string& version, const NodeGroupConfig& group,
                       const std::string& field) {
  if (group.amiFamily == AmiFamily::AmazonLinux2 && !group.ami &&
      ::strverscmp(version.c_str(), "1.32") > 0) {
    return invalidField(field + ".amiFamily",
                        fmt::format("EKS has AmazonLinux2 only up to Kubernetes 1.32, and the "
                                    "cluster has {}; use AmazonLinux2023",
                                    version));
  }
  // A release of Bottlerocket has a number of its own.
  if (group.amiFamily != AmiFamily::Bottlerocket && group.releaseVersion &&
      !group.releaseVersion->starts_with(version + '.')) {
    return invalidField(field + ".releaseVersion",
                        fmt::format("is not a release for Kubernetes {}, which the cluster has; "
                                    "leave it out, or set version to match",
                                    version));
  }
  return {};
}

Result<Keys> addCapacity(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole,
                         const Keys& nodeNeeds) {
  const auto& groups = builder.config.nodeGroups;
  BIVY_TRY(requireDistinct(groups, "nodeGroups", ".name", &NodeGroupConfig::name));
  Keys keys;
  for (int index = 0; const auto& group : groups) {
    const auto field = fmt::format("nodeGroups[{}]", index++);
    const auto key = BIVY_TRY(addNodeGroup(builder, group, network, nodeRole, nodeNeeds, field));
    if (desiredSize(group) > 0) keys.push_back(key);
  }
  return concat(keys, BIVY_TRY(addFargateProfiles(builder, network)));
}

}  // namespace bivy::eks
