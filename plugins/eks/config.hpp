#pragma once

// config.schema.json, as structs. A member is optional where it matters whether it was given.

#include "plugins/aws/eks/members.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy::eks {

enum class CreationPolicy { Create, IfNotExists, Never };
BOOST_DESCRIBE_ENUM(CreationPolicy, Create, IfNotExists, Never)

enum class VolumePolicy { Ask, Delete };
BOOST_DESCRIBE_ENUM(VolumePolicy, Ask, Delete)

enum class NatMode { None, Single, PerZone };
BOOST_DESCRIBE_ENUM(NatMode, None, Single, PerZone)

enum class SubnetChoice { All, Private };
BOOST_DESCRIBE_ENUM(SubnetChoice, All, Private)

struct NetworkConfig {
  std::optional<std::string> cidr;
  std::optional<int> zones;
  Names availabilityZones;
  std::optional<NatMode> nat;
  std::optional<std::string> vpcId;
  Names subnetIds;
  Names publicSubnetIds;
  Names privateSubnetIds;
  std::optional<SubnetChoice> controlPlaneSubnets;
  Names controlPlaneSubnetIds;
  Names securityGroupIds;
  std::optional<std::string> serviceCidr;
};
BOOST_DESCRIBE_STRUCT(NetworkConfig, (),
                      (cidr, zones, availabilityZones, nat, vpcId, subnetIds, publicSubnetIds,
                       privateSubnetIds, controlPlaneSubnets, controlPlaneSubnetIds,
                       securityGroupIds, serviceCidr))

struct EndpointConfig {
  bool public_ = true;
  std::optional<bool> private_;
  Names publicCidrs;
};
BOOST_DESCRIBE_STRUCT(EndpointConfig, (), (public_, private_, publicCidrs))

struct LogsConfig {
  Names types;
  std::optional<int> retentionDays;
};
BOOST_DESCRIBE_STRUCT(LogsConfig, (), (types, retentionDays))

struct AccessPolicyConfig {
  std::string policy;
  Names namespaces;
};
BOOST_DESCRIBE_STRUCT(AccessPolicyConfig, (), (policy, namespaces))

struct AccessEntryConfig {
  std::string principalArn;
  std::string type = "STANDARD";
  std::optional<std::string> username;
  Names groups;
  std::vector<AccessPolicyConfig> policies;
};
BOOST_DESCRIBE_STRUCT(AccessEntryConfig, (), (principalArn, type, username, groups, policies))

struct AccessConfig {
  std::string mode = "API_AND_CONFIG_MAP";
  std::optional<bool> creatorAdmin;
  std::vector<AccessEntryConfig> entries;
};
BOOST_DESCRIBE_STRUCT(AccessConfig, (), (mode, creatorAdmin, entries))

struct AddonConfig {
  std::string name;
  std::optional<std::string> version;
  std::optional<std::string> configuration;
  std::string resolveConflicts = "overwrite";
  std::optional<RoleConfig> role;
  StringMap tags;
};
BOOST_DESCRIBE_STRUCT(AddonConfig, (), (name, version, configuration, resolveConflicts, role, tags))

struct PodIdentityConfig {
  std::string namespace_;
  std::string serviceAccount;
  RoleConfig role;
  std::optional<std::string> targetRoleArn;
  std::optional<bool> disableSessionTags;
  StringMap tags;
};
BOOST_DESCRIBE_STRUCT(PodIdentityConfig, (),
                      (namespace_, serviceAccount, role, targetRoleArn, disableSessionTags, tags))

struct Selector {
  std::string namespace_;
  std::optional<StringMap> labels;
};
BOOST_DESCRIBE_STRUCT(Selector, (), (namespace_, labels))

struct FargateProfileConfig {
  std::string name;
  std::vector<Selector> selectors;
  StringMap tags;
};
BOOST_DESCRIBE_STRUCT(FargateProfileConfig, (), (name, selectors, tags))

enum class AmiFamily { AmazonLinux2023, AmazonLinux2, Bottlerocket };
BOOST_DESCRIBE_ENUM(AmiFamily, AmazonLinux2023, AmazonLinux2, Bottlerocket)

struct VolumeConfig {
  int size = 20;
  std::string type = "gp3";
  std::optional<int> iops;
  std::optional<int> throughput;
  std::optional<bool> encrypted;
  std::optional<std::string> kmsKey;
};
BOOST_DESCRIBE_STRUCT(VolumeConfig, (), (size, type, iops, throughput, encrypted, kmsKey))

