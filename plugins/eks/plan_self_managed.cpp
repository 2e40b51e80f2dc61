#include "plugins/eks/builder.hpp"

namespace bivy::eks {
namespace {

Result<> checkOptions(PlanBuilder& builder, const NodeGroupConfig& group,
                      const SelfManagedConfig& options, const std::string& field) {
  BIVY_TRY(requireAlone(field, {"selfManaged", true},
                        {{"nodeRepair", !settingsOf(group.nodeRepair).empty()}}));
  if (!settingsOf(group.updateConfig).empty()) {
    builder.plan.warnings.push_back(
        field +
        ".updateConfig: has no effect, as a self-managed group replaces one node at a time");
  }
  if (builder.config.network.ipFamily == IpFamily::Ipv6) {
    return invalidField(field + ".selfManaged", "an IPv6 cluster takes only managed groups");
  }
  if (group.spot && options.onDemandPercent.value_or(0) > 0) {
    return invalidField(field + ".spot", "contradicts selfManaged.onDemandPercent; remove one");
  }
  if (options.spotPools && options.spotStrategy.value_or("lowest-price") != "lowest-price") {
    return invalidField(field + ".selfManaged.spotPools", "needs spotStrategy: lowest-price");
  }
  return {};
}

/// The cluster autoscaler finds a group by these, and knows the nodes of an empty one.
Result<> addAutoscalerTags(aws::Tags& tags, const NodeGroupConfig& group,
                           const std::string& cluster, const std::string& field) {
  // Of Auto Scaling's 50, the rest are kept for the mark.
  constexpr std::size_t kMostTags = 44;
  const std::string prefix = "k8s.io/cluster-autoscaler/";
  tags.insert({{prefix + "enabled", "true"}, {prefix + cluster, "owned"}});
  for (const auto& [key, value] : group.labels)
    tags.emplace(fmt::format("{}node-template/label/{}", prefix, key), value);
  for (const auto& [key, value, effect] : group.taints) {
    tags.emplace(fmt::format("{}node-template/taint/{}", prefix, key),
                 fmt::format("{}:{}", value.value_or(""), effect));
  }
  if (tags.size() <= kMostTags) return {};
  return invalidField(field,
                      fmt::format("its tags, labels and taints come to {} tags, and it can take {}",
                                  tags.size(), kMostTags));
}

/// Whether EKS admits the role itself, as that of a managed group.
bool servesManagedGroup(const Config& config, const std::string& arn) {
  return !arn.empty() && std::ranges::any_of(config.nodeGroups, [&](const NodeGroupConfig& group) {
    return !group.selfManaged && (group.role ? group.role->arn : config.nodeRole.arn) == arn;
  });
}

/// Lets the nodes of a role join. Groups that borrow the same role share the part.
Keys admit(PlanBuilder& builder, const NodeGroupConfig& group, const PlannedRole& role) {
  const auto& arn = role.ref.borrowedArn;
  if (servesManagedGroup(builder.config, arn)) return {};
  const auto key = arn.empty() ? groupKey(group) + ".access" : "node-access." + keyWord(arn);
  if (builder.has(key)) return {key};
  const bool windows = isWindows(familyOf(group));
  const auto needs = arn.empty() ? Keys{role.ref.part} : Keys{};
  if (builder.config.access.mode != "CONFIG_MAP") {
    const MemberSpec entry{.tags = builder.tags(),
                           .settings = {{"type", windows ? "EC2_WINDOWS" : "EC2_LINUX"}},
                           .role = role.ref};
    return {builder.add(key, kAccessEntry, entry, {kCluster}, needs)};
  }
  MappingSpec mapping{.principal = role.ref,
                      .username = "system:node:{{EC2PrivateDNSName}}",
                      .groups = {"system:bootstrappers", "system:nodes"}};
  if (windows) mapping.groups.emplace_back("eks:kube-proxy-windows");
  return {builder.add(key, kMapping, mapping, {kCluster}, needs)};
}

}  // namespace

Result<std::string> addSelfManagedGroup(PlanBuilder& builder, const NodeGroupConfig& group,
                                        const Network& network, const GroupPlan& planned,
                                        const std::string& field) {
  auto options = group.selfManaged.value_or(SelfManagedConfig{});
  BIVY_TRY(checkOptions(builder, group, options, field));
  if (group.spot) options.onDemandPercent = 0;
  const auto metrics = std::exchange(options.metrics, std::nullopt);

  auto key = groupKey(group);
  const auto& role = planned.role;
  const auto profile =
      builder.add(key + ".profile", aws::kInstanceProfile,
                  aws::InstanceProfileSpec{builder.tags({{kPointerTag, kSelfManagedGroup}})});
  const auto membership = builder.add(
      key + ".profile-role", aws::kProfileMembership, aws::ProfileMembershipSpec{profile, role.ref},
      role.ref.part.empty() ? Keys{profile} : Keys{profile, role.ref.part});
  const auto launch = BIVY_TRY(addTemplate(builder, group, network,
                                           {.tags = planned.tags, .profile = profile}, field))
                          .value_or("");

  SelfManagedGroupSpec spec{
      launch,       planned.placement.subnets, typesOf(group), planned.scaling, options,
      planned.tags, builder.config.version,    group.labels,   group.taints,    selectorOf(group)};
  spec.tags[fmt::format("{}{}", aws::kClusterTagPrefix, builder.clusterName)] = "owned";
  if (std::exchange(spec.options.autoscalerTags, std::nullopt) == true) {
    BIVY_TRY(addAutoscalerTags(spec.tags, group, builder.clusterName, field));
  }
  const auto needs =
      concat(concat(role.parts, planned.placement.needs), admit(builder, group, role));
  builder.add(key, kSelfManagedGroup, spec, {},
              concat({kCluster, launch, profile, membership}, needs));
  if (metrics) builder.add(key + ".metrics", kGroupMetrics, GroupMetricsSpec{key, *metrics}, {key});
  return key;
}

}  // namespace bivy::eks
