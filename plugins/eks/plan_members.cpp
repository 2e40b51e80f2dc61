#include "plugins/aws/checks.hpp"
#include "plugins/eks/builder.hpp"

namespace bivy::eks {
namespace {

constexpr const char* kOidcKey = "oidc";
constexpr const char* kCniAddon = "vpc-cni";
constexpr const char* kEfsAddon = "aws-efs-csi-driver";

// These are named as in the EKS API.
struct AddonSettings {
  std::optional<std::string> addonVersion;
  std::optional<std::string> configurationValues;
  std::string resolveConflicts;
};
BOOST_DESCRIBE_STRUCT(AddonSettings, (), (addonVersion, configurationValues, resolveConflicts))

struct AccessEntrySettings {
  std::string type;
  std::optional<std::string> username;
  Names kubernetesGroups;
};
BOOST_DESCRIBE_STRUCT(AccessEntrySettings, (), (type, username, kubernetesGroups))

struct PodIdentitySettings {
  std::string namespace_;
  std::string serviceAccount;
  std::optional<std::string> targetRoleArn;
  std::optional<bool> disableSessionTags;
};
BOOST_DESCRIBE_STRUCT(PodIdentitySettings, (),
                      (namespace_, serviceAccount, targetRoleArn, disableSessionTags))

/// The service accounts of the add-ons that AWS documents a role for, as `namespace:name`.
std::optional<std::string> serviceAccountOf(const std::string& addon) {
  static const StringMap kAccounts{
      {kCniAddon, "kube-system:aws-node"},
      {"aws-ebs-csi-driver", "kube-system:ebs-csi-controller-sa"},
      {kEfsAddon, "kube-system:efs-csi-*"},
      {"aws-fsx-csi-driver", "kube-system:fsx-csi-controller-sa"},
      {"aws-mountpoint-s3-csi-driver", "kube-system:s3-csi-driver-sa"},
      {"amazon-cloudwatch-observability", "amazon-cloudwatch:cloudwatch-agent"},
      {"external-dns", "external-dns:external-dns"}};
  const auto account = kAccounts.find(addon);
  return account == kAccounts.end() ? std::nullopt : std::optional(account->second);
}

Result<PlannedRole> addAddonRole(PlanBuilder& builder, const AddonConfig& addon,
                                 const std::string& field) {
  if (!builder.config.oidcProvider) return invalidField(field, "needs oidcProvider: true");
  auto account = serviceAccountOf(addon.name);
  if (!account && !addon.role->arn) {
    return invalidField(field,
                        "bivy does not know this add-on's service account; give its role "
                        "in podIdentities instead");
  }
  auto name = "addon." + keyWord(addon.name);
  if (addon.name == kEfsAddon) {
    // A role that trusts only the controller stays as it is, since a change would replace it.
    if (builder.request.knows(name + "-role")) {
      account = "kube-system:efs-csi-controller-sa";
    } else {
      name = "addon.efs-csi_all";
    }
  }
  const aws::WebIdentity identity{kOidcKey, "system:serviceaccount:" + account.value_or("")};
  auto role = BIVY_TRY(addRole(builder, {name, {.webIdentity = identity}}, *addon.role, field));
  role.parts.emplace_back(kOidcKey);
  return role;
}

Result<std::string> addAddon(PlanBuilder& builder, const AddonConfig& addon, Keys needs) {
  const auto& listed = builder.config.addons;
  const auto field = fmt::format(
      "addons[{}]", std::ranges::find(listed, addon.name, &AddonConfig::name) - listed.begin());
  MemberSpec spec{addon.name, BIVY_TRY(builder.checkedTags(addon.tags, field + ".tags")),
                  settingsOf(AddonSettings{addon.version, addon.configuration,
                                           upperCase(addon.resolveConflicts)})};
  spec.kubernetes = builder.versionToFollow(addonKey(addon));
  if (addon.role) {
    const auto role = BIVY_TRY(addAddonRole(builder, addon, field + ".role"));
    spec.role = role.ref;
    needs = concat(std::move(needs), role.parts);
  }
  return builder.add(addonKey(addon), kAddon, spec, {kCluster}, needs);
}

Result<> checkPrincipal(const AccessEntryConfig& entry, const std::string& field) {
  const aws::Arn arn(entry.principalArn);
  if (arn.service == "sts") return invalidField(field, "is a session; give the ARN of its role");
  if (arn.service != "iam") return invalidField(field, "expected the ARN of an IAM user or role");
  if (arn.resource.starts_with("role/aws-service-role/")) {
    return invalidField(field, "is a service-linked role, for which EKS takes no entry");
  }
  if (entry.type == "STANDARD" || arn.resource.starts_with("role/")) return {};
  return invalidField(field, fmt::format("an entry of the type {} needs a role", entry.type));
}

Result<> checkUsername(const std::string& username, const std::string& field) {
  for (const char* prefix : {"system:", "eks:", "aws:", "amazon:", "iam:"}) {
    if (!username.starts_with(prefix)) continue;
    return invalidField(field, fmt::format("EKS reserves the prefix {}; use another", prefix));
  }
  const auto session = username.find("{{SessionName}}");
  if (session == std::string::npos || username.find(':') < session) return {};
  return invalidField(field, "needs a colon before {{SessionName}}");
}

Result<> addAccessEntry(PlanBuilder& builder, const AccessEntryConfig& entry,
                        const std::string& field) {
  if (entry.type != "STANDARD" &&
      (entry.username || !entry.groups.empty() || !entry.policies.empty())) {
    return invalidField(field + ".type", "only STANDARD takes username, groups and policies");
  }
  BIVY_TRY(checkPrincipal(entry, field + ".principalArn"));
  BIVY_TRY(checkUsername(entry.username.value_or(""), field + ".username"));
  for (const auto& group : entry.groups) {
    if (!group.starts_with("system:")) continue;
    return invalidField(field + ".groups",
                        "EKS refuses groups that begin with system:; to make an "
                        "administrator, use the policy AmazonEKSClusterAdminPolicy");
  }
  BIVY_TRY(requireDistinct(entry.policies, field + ".policies", ".policy",
                           [](const auto& each) { return aws::nameInArn(each.policy); }));
  const auto settings = settingsOf(AccessEntrySettings{entry.type, entry.username, entry.groups});
  const auto key =
      builder.add(entryKey(entry), kAccessEntry,
                  MemberSpec{entry.principalArn, builder.tags(), settings}, {kCluster});
  for (const auto& policy : entry.policies) {
    builder.add(accessPolicyKey(entry, policy), kAccessPolicy,
                AccessPolicySpec{key, policy.policy, policy.namespaces}, {key});
  }
  return {};
}

Result<> addAccessEntries(PlanBuilder& builder) {
  const auto& access = builder.config.access;
  if (access.mode == "CONFIG_MAP" && (!access.entries.empty() || access.creatorAdmin == false)) {
    return invalidField("access.mode", "CONFIG_MAP allows no entries, and needs creatorAdmin");
  }
  BIVY_TRY(requireDistinct(access.entries, "access.entries", ".principalArn",
                           &AccessEntryConfig::principalArn));
  for (int index = 0; const auto& entry : access.entries) {
    BIVY_TRY(addAccessEntry(builder, entry, fmt::format("access.entries[{}]", index++)));
  }
  return {};
}

std::string accountOf(const PodIdentityConfig& identity) {
  return identity.namespace_ + '/' + identity.serviceAccount;
}

Result<Keys> addPodIdentities(PlanBuilder& builder) {
  const auto& identities = builder.config.podIdentities;
  BIVY_TRY(requireDistinct(identities, "podIdentities", ".serviceAccount", accountOf));
  Keys keys;
  for (const auto& identity : identities) {
    const auto field = fmt::format("podIdentities[{}]", keys.size());
    const auto key = identityKey(identity);
    const auto role = BIVY_TRY(
        addRole(builder, {key, {aws::kPodIdentityPrincipal}}, identity.role, field + ".role"));
    const PodIdentitySettings settings{identity.namespace_, identity.serviceAccount,
                                       identity.targetRoleArn, identity.disableSessionTags};
    const MemberSpec spec{.tags = BIVY_TRY(builder.checkedTags(identity.tags, field + ".tags")),
                          .settings = settingsOf(settings),
                          .role = role.ref};
    keys.push_back(builder.add(key, kPodIdentity, spec, {kCluster}, role.parts));
  }
  return keys;
}

}  // namespace

std::string addonKey(const AddonConfig& addon) { return "addon-" + addon.name; }

std::string identityKey(const PodIdentityConfig& identity) {
  return "identity." + keyWord(accountOf(identity));
}

std::string entryKey(const AccessEntryConfig& entry) {
  // The name comes first to be read, and the rest of the ARN to tell namesakes apart.
  return "access." + keyWord(aws::nameInArn(entry.principalArn) + ' ' + entry.principalArn);
}

std::string accessPolicyKey(const AccessEntryConfig& entry, const AccessPolicyConfig& policy) {
  return fmt::format("{}.{}", entryKey(entry), keyWord(aws::nameInArn(policy.policy)));
}

Result<> addMembers(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole) {
  const auto& config = builder.config;
  if (config.oidcProvider) {
    builder.add(kOidcKey, kOidcProvider, OidcProviderSpec{builder.tags()}, {}, {kCluster});
  }
  BIVY_TRY(addAccessEntries(builder));
  const auto identities = BIVY_TRY(addPodIdentities(builder));

  auto addons = config.addons;
  BIVY_TRY(requireDistinct(addons, "addons", ".name", &AddonConfig::name));
  if (!identities.empty() && std::ranges::count(addons, kIdentityAddon, &AddonConfig::name) == 0) {
    addons.push_back({kIdentityAddon});
  }

  // A node is not ready without the CNI, so the CNI and what gives it credentials come before the
  // nodes, and go after them. The other add-ons come after the nodes, and after the identities that
  // their pods get when they start.
  Keys beforeNodes;
  for (const auto& identity : config.podIdentities) {
    if (accountOf(identity) == "kube-system/aws-node") beforeNodes.push_back(identityKey(identity));
  }
  const auto comesFirst = [cniHasIdentity = !beforeNodes.empty()](const AddonConfig& addon) {
    return addon.name == kCniAddon || (cniHasIdentity && addon.name == kIdentityAddon);
  };
  for (const auto& addon : addons) {
    if (comesFirst(addon)) beforeNodes.push_back(BIVY_TRY(addAddon(builder, addon, {})));
  }
  const auto capacity = BIVY_TRY(addCapacity(builder, network, nodeRole, beforeNodes));
  for (const auto& addon : addons) {
    if (!comesFirst(addon)) BIVY_TRY(addAddon(builder, addon, concat(capacity, identities)));
  }
  return {};
}

}  // namespace bivy::eks