struct SshConfig {
  std::optional<std::string> keyName;
  std::optional<std::string> publicKey;
  Names sourceCidrs;
  Names sourceSecurityGroupIds;
};
BOOST_DESCRIBE_STRUCT(SshConfig, (), (keyName, publicKey, sourceCidrs, sourceSecurityGroupIds))

struct UpdateConfig {
  std::optional<int> maxUnavailable;
  std::optional<int> maxUnavailablePercentage;
};
BOOST_DESCRIBE_STRUCT(UpdateConfig, (), (maxUnavailable, maxUnavailablePercentage))

struct NodeRepairConfig {
  std::optional<bool> enabled;
  std::optional<int> maxUnhealthyNodeThresholdCount;
  std::optional<int> maxUnhealthyNodeThresholdPercentage;
  std::optional<int> maxParallelNodesRepairedCount;
  std::optional<int> maxParallelNodesRepairedPercentage;
};
BOOST_DESCRIBE_STRUCT(NodeRepairConfig, (),
                      (enabled, maxUnhealthyNodeThresholdCount, maxUnhealthyNodeThresholdPercentage,
                       maxParallelNodesRepairedCount, maxParallelNodesRepairedPercentage))

struct NodeGroupConfig {
  std::string name;
  Names instanceTypes;
  std::optional<int> desired;
  std::optional<int> min;
  std::optional<int> max;
  bool spot = false;
  StringMap labels;
  std::vector<Taint> taints;
  StringMap tags;
  std::optional<bool> private_;
  Names availabilityZones;
  Names subnetIds;
  Names securityGroupIds;
  std::optional<AmiFamily> amiFamily;
  std::optional<std::string> ami;
  std::optional<std::string> releaseVersion;
  Names preBootstrapCommands;
  std::optional<std::string> userData;
  std::optional<JsonObject> bottlerocket;
  std::optional<VolumeConfig> volume;
  std::optional<SshConfig> ssh;
  bool allowImdsV1 = false;
  std::optional<TemplateRef> launchTemplate;
  std::optional<RoleConfig> role;
  UpdateConfig updateConfig;
  NodeRepairConfig nodeRepair;
};
BOOST_DESCRIBE_STRUCT(NodeGroupConfig, (),
                      (name, instanceTypes, desired, min, max, spot, labels, taints, tags, private_,
                       availabilityZones, subnetIds, securityGroupIds, amiFamily, ami,
                       releaseVersion, preBootstrapCommands, userData, bottlerocket, volume, ssh,
                       allowImdsV1, launchTemplate, role, updateConfig, nodeRepair))

struct Config {
  std::optional<std::string> version;
  std::optional<std::string> clusterName;
  CreationPolicy creationPolicy = CreationPolicy::Create;
  StringMap tags;
  NetworkConfig network;
  std::optional<EndpointConfig> endpoint;
  LogsConfig logs;
  std::optional<std::string> secretsKeyArn;
  std::optional<std::string> upgradePolicy;
  std::optional<bool> zonalShift;
  std::optional<std::string> controlPlaneTier;
  std::optional<std::string> permissionsBoundary;
  RoleConfig clusterRole;
  RoleConfig nodeRole;
  RoleConfig fargateRole;
  bool oidcProvider = false;
  bool portableKubeconfig = false;
  VolumePolicy volumes = VolumePolicy::Ask;
  AccessConfig access;
  std::vector<AddonConfig> addons;
  std::vector<PodIdentityConfig> podIdentities;
  std::vector<FargateProfileConfig> fargateProfiles;
  std::vector<NodeGroupConfig> nodeGroups;
};
BOOST_DESCRIBE_STRUCT(Config, (),
                      (version, clusterName, creationPolicy, tags, network, endpoint, logs,
                       secretsKeyArn, upgradePolicy, zonalShift, controlPlaneTier,
                       permissionsBoundary, clusterRole, nodeRole, fargateRole, oidcProvider,
                       portableKubeconfig, volumes, access, addons, podIdentities, fargateProfiles,
                       nodeGroups))

}  // namespace bivy::eks

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::CreationPolicy> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::VolumePolicy> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::NatMode> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::SubnetChoice> = true;
