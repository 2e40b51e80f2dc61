#include "plugins/aws/eks/api.hpp"
#include "plugins/eks/addon_schema.hpp"
#include "plugins/eks/check.hpp"

namespace bivy::eks {
namespace {

using api::isOlder;
using aws::objection;

// These are named as in the EKS API.
struct ClusterVersion {
  std::string clusterVersion;
  bool defaultVersion = false;
  std::string versionStatus;
};
BOOST_DESCRIBE_STRUCT(ClusterVersion, (), (clusterVersion, defaultVersion, versionStatus))

struct AddonConfiguration {
  std::string configurationSchema;
};
BOOST_DESCRIBE_STRUCT(AddonConfiguration, (), (configurationSchema))

/// Returns the versions that a new cluster can have, oldest first.
Result<std::vector<ClusterVersion>> clusterVersions(aws::Session& session) {
  auto versions = BIVY_TRY(api::listIn<ClusterVersion>(
      session, {"DescribeClusterVersions", "GET", {"cluster-versions"}, "clusterVersions"}));
  std::erase_if(versions, [](const auto& each) { return each.versionStatus == "UNSUPPORTED"; });
  if (versions.empty()) return refuse(ErrorClass::Fatal, "EKS lists no versions");
  std::ranges::sort(versions, isOlder, &ClusterVersion::clusterVersion);
  return versions;
}

Result<> checkClusterVersion(const CheckContext& context, const std::string& version) {
  Names all;
  Names standard;
  bool isExtended = false;
  for (const auto& each : BIVY_TRY(clusterVersions(context.session()))) {
    all.push_back(each.clusterVersion);
    if (each.versionStatus != "EXTENDED_SUPPORT") {
      standard.push_back(each.clusterVersion);
    } else if (each.clusterVersion == version) {
      isExtended = true;
    }
  }
  if (std::ranges::count(all, version) == 0) {
    return objection("EKS has no version {} in {}; leave version out, or use one of {}", version,
                     context.region(), fmt::join(all, ", "));
  }
  if (!isExtended) return {};
  const auto advice = fmt::format("leave version out, or use one of {}", fmt::join(standard, ", "));
  if (context.config.upgradePolicy == "standard") {
    return invalidField(
        "upgradePolicy",
        fmt::format("cannot be standard, as {} is in extended support; {}", version, advice));
  }
  context.checks.warn("version", fmt::format("{} is in extended support, for which EKS charges six "
                                             "times the cluster fee; {}",
                                             version, advice));
  return {};
}

/// The version that the cluster has, or will have.
Result<std::string> effectiveVersion(const CheckContext& context) {
  if (context.config.version) return *context.config.version;
  if (context.checks.request.knows(kCluster)) {
    const auto cluster = BIVY_TRY(api::describeCluster(context.session(), context.clusterName));
    if (cluster) return cluster->version;
  }
  for (const auto& each : BIVY_TRY(clusterVersions(context.session()))) {
    if (each.defaultVersion) return each.clusterVersion;
  }
  return refuse(ErrorClass::Fatal, "EKS names no default version");
}

/// Returns the version that would be installed, or nothing if EKS does not say.
Result<std::string> addonVersionOf(const CheckContext& context, const AddonConfig& addon,
                                   const std::string& field) {
  const auto kubernetes = BIVY_TRY(effectiveVersion(context));
  auto version = api::chooseAddonVersion(context.session(), addon.name, addon.version.value_or(""),
                                         kubernetes);
  if (!version && !version.error().field.empty()) version.error().field.insert(0, field + '.');
  return version;
}

Result<> checkAddon(const CheckContext& context, const AddonConfig& addon,
                    const std::string& field) {
  const auto version = BIVY_TRY(addonVersionOf(context, addon, field));
  // YAML is left to EKS, since the type of a plain scalar depends on its parser.
  const auto values = parseJson(addon.configuration.value_or(""));
  if (version.empty() || !values) return {};
  const auto reply = BIVY_TRY(api::send<AddonConfiguration>(
      context.session(), {"DescribeAddonConfiguration",
                          "GET",
                          {"addons", "configuration-schemas"},
                          "",
                          {{"addonName", addon.name}, {"addonVersion", version}}}));
  const auto schema = parseJson(reply.configurationSchema);
  const auto misfit = schema ? findMisfit(*values, *schema) : std::nullopt;
  if (!misfit) return {};
  return invalidField(field + ".configuration",
                      fmt::format("for {} {}, {}", addon.name, version, *misfit));
}

}  // namespace

void checkVersions(const CheckContext& context) {
  auto& checks = context.checks;
  const auto& config = context.config;
  if (config.version) {
    checks.run(kCluster, "version", [&] { return checkClusterVersion(context, *config.version); });
  }
  for (int index = 0; const auto& group : config.nodeGroups) {
    const auto field = fmt::format("nodeGroups[{}]", index++);
    if (group.amiFamily != AmiFamily::AmazonLinux2 && !group.releaseVersion) continue;
    checks.run(groupKey(group), field, [&]() -> Result<> {
      return checkImageFor(BIVY_TRY(effectiveVersion(context)), group, field);
    });
  }
  for (int index = 0; const auto& addon : config.addons) {
    const auto field = fmt::format("addons[{}]", index++);
    checks.run(addonKey(addon), field, [&] { return checkAddon(context, addon, field); });
  }
}

Result<bool> isUnchanged(aws::Session session, const Config& config, const std::string& clusterName,
                         const std::string& part) {
  const auto describe = [&](const char* kind, const std::string& name) {
    return api::describeMember(session, kind, aws::joinId(clusterName, name));
  };
  const auto cluster = BIVY_TRY(api::describeCluster(session, clusterName));
  // EKS upgrades an old cluster by itself, so only a newer version is a sure change.
  if (!cluster || isOlder(cluster->version, config.version.value_or(""))) return false;
  for (const auto& group : config.nodeGroups) {
    if (part != groupKey(group)) continue;
    const auto live = BIVY_TRY(describe(kNodeGroup, group.name));
    return live && (group.instanceTypes.empty() ||
                    std::ranges::is_permutation(group.instanceTypes, live->instanceTypes));
  }
  for (const auto& addon : config.addons) {
    if (part != addonKey(addon)) continue;
    const auto live = BIVY_TRY(describe(kAddon, addon.name));
    const auto version = addon.version.value_or("latest");
    return live &&
           (api::fitsVersion(live->addonVersion, version) ||
            (version.starts_with('v') && !isOlder(live->addonVersion, version))) &&
           parseJson(live->configurationValues).value_or(Json()) ==
               parseJson(addon.configuration.value_or("")).value_or(Json());
  }
  return true;
}

}  // namespace bivy::eks
