#include "plugins/eks/builder.hpp"

#include <fnmatch.h>

namespace bivy::eks {
namespace {

constexpr const char* kEfsAddon = "aws-efs-csi-driver";

// These are named as in the EKS API.
struct AddonSettings {
  std::optional<std::string> addonVersion;
  std::optional<std::string> configurationValues;
  std::string resolveConflicts;
};
BOOST_DESCRIBE_STRUCT(AddonSettings, (), (addonVersion, configurationValues, resolveConflicts))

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

/// An add-on's pods get their role when they start, so it waits for its own service accounts.
Result<std::string> addAddon(PlanBuilder& builder, const AddonConfig& addon,
                             const StringMap& accounts, Keys needs) {
  for (const auto& [account, key] : accounts) {
    if (::fnmatch(serviceAccountOf(addon.name).value_or("").c_str(), account.c_str(), 0) == 0) {
      needs.push_back(key);
    }
  }
  const auto& listed = builder.config.addons;
  const auto field = fmt::format(
      "addons[{}]", std::ranges::find(listed, addon.name, &AddonConfig::name) - listed.begin());
  const auto tags = BIVY_TRY(builder.checkedTags(addon.tags, field + ".tags"));
  MemberSpec spec{addon.name, tags,
                  settingsOf(AddonSettings{addon.version, addon.configuration,
                                           upperCase(addon.resolveConflicts)})};
  spec.kubernetes = builder.versionToFollow(addonKey(addon));
  if (!addon.wait) spec.unawaited = true;
  if (addon.role) {
    const auto role = BIVY_TRY(addAddonRole(builder, addon, field + ".role"));
    spec.role = role.ref;
    needs = concat(std::move(needs), role.parts);
  }
  return builder.add(addonKey(addon), kAddon, spec, {kCluster}, needs);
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
    const auto tags = BIVY_TRY(builder.checkedTags(identity.tags, field + ".tags"));
    const MemberSpec spec{.tags = tags, .settings = settingsOf(settings), .role = role.ref};
    keys.push_back(builder.add(key, kPodIdentity, spec, {kCluster}, role.parts));
  }
  return keys;
}

}  // namespace

std::string addonKey(const AddonConfig& addon) { return "addon-" + addon.name; }

std::string identityKey(const PodIdentityConfig& identity) {
  return "identity." + keyWord(accountOf(identity));
}

Result<> addMembers(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole) {
  const auto& config = builder.config;
  if (config.oidcProvider) {
    builder.add(kOidcKey, kOidcProvider, OidcProviderSpec{builder.tags()}, {}, {kCluster});
  }
  BIVY_TRY(addAccess(builder));
  const auto accounts = BIVY_TRY(addServiceAccounts(builder));
  const auto identities = BIVY_TRY(addPodIdentities(builder));

  auto addons = config.addons;
  BIVY_TRY(requireDistinct(addons, "addons", ".name", &AddonConfig::name));
  // Auto Mode has the agent built in.
  const bool lacksAgent = !config.autoMode || !config.nodeGroups.empty();
  if (!identities.empty() && lacksAgent &&
      std::ranges::count(addons, kIdentityAddon, &AddonConfig::name) == 0) {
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
  if (const auto cni = accounts.find("kube-system:aws-node"); cni != accounts.end()) {
    beforeNodes.push_back(cni->second);
  }
  for (const auto& addon : addons) {
    if (!comesFirst(addon)) continue;
    const auto key = BIVY_TRY(addAddon(builder, addon, accounts, {}));
    if (addon.wait) beforeNodes.push_back(key);
  }
  const auto capacity = BIVY_TRY(addCapacity(builder, network, nodeRole, beforeNodes));
  for (const auto& addon : addons) {
    if (!comesFirst(addon))
      BIVY_TRY(addAddon(builder, addon, accounts, concat(capacity, identities)));
  }
  return addExtensions(builder, capacity);
}

}  // namespace bivy::eks
