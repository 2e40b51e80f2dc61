#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/eks/pathless_role.hpp"
#include "plugins/aws/limits.hpp"
#include "plugins/eks/builder.hpp"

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
  if (group.capacityReservation && group.capacityReservation->capacityBlock) {
    settings.capacityType = "CAPACITY_BLOCK";
    settings.instanceTypes.clear();
  }
  for (auto& taint : settings.taints) taint.effect = constantCase(taint.effect);
  return settings;
}

Result<> checkReservation(const NodeGroupConfig& group, const std::string& field) {
  const auto reservation = group.capacityReservation.value_or(ReservationConfig{});
  BIVY_TRY(requireAlone(field, {"id", reservation.id.has_value()},
                        {{"resourceGroupArn", reservation.resourceGroupArn.has_value()}}));
  if (reservation.capacityBlock &&
      (!reservation.id || group.spot || group.instanceTypes.size() != 1)) {
    return invalidField(field + ".capacityBlock",
                        "needs an id, just one instance type, and no spot");
  }
  return {};
}

Result<> refuseContradictions(const NodeGroupConfig& group, const std::string& field) {
  const Given ami{"ami", group.ami.has_value()};
  const Given userData{"userData", group.userData.has_value()};
  const Given commands{"preBootstrapCommands", !group.preBootstrapCommands.empty()};
  const Given bottlerocket{"bottlerocket", group.bottlerocket.has_value()};
  const Given kubelet{"kubeletConfig", group.kubeletConfig.has_value()};
  const Given join{"bootstrapCommand", group.bootstrapCommand.has_value()};
  BIVY_TRY(requireAlone(field, {"launchTemplate", group.launchTemplate.has_value()},
                        {ami,
                         userData,
                         commands,
                         bottlerocket,
                         {"volume", group.volume.has_value()},
                         {"ssh", group.ssh.has_value()},
                         {"securityGroupIds", !group.securityGroupIds.empty()},
                         {"allowImdsV1", group.allowImdsV1},
                         kubelet,
                         join,
                         {"selfManaged", group.selfManaged.has_value()},
                         {"an Ubuntu amiFamily", isUbuntu(familyOf(group))},
                         {"the other fields of a template", hasLaunchOptions(group)}}));
  BIVY_TRY(requireAlone(field, userData, {commands, bottlerocket, kubelet, join}));
  BIVY_TRY(requireAlone(field, {"disablePodImds", group.disablePodImds},
                        {{"allowImdsV1", group.allowImdsV1}}));
  BIVY_TRY(requireAlone(field, {"localZones", !group.localZones.empty()},
                        {{"subnetIds", !group.subnetIds.empty()},
                         {"availabilityZones", !group.availabilityZones.empty()}}));
  BIVY_TRY(checkReservation(group, field + ".capacityReservation"));
  if (group.releaseVersion && imageParameterOf(group)) {
    return invalidField(field + ".releaseVersion",
                        "is only for the images that EKS manages; give an ami");
  }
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
  if (group.amiFamily != AmiFamily::Bottlerocket && !isWindows(familyOf(group)) && group.userData &&
      !group.ami && group.userData->find("multipart/mixed") == std::string::npos) {
    return invalidField(
        field + ".userData",
        "EKS adds to it, so it must be MIME multi-part; or use preBootstrapCommands");
  }
  return {};
}

Result<Placement> localPlacement(const NodeGroupConfig& group, const Network& network,
                                 const std::string& field) {
  if (!group.selfManaged)
    return invalidField(field, "needs selfManaged, as EKS manages no nodes there");
  if (group.private_ == true && !network.privates)
    return invalidField(field, "private nodes need a NAT gateway");
  const auto& subnets = group.private_ == true ? network.localPrivates : network.localPublics;
  Placement placement{.needs = network.nodes.needs};
  for (const auto& zone : group.localZones) {
    if (!subnets.contains(zone)) return invalidField(field, zone + " is not in network.localZones");
    placement.subnets.parts.push_back(subnets.at(zone));
  }
  placement.needs = concat(placement.needs, placement.subnets.parts);
  return placement;
}

