#include "plugins/eks/plan.hpp"

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/check.hpp"
#include "plugins/eks/cidr.hpp"
#include "plugins/eks/implied.hpp"
#include "plugins/eks/portable.hpp"

namespace bivy::eks {
namespace {

constexpr const char* kProfileKey = "node-profile";

std::string defaultClusterName(std::string name, const std::string& uid) {
  constexpr std::size_t kLongestClusterName = 100;
  const auto suffix = '-' + shortUid(uid);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return name.substr(0, kLongestClusterName - suffix.size()) + suffix;
}

Result<> requirePublicCidrs(const Names& cidrs, const std::string& field) {
  BIVY_TRY(requireCidrs(cidrs, field));
  for (int index = 0; const auto& cidr : cidrs) {
    const auto range = Cidr::parse(cidr).value_or(Cidr{});
    if (range.isPrivate() || range.isSpecial() || range.isForDocumentation()) {
      return invalidField(fmt::format("{}[{}]", field, index),
                          "EKS refuses private and reserved ranges; give the public address that "
                          "your requests come from");
    }
    ++index;
  }
  return {};
}

Result<> checkRemoteNetworks(const Config& config, const RemoteNetworksConfig& remote) {
  BIVY_TRY(requireCidrs(remote.nodeCidrs, "remoteNetworks.nodeCidrs"));
  BIVY_TRY(requireCidrs(remote.podCidrs, "remoteNetworks.podCidrs"));
  BIVY_TRY(requireDistinct(concat(remote.nodeCidrs, remote.podCidrs), "remoteNetworks.podCidrs"));
  if (config.network.ipFamily == IpFamily::Ipv6) return invalidField("remoteNetworks", "need IPv4");
  return {};
}

/// Adds to a CreateCluster request what says where and how the cluster's pods run.
Result<> addModes(JsonObject& body, const Config& config) {
  const auto set = [&](std::string_view path, const auto& value) {
    api::setMember(body, path, toJson(value));
  };
  if (config.access.mode == "CONFIG_MAP" &&
      (config.autoMode || config.remoteNetworks || !config.capabilities.empty())) {
    return invalidField("access.mode",
                        "autoMode, remoteNetworks and capabilities need access entries");
  }
  if (config.network.ipFamily == IpFamily::Ipv6) {
    if (config.network.serviceCidr)
      return invalidField("network.serviceCidr", "EKS chooses the range for IPv6");
    set("kubernetesNetworkConfig.ipFamily", IpFamily::Ipv6);
  }
  if (!config.defaultAddons || config.autoMode) set("bootstrapSelfManagedAddons", false);
  if (config.autoMode) {
    set("computeConfig.enabled", true);
    set("computeConfig.nodePools", config.autoMode->nodePools);
    set("storageConfig.blockStorage.enabled", true);
    set("kubernetesNetworkConfig.elasticLoadBalancing.enabled", true);
  }
  if ((!config.defaultAddons || config.autoMode) && !config.nodeGroups.empty() &&
      std::ranges::count(config.addons, kCniAddon, &AddonConfig::name) == 0) {
    return invalidField("addons",
                        "must list vpc-cni, as the nodes of a group are never ready without a CNI");
  }
  if (const auto& remote = config.remoteNetworks) {
    BIVY_TRY(checkRemoteNetworks(config, *remote));
    for (const auto& [name, cidrs] :
         {std::pair{"Node", remote->nodeCidrs}, {"Pod", remote->podCidrs}}) {
      if (cidrs.empty()) continue;
      set(fmt::format("remoteNetworkConfig.remote{}Networks", name),
          JsonArray(1, JsonObject{{"cidrs", toJson(cidrs)}}));
    }
  }
  return {};
}

/// The members of a CreateCluster request that follow from the config alone.
Result<JsonObject> clusterSettings(const Config& config) {
  JsonObject body;
  const auto set = [&](std::string_view path, const auto& value) {
    api::setMember(body, path, toJson(value));
  };
  set("version", config.version);
  set("accessConfig.authenticationMode", config.access.mode);
  set("accessConfig.bootstrapClusterCreatorAdminPermissions", config.access.creatorAdmin);
  set("resourcesVpcConfig.securityGroupIds", config.network.securityGroupIds);
  set("zonalShiftConfig.enabled", config.zonalShift);
  set("controlPlaneScalingConfig.tier", config.controlPlaneTier);
  if (config.upgradePolicy) set("upgradePolicy.supportType", upperCase(*config.upgradePolicy));
  if (config.secretsKeyArn) {
    const JsonObject encryption{{"resources", toJson(Names{"secrets"})},
                                {"provider", JsonObject{{"keyArn", *config.secretsKeyArn}}}};
    set("encryptionConfig", JsonArray(1, encryption));
  }
  if (!config.logs.types.empty()) {
    const JsonObject logging{{"types", toJson(config.logs.types)}, {"enabled", true}};
    set("logging.clusterLogging", JsonArray(1, logging));
  }
  if (const auto& services = config.network.serviceCidr) {
    const auto range = Cidr::parse(*services);
    if (!range || range->prefix < 12 || range->prefix > 24) {
      return invalidField(
          "network.serviceCidr",
          "expected the first address of a /12 to /24 range, such as 172.20.0.0/16");
    }
    if (!range->isPrivate()) {
      return invalidField("network.serviceCidr",
                          "must lie in 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16");
    }
    set("kubernetesNetworkConfig.serviceIpv4Cidr", services);
  }
  if (const auto& endpoint = config.endpoint) {
    BIVY_TRY(requirePublicCidrs(endpoint->publicCidrs, "endpoint.publicCidrs"));
    if (!endpoint->public_ && !endpoint->publicCidrs.empty()) {
      return invalidField("endpoint.publicCidrs", "needs public: true");
    }
    if (!endpoint->public_ && endpoint->private_ == false) {
      return invalidField("endpoint", "turn on public or private access, or nothing can reach it");
    }
    // Nodes could not reach an API whose public access is off, or limited to others.
    set("resourcesVpcConfig.endpointPrivateAccess",
        endpoint->private_.value_or(!endpoint->public_ || !endpoint->publicCidrs.empty()));
    set("resourcesVpcConfig.endpointPublicAccess", endpoint->public_);
    set("resourcesVpcConfig.publicAccessCidrs", endpoint->publicCidrs);
  }
  if (config.network.isolated) {
    if (config.endpoint && config.endpoint->private_ == false) {
      return invalidField("endpoint.private",
                          "the nodes of an isolated network can reach no other");
    }
    set("resourcesVpcConfig.endpointPrivateAccess", true);
  }
  BIVY_TRY(addModes(body, config));
  return withoutEmpty(body);
}

Result<Keys> addLogs(PlanBuilder& builder) {
  const auto& logs = builder.config.logs;
  if (logs.types.empty()) {
    if (logs.retentionDays) return invalidField("logs.retentionDays", "needs logs.types");
    return {};
  }
  BIVY_TRY(requireDistinct(logs.types, "logs.types"));
  const auto group =
      builder.add("logs", kLogGroup, LogGroupSpec{builder.clusterName, builder.tags()});
  if (logs.retentionDays) {
    builder.add("logs-retention", kLogRetention, LogRetentionSpec{group, *logs.retentionDays},
                {group});
  }
  return Keys{group};
}

/// The role and the profile that the outputs name, for nodes that others start.
Result<PlannedRole> addNodeRole(PlanBuilder& builder, aws::Tags profileTags = {}) {
  auto role = BIVY_TRY(addRole(builder, nodePurpose("node"), builder.config.nodeRole, "nodeRole"));
  const bool borrowed = role.ref.part.empty();
  const auto profile = builder.add(kProfileKey, aws::kInstanceProfile,
                                   aws::InstanceProfileSpec{builder.tags(std::move(profileTags))});
  builder.add("node-profile-role", aws::kProfileMembership,
              aws::ProfileMembershipSpec{profile, role.ref},
              borrowed ? Keys{profile} : Keys{profile, role.ref.part});
  auto& outputs = builder.plan.outputs;
  outputs["nodeRoleArn"] = borrowed ? Json(role.ref.borrowedArn) : partOutput(role.ref.part, "arn");
  outputs["iamInstanceProfileArn"] = partOutput(profile, "arn");
  return role;
}

Result<PlannedRole> addClusterRole(PlanBuilder& builder) {
  RolePurpose purpose{
      "cluster", {kClusterPrincipal}, {{"cluster-policy", "AmazonEKSClusterPolicy"}}};
  if (builder.config.autoMode) {
    purpose.trust.tagsSession = true;
    purpose.policies.insert({{"cluster-compute-policy", "AmazonEKSComputePolicy"},
                             {"cluster-storage-policy", "AmazonEKSBlockStoragePolicy"},
                             {"cluster-balancing-policy", "AmazonEKSLoadBalancingPolicy"},
                             {"cluster-networking-policy", "AmazonEKSNetworkingPolicy"}});
  }
  return addRole(builder, purpose, builder.config.clusterRole, "clusterRole");
}

/// EKS takes a role only for its built-in pools.
Result<std::optional<PlannedRole>> addAutoModeRole(PlanBuilder& builder) {
  const auto& mode = builder.config.autoMode;
  if (!mode || mode->nodePools.empty()) return std::nullopt;
  BIVY_TRY(requireDistinct(mode->nodePools, "autoMode.nodePools"));
  const RolePurpose purpose{"auto",
                            nodePurpose("").trust,
                            {{"auto-worker-policy", "AmazonEKSWorkerNodeMinimalPolicy"},
                             {"auto-registry-policy", "AmazonEC2ContainerRegistryPullOnly"}}};
  return BIVY_TRY(addRole(builder, purpose, mode->nodeRole, "autoMode.nodeRole"));
}

void addOutputs(PlanBuilder& builder, const std::string& cluster) {
  builder.plan.outputs["clusterName"] = builder.clusterName;
  for (const char* output :
       {"region", "version", "clusterArn", "endpoint", "certificate", "oidcIssuer", "serviceCidr",
        "clusterDnsIp", "vpcId", "publicSubnetIds", "privateSubnetIds", "securityGroups",
        "clusterSg", "kubeconfig", "encodedKubeconfig"}) {
    builder.plan.outputs.emplace(output, partOutput(cluster, output));
  }
}

/// The nodes follow only once the control plane has arrived, and may lag it by three versions.
Result<> checkSkew(const PlanBuilder& builder) {
  constexpr int kMostSkew = 3;
  const auto from =
      builder.request.knownSpec<ClusterSpec>(kCluster).value_or(ClusterSpec{}).version();
  const auto& to = builder.config.version;
  if (!from || !to || builder.config.nodeGroups.empty() ||
      minorOf(*to) - minorOf(*from) <= kMostSkew) {
    return {};
  }
  return invalidField("version",
                      fmt::format("its nodes have {}, and may be only {} versions behind; "
                                  "upgrade to 1.{} first, or destroy it",
                                  *from, kMostSkew, minorOf(*from) + kMostSkew));
}

Result<Plan> planNewCluster(PlanBuilder builder, const std::string& uid) {
  const auto& config = builder.config;
  const auto tags = BIVY_TRY(builder.checkedTags(config.tags, "tags"));
  const auto settings = BIVY_TRY(clusterSettings(config));
  BIVY_TRY(checkSkew(builder));
  auto network = BIVY_TRY(addNetwork(builder));
  const auto role = BIVY_TRY(addClusterRole(builder));
  const auto autoRole = BIVY_TRY(addAutoModeRole(builder));
  const auto nodeRole = BIVY_TRY(addNodeRole(builder));
  if (config.volumes == VolumePolicy::Delete) {
    builder.add(kVolumePolicy, kVolumePolicy, VolumePolicySpec{kProfileKey}, {kProfileKey});
  }
  const auto logs = BIVY_TRY(addLogs(builder));
  ClusterSpec spec{builder.clusterName, role.ref, network.cluster.subnets,
                   network.borrowed,    tags,     settings,
                   config.preset};
  auto needs = concat(concat(role.parts, network.cluster.needs), logs);
  if (autoRole) {
    spec.nodeRole = autoRole->ref;
    needs = concat(needs, autoRole->parts);
  }
  builder.add(kCluster, kCluster, spec, {}, needs);
  addEndpoints(builder, network);
  BIVY_TRY(addMembers(builder, network, nodeRole));
  addOutputs(builder, kCluster);
  if (config.portableKubeconfig) {
    addPortableKubeconfig(builder, uid, {kCluster}, accessParts(builder.plan));
  }

  for (auto& part : builder.plan.parts) {
    const bool underItsName = part.kind == kCluster || part.kind == kLogGroup ||
                              part.kind == kLogRetention || part.kind == kAccessPolicy ||
                              std::ranges::count(part.goesWith, kCluster) > 0;
    part.userNamed |= underItsName && isUserNamed(builder.clusterName, uid);
  }
  return std::move(builder.plan);
}

Result<Plan> planFoundCluster(PlanBuilder builder, const std::string& uid) {
  builder.add(kFoundCluster, kFoundCluster, FoundClusterSpec{builder.clusterName});
  addOutputs(builder, kFoundCluster);
  if (builder.config.portableKubeconfig) {
    // The profile leads a sweep to the cluster.
    BIVY_TRY(addNodeRole(builder, {{kClusterNameTag, builder.clusterName}}));
    addPortableKubeconfig(builder, uid, {}, {kFoundCluster, kProfileKey});
  } else {
    BIVY_TRY(addNodeRole(builder));
  }
  builder.plan.warnings.push_back(
      fmt::format("the cluster {} is used as it is: no node group or other setting is applied to "
                  "it, and destroy leaves it",
                  builder.clusterName));
  return std::move(builder.plan);
}

/// Whether to use a cluster that exists. A clash is found here, before anything is made.
Result<bool> usesFoundCluster(const Config& config, const PlanRequest& request,
                              aws::Session* session) {
  const auto policy = config.creationPolicy;
  if (!config.clusterName) {
    if (policy == CreationPolicy::Create) return false;
    return invalidField("creationPolicy", "needs the clusterName to look for");
  }
  if (policy == CreationPolicy::IfNotExists && request.knows(kCluster)) return false;
  if (policy != CreationPolicy::Create && request.knows(kFoundCluster)) return true;
  if (session == nullptr) return policy == CreationPolicy::Never;

  const auto& name = *config.clusterName;
  const auto cluster = BIVY_TRY(api::describeCluster(*session, name));
  const bool isOthers = cluster && !session->markIn(cluster->tags, request.uid);
  if (!isOthers && policy == CreationPolicy::Never) {
    return invalidField("creationPolicy",
                        cluster ? "is never, but this resource made the cluster " + name
                                : fmt::format("is never, but there is no cluster {} in {}", name,
                                              session->client.identity().region));
  }
  if (isOthers && cluster->status == "DELETING") {
    return refuse(ErrorClass::Conflict,
                  "another cluster called {} is still being deleted; wait, {}", name,
                  kNameClashAdvice);
  }
  if (isOthers && policy == CreationPolicy::Create) {
    return refuse(ErrorClass::Conflict, "the cluster {} is someone else's; {}", name,
                  kNameClashAdvice);
  }
  return isOthers;
}

/// Plans again with the zones that suit the node groups, and checks that plan against the cloud.
Result<Plan> planInCloud(PlanBuilder builder, Plan plan, const PlanRequest& request,
                         const aws::Session& session) {
  const auto& config = builder.config;
  aws::Checks checks(session, request, [&](const std::string& part) {
    return isUnchanged(session, config, builder.clusterName, part);
  });
  const CheckContext context{checks, config, plan, builder.clusterName};
  if (!context.specOf<ClusterSpec>(kCluster).network && config.network.availabilityZones.empty()) {
    builder.preferredZones = rankZones(context);
    plan = BIVY_TRY(planNewCluster(builder, request.uid));
  }
  checkVersions(context);
  checkAccess(context);
  checkNodeGroups(context, checkNetwork(context));
  if (request.check) checkQuotas(context);
  return checks.finish(plan);
}

}  // namespace

Result<Plan> makePlan(const Config& written, const PlanRequest& request, aws::Session* session) {
  const auto name = written.clusterName.value_or(defaultClusterName(request.name, request.uid));
  const auto config = BIVY_TRY(withImplied(written, request, session));
  const PlanBuilder empty{config, name, request};
  // This comes first even if the cluster is found, so that a config is good or bad in any account.
  auto plan = BIVY_TRY(planNewCluster(empty, request.uid));
  if (BIVY_TRY(usesFoundCluster(config, request, session)))
    return planFoundCluster(empty, request.uid);
  return session == nullptr ? plan : planInCloud(empty, std::move(plan), request, *session);
}

std::vector<CheckResult> quotaFindings(aws::Session& session) {
  std::vector<aws::Quota> quotas{aws::vpcQuota(), aws::addressQuota(), aws::internetGatewayQuota(),
                                 aws::clusterQuota()};
  const auto zones = aws::usableZones(session);
  if (zones && !zones->empty()) quotas.push_back(aws::natGatewayQuota(zones->front()));
  std::vector<CheckResult> findings;
  findings.reserve(quotas.size() + 1);
  for (const auto& quota : quotas) findings.push_back(aws::checkRoom(session, {quota, 1}));
  findings.push_back(aws::checkRoomForInstances(session, kDefaultInstanceType, kDefaultGroupSize));
  return findings;
}

}  // namespace bivy::eks
