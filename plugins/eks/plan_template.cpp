// A node group's launch template, and the parts that it names.

#include "plugins/aws/limits.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/user_data.hpp"

namespace bivy::eks {
namespace {

Result<> checkVolume(const NodeGroupConfig& group, const VolumeConfig& volume,
                     const std::string& field) {
  constexpr int kLinuxSize = 20;
  constexpr int kWindowsSize = 50;
  const auto family = familyOf(group);
  const bool isRoot = family != AmiFamily::Bottlerocket &&
                      volume.device.value_or(volumeDevice(family)) == volumeDevice(family);
  BIVY_TRY(
      aws::checkVolume({volume.type, volume.size, volume.iops, volume.throughput, isRoot}, field));
  const int least = isWindows(family) ? kWindowsSize : kLinuxSize;
  if (isRoot && !group.ami && volume.size < least) {
    return invalidField(field + ".size", fmt::format("the image of {} needs at least {} GiB",
                                                     enumName(family), least));
  }
  if (volume.kmsKey && volume.encrypted == false) {
    return invalidField(field + ".kmsKey", "needs encrypted: true");
  }
  return {};
}

Result<> checkVolumes(const NodeGroupConfig& group, const std::string& field) {
  if (group.volume) BIVY_TRY(checkVolume(group, *group.volume, field + ".volume"));
  std::set<std::string> devices;
  if (group.volume) devices.insert(group.volume->device.value_or(volumeDevice(familyOf(group))));
  for (int index = 0; const auto& volume : group.additionalVolumes) {
    const auto item = fmt::format("{}.additionalVolumes[{}]", field, index++);
    BIVY_TRY(checkVolume(group, volume, item));
    if (!devices.insert(volume.device.value_or("")).second) {
      return invalidField(item + ".device", "another volume has this device");
    }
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

/// EFA works only within a security group that lets its members reach each other both ways.
Keys addEfa(PlanBuilder& builder, const NodeGroupConfig& group, LaunchTemplateSpec& launch) {
  constexpr const char* kRule = "efa-rule";
  if (!builder.has(kRule)) builder.add(kRule, kClusterRule, ClusterRuleSpec{}, {kCluster});
  if (group.placementGroup || group.capacityReservation) return {kRule};
  const auto key = groupKey(group) + ".placement";
  launch.placementGroup = builder.add(key, kPlacementGroup, aws::TagsSpec{builder.tags()}, {},
                                      {builder.addPointer(key, kPointerTag, kPlacementGroup)});
  return {kRule, key};
}

Result<Bootstrap> bootstrapOf(const NodeGroupConfig& group, const std::string& field) {
  Bootstrap bootstrap{.family = familyOf(group),
                      .ami = group.ami,
                      .verbatim = group.userData,
                      .commands = group.preBootstrapCommands,
                      .bottlerocket = group.bottlerocket.value_or(JsonObject{}),
                      .imageParameter = imageParameterOf(group),
                      .kubeletConfig = group.kubeletConfig,
                      .joinCommand = group.bootstrapCommand};
  if (bootstrap.joinsItself()) {
    bootstrap.labels = group.labels;
    bootstrap.taints = group.taints;
  }
  if (auto checked = checkBootstrap(bootstrap); !checked) {
    const auto& [member, message] = std::tie(checked.error().field, checked.error().message);
    return invalidField(member.empty() ? field : fmt::format("{}.{}", field, member), message);
  }
  return bootstrap;
}

}  // namespace

bool hasLaunchOptions(const LaunchOptions& options) {
  return toJson(options) != toJson(LaunchOptions{});
}

Result<std::optional<std::string>> addTemplate(PlanBuilder& builder, const NodeGroupConfig& group,
                                               const Network& network, LaunchTemplateSpec launch,
                                               const std::string& field) {
  if (group.launchTemplate) return std::nullopt;
  const auto key = groupKey(group);
  BIVY_TRY(checkVolumes(group, field));
  launch.bootstrap = BIVY_TRY(bootstrapOf(group, field));
  launch.volume = group.volume;
  launch.securityGroupIds = group.securityGroupIds;
  launch.allowImdsV1 = group.allowImdsV1;
  if (hasLaunchOptions(group)) launch.options = static_cast<const LaunchOptions&>(group);
  if (group.efa || group.selfManaged || group.capacityReservation)
    launch.instanceTypes = typesOf(group);
  if (launch.bootstrap.imageParameter) launch.kubernetes = builder.config.version;

  if (!group.ssh && toJson(launch) == toJson(LaunchTemplateSpec{{.family = familyOf(group)}})) {
    // A group that was made without a template stays so, since a change would replace it.
    if (builder.request.knows(key) && !builder.request.knows(key + ".template"))
      return std::nullopt;
    return builder.add(key + ".template", kLaunchTemplate, LaunchTemplateSpec{}, {}, {kCluster});
  }
  Keys needs{kCluster};
  if (group.ssh) {
    needs =
        concat(needs, BIVY_TRY(addSsh(builder, *group.ssh, network, key, field + ".ssh", launch)));
  }
  if (group.efa) needs = concat(needs, addEfa(builder, group, launch));
  if (launch.profile) needs.push_back(*launch.profile);
  return builder.add(key + ".template", kLaunchTemplate, launch, {}, needs);
}

}  // namespace bivy::eks