/// EFA does not cross zones, so such a group takes the first subnet unless it names its zone.
Result<Placement> inOneZone(Placement placement, const std::string& field) {
  auto& subnets = placement.subnets;
  if (subnets.zones.size() > 1 || (subnets.zones.empty() && subnets.isPublic)) {
    return invalidField(field + ".efa",
                        "needs just one zone; name it in availabilityZones, or give one subnet");
  }
  for (auto* listed : {&subnets.parts, &subnets.borrowed}) {
    if (subnets.zones.empty() && !listed->empty()) listed->resize(1);
  }
  return placement;
}

Result<Placement> placementOf(const NodeGroupConfig& group, const Network& network,
                              const Names& networkZones, const std::string& field) {
  if (network.vpc && !(group.subnetIds.empty() && group.securityGroupIds.empty())) {
    return invalidField(field + (group.subnetIds.empty() ? ".securityGroupIds" : ".subnetIds"),
                        "needs a VPC that exists: name it or its subnets in network");
  }
  if (!group.localZones.empty()) return localPlacement(group, network, field + ".localZones");
  if (!group.subnetIds.empty()) {
    const bool byRange = std::ranges::any_of(group.subnetIds, api::isRange);
    const auto vpcId = network.borrowed.value_or(Subnets{}).vpcId;
    if (byRange && !vpcId) return invalidField(field + ".subnetIds", "a range needs network.vpcId");
    return Placement{{.borrowed = group.subnetIds, .vpcId = byRange ? vpcId : std::nullopt}};
  }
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
    if (value.empty() && !group.selfManaged)
      return problem("needs a value, as EKS takes no empty one");
  }
  BIVY_TRY(aws::checkNodeLabels(group.labels, field + ".labels"));
  return checkTaints(group.taints, field + ".taints");
}

/// A group's own role has what `nodeRole` has, too.
Result<PlannedRole> addGroupRole(PlanBuilder& builder, const NodeGroupConfig& group,
                                 const std::string& field) {
  const auto& shared = builder.config.nodeRole;
  auto role = group.role.value_or(RoleConfig{});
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
  auto tags = BIVY_TRY(builder.checkedTags(group.tags, field + ".tags"));
  if (builder.config.preset && !group.tags.contains("Name")) {
    tags["Name"] = fmt::format("{}-{}-Node", builder.clusterName, group.name);
  }
  auto placement =
      BIVY_TRY(placementOf(group, network, builder.config.network.availabilityZones, field));
  if (group.efa) placement = BIVY_TRY(inOneZone(placement, field));
  // An access entry has one type, and EKS deletes that of a managed group along with the group.
  const bool needsOwnRole = group.selfManaged || isWindows(familyOf(group));
  auto role = group.role || (needsOwnRole && !builder.config.nodeRole.arn)
                  ? BIVY_TRY(addGroupRole(builder, group, field + ".role"))
                  : nodeRole;
  if (group.selfManaged) {
    placement.needs = concat(placement.needs, nodeNeeds);
    return addSelfManagedGroup(builder, group, network,
                               {settings.scalingConfig, tags, placement, role}, field);
  }

  role = mappableRole(builder, groupKey(group), role);
  const auto launch = BIVY_TRY(addTemplate(builder, group, network, {.tags = tags}, field));
  auto needs = concat(concat(role.parts, placement.needs), nodeNeeds);
  if (launch) needs.push_back(*launch);
  const MemberSpec spec{.name = group.name,
                        .tags = tags,
                        .settings = settingsOf(settings),
                        .role = role.ref,
                        .subnets = placement.subnets,
                        .launchTemplate = launch,
                        .kubernetes = builder.versionToFollow(groupKey(group)),
                        .selector = selectorOf(group)};
  return builder.add(groupKey(group), kNodeGroup, spec, {kCluster}, needs);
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
    const auto tags = BIVY_TRY(builder.checkedTags(profile.tags, field + ".tags"));
    const MemberSpec spec{profile.name,
                          tags,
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
