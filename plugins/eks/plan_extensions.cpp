// The identity provider, capabilities, and what nodes outside AWS need.

#include "plugins/eks/builder.hpp"

namespace bivy::eks {
namespace {

Result<> addCapability(PlanBuilder& builder, const CapabilityConfig& capability,
                       const std::string& field) {
  if (capability.argoCd.has_value() != (capability.type == "ARGOCD")) {
    return invalidField(field + ".argoCd", "the type ARGOCD needs this, and no other takes it");
  }
  const auto key = "capability." + keyWord(capability.name);
  const aws::RoleSpec trust{.principal = "capabilities.eks.amazonaws.com", .tagsSession = true};
  const auto role = BIVY_TRY(addRole(builder, {key, trust}, capability.role, field + ".role"));
  const auto tags = BIVY_TRY(builder.checkedTags(capability.tags, field + ".tags"));
  MemberSpec spec{capability.name,
                  tags,
                  {{"type", capability.type}, {"deletePropagationPolicy", "RETAIN"}},
                  role.ref};
  if (capability.argoCd)
    spec.settings["configuration"] = JsonObject{{"argoCd", *capability.argoCd}};
  builder.add(key, kCapability, spec, {kCluster}, role.parts);
  if (capability.type == "ACK") {
    builder.plan.warnings.push_back(
        fmt::format("{}: what ACK creates in AWS has no mark, and stays after a destroy unless it "
                    "is deleted first",
                    field));
  }
  for (const auto& [policy, namespaces] : capability.policies) {
    builder.add(fmt::format("{}.{}", key, keyWord(aws::nameInArn(policy))), kAccessPolicy,
                AccessPolicySpec{"", policy, namespaces, role.ref}, {kCluster, key}, role.parts);
  }
  return {};
}

/// Nodes outside AWS get their credentials from Systems Manager.
Result<> addRemoteAccess(PlanBuilder& builder, const RemoteNetworksConfig& remote) {
  auto config = remote.role;
  if (!config.arn) {
    config.inlinePolicy = withStatement(
        config.inlinePolicy,
        {"eks:DescribeCluster", "eks:ListAccessEntries", "ssm:DescribeInstanceInformation"});
  }
  const RolePurpose purpose{"remote",
                            {"ssm.amazonaws.com"},
                            {{"remote-registry-policy", "AmazonEC2ContainerRegistryPullOnly"},
                             {"remote-ssm-policy", "AmazonSSMManagedInstanceCore"}}};
  const auto role = BIVY_TRY(addRole(builder, purpose, config, "remoteNetworks.role"));
  builder.plan.outputs["remoteNodeRoleArn"] =
      config.arn ? Json(*config.arn) : partOutput(role.ref.part, "arn");
  builder.add(
      "remote-access", kAccessEntry,
      MemberSpec{.tags = builder.tags(), .settings = {{"type", "HYBRID_LINUX"}}, .role = role.ref},
      {kCluster}, role.parts);
  for (const auto& cidr : concat(remote.nodeCidrs, remote.podCidrs)) {
    builder.add("remote-rule." + keyWord(cidr), kClusterRule, ClusterRuleSpec{cidr}, {kCluster});
  }
  return {};
}

}  // namespace

Result<> addExtensions(PlanBuilder& builder, const Keys& capacity) {
  const auto& config = builder.config;
  if (config.remoteNetworks) BIVY_TRY(addRemoteAccess(builder, *config.remoteNetworks));
  BIVY_TRY(requireDistinct(config.capabilities, "capabilities", ".type", &CapabilityConfig::type));
  BIVY_TRY(requireDistinct(config.capabilities, "capabilities", ".name", &CapabilityConfig::name));
  for (int index = 0; const auto& capability : config.capabilities) {
    BIVY_TRY(addCapability(builder, capability, fmt::format("capabilities[{}]", index++)));
  }
  // The cluster is updating meanwhile, and then takes no new node group.
  if (const auto& provider = config.access.identityProvider) {
    builder.add(kIdentityProvider, kIdentityProvider, *provider, {kCluster}, capacity);
  }
  return {};
}

}  // namespace bivy::eks
