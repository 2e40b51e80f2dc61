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

enum class IpFamily { Ipv4, Ipv6 };
BOOST_DESCRIBE_ENUM(IpFamily, Ipv4, Ipv6)

enum class Preset { Eksctl };
BOOST_DESCRIBE_ENUM(Preset, Eksctl)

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
  IpFamily ipFamily = IpFamily::Ipv4;
  bool ipv6Addresses = false;
  bool resourceHostnames = false;
  bool isolated = false;
  Names endpoints;
  Names localZones;
};
BOOST_DESCRIBE_STRUCT(NetworkConfig, (),
                      (cidr, zones, availabilityZones, nat, vpcId, subnetIds, publicSubnetIds,
                       privateSubnetIds, controlPlaneSubnets, controlPlaneSubnetIds,
                       securityGroupIds, serviceCidr, ipFamily, ipv6Addresses, resourceHostnames,
                       isolated, endpoints, localZones))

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

struct MappingConfig {
  std::optional<std::string> arn;
  std::optional<std::string> account;
  std::optional<std::string> emrNamespace;
  std::optional<std::string> username;
  Names groups;
};
BOOST_DESCRIBE_STRUCT(MappingConfig, (), (arn, account, emrNamespace, username, groups))

/// It is named as in the EKS API, but for `name`.
struct IdentityProviderConfig {
  std::string name;
  std::string issuerUrl;
  std::string clientId;
  std::optional<std::string> usernameClaim;
  std::optional<std::string> usernamePrefix;
  std::optional<std::string> groupsClaim;
  std::optional<std::string> groupsPrefix;
  StringMap requiredClaims;
};
BOOST_DESCRIBE_STRUCT(IdentityProviderConfig, (),
                      (name, issuerUrl, clientId, usernameClaim, usernamePrefix, groupsClaim,
                       groupsPrefix, requiredClaims))

struct AccessConfig {
  std::string mode = "API_AND_CONFIG_MAP";
  std::optional<bool> creatorAdmin;
  std::vector<AccessEntryConfig> entries;
  std::vector<MappingConfig> mappings;
  std::optional<IdentityProviderConfig> identityProvider;
};
BOOST_DESCRIBE_STRUCT(AccessConfig, (), (mode, creatorAdmin, entries, mappings, identityProvider))

struct AddonConfig {
  std::string name;
  std::optional<std::string> version;
  std::optional<std::string> configuration;
  std::string resolveConflicts = "overwrite";
  std::optional<RoleConfig> role;
  StringMap tags;
  bool wait = true;
};
BOOST_DESCRIBE_STRUCT(AddonConfig, (),
                      (name, version, configuration, resolveConflicts, role, tags, wait))

struct ServiceAccountConfig {
  std::string namespace_;
  std::string name;
  StringMap labels;
  StringMap annotations;
  std::optional<RoleConfig> role;
  bool roleOnly = false;
  std::optional<std::string> subjectPattern;
  StringMap tags;
};
BOOST_DESCRIBE_STRUCT(ServiceAccountConfig, (),
                      (namespace_, name, labels, annotations, role, roleOnly, subjectPattern, tags))

struct AutoModeConfig {
  Names nodePools{"general-purpose", "system"};
  RoleConfig nodeRole;
};
BOOST_DESCRIBE_STRUCT(AutoModeConfig, (), (nodePools, nodeRole))

struct RemoteNetworksConfig {
  Names nodeCidrs;
  Names podCidrs;
  RoleConfig role;
};
BOOST_DESCRIBE_STRUCT(RemoteNetworksConfig, (), (nodeCidrs, podCidrs, role))

struct CapabilityConfig {
  std::string name;
  std::string type;
  RoleConfig role;
  std::vector<AccessPolicyConfig> policies;
  std::optional<JsonObject> argoCd;
  StringMap tags;
};
BOOST_DESCRIBE_STRUCT(CapabilityConfig, (), (name, type, role, policies, argoCd, tags))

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

BOOST_DEFINE_ENUM_CLASS(AmiFamily, AmazonLinux2023, AmazonLinux2, Bottlerocket, Ubuntu2204,
                        Ubuntu2404, Ubuntu2604, UbuntuPro2204, UbuntuPro2404, UbuntuPro2604,
                        WindowsServer2019CoreContainer, WindowsServer2019FullContainer,
                        WindowsServer2022CoreContainer, WindowsServer2022FullContainer,
                        WindowsServer2025CoreContainer, WindowsServer2025FullContainer)

struct VolumeConfig {
  int size = 20;
  std::string type = "gp3";
  std::optional<int> iops;
  std::optional<int> throughput;
  std::optional<bool> encrypted;
  std::optional<std::string> kmsKey;
  std::optional<std::string> device;
  std::optional<std::string> snapshotId;
};
BOOST_DESCRIBE_STRUCT(VolumeConfig, (),
                      (size, type, iops, throughput, encrypted, kmsKey, device, snapshotId))

struct ReservationConfig {
  std::optional<std::string> preference;
  std::optional<std::string> id;
  std::optional<std::string> resourceGroupArn;
  bool capacityBlock = false;
};
BOOST_DESCRIBE_STRUCT(ReservationConfig, (), (preference, id, resourceGroupArn, capacityBlock))

/// The fields of a node group that only pass into its launch template.
struct LaunchOptions {
  std::vector<VolumeConfig> additionalVolumes;
  bool efa = false;
  std::optional<std::string> placementGroup;
  std::optional<ReservationConfig> capacityReservation;
  bool disablePodImds = false;
  std::optional<bool> ebsOptimized;
  bool detailedMonitoring = false;
  bool enclave = false;
  std::optional<std::string> cpuCredits;
};
BOOST_DESCRIBE_STRUCT(LaunchOptions, (),
                      (additionalVolumes, efa, placementGroup, capacityReservation, disablePodImds,
                       ebsOptimized, detailedMonitoring, enclave, cpuCredits))

struct InstanceSelector {
  std::optional<int> vcpus;
  std::optional<int> memoryMiB;
  int gpus = 0;
  std::string architecture = "x86_64";
};
BOOST_DESCRIBE_STRUCT(InstanceSelector, (), (vcpus, memoryMiB, gpus, architecture))

struct SelfManagedConfig {
  std::optional<int> onDemandBase;
  std::optional<int> onDemandPercent;
  std::optional<std::string> spotStrategy;
  std::optional<int> spotPools;
  std::optional<std::string> spotMaxPrice;
  std::optional<bool> capacityRebalance;
  std::optional<int> maxInstanceLifetime;
  Names targetGroupArns;
  Names loadBalancerNames;
  std::optional<Names> metrics;
  std::optional<bool> autoscalerTags;
};
BOOST_DESCRIBE_STRUCT(SelfManagedConfig, (),
                      (onDemandBase, onDemandPercent, spotStrategy, spotPools, spotMaxPrice,
                       capacityRebalance, maxInstanceLifetime, targetGroupArns, loadBalancerNames,
                       metrics, autoscalerTags))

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

/// It is named as in the EKS API.
struct RepairOverride {
  std::string nodeMonitoringCondition;
  std::string nodeUnhealthyReason;
  int minRepairWaitTimeMins = 0;
  std::string repairAction;
};
BOOST_DESCRIBE_STRUCT(RepairOverride, (),
                      (nodeMonitoringCondition, nodeUnhealthyReason, minRepairWaitTimeMins,
                       repairAction))

struct NodeRepairConfig {
  std::optional<bool> enabled;
  std::optional<int> maxUnhealthyNodeThresholdCount;
  std::optional<int> maxUnhealthyNodeThresholdPercentage;
  std::optional<int> maxParallelNodesRepairedCount;
  std::optional<int> maxParallelNodesRepairedPercentage;
  std::vector<RepairOverride> nodeRepairConfigOverrides;
};
BOOST_DESCRIBE_STRUCT(NodeRepairConfig, (),
                      (enabled, maxUnhealthyNodeThresholdCount, maxUnhealthyNodeThresholdPercentage,
                       maxParallelNodesRepairedCount, maxParallelNodesRepairedPercentage,
                       nodeRepairConfigOverrides))

struct NodeGroupConfig : LaunchOptions {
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
  std::optional<InstanceSelector> instanceSelector;
  std::optional<SelfManagedConfig> selfManaged;
  Names localZones;
  std::optional<JsonObject> kubeletConfig;
  std::optional<std::string> bootstrapCommand;
};
BOOST_DESCRIBE_STRUCT(NodeGroupConfig, (LaunchOptions),
                      (name, instanceTypes, desired, min, max, spot, labels, taints, tags, private_,
                       availabilityZones, subnetIds, securityGroupIds, amiFamily, ami,
                       releaseVersion, preBootstrapCommands, userData, bottlerocket, volume, ssh,
                       allowImdsV1, launchTemplate, role, updateConfig, nodeRepair,
                       instanceSelector, selfManaged, localZones, kubeletConfig, bootstrapCommand))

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
  std::optional<Preset> preset;
  bool defaultAddons = true;
  std::vector<ServiceAccountConfig> serviceAccounts;
  std::optional<AutoModeConfig> autoMode;
  std::optional<RemoteNetworksConfig> remoteNetworks;
  std::vector<CapabilityConfig> capabilities;
};
BOOST_DESCRIBE_STRUCT(Config, (),
                      (version, clusterName, creationPolicy, tags, network, endpoint, logs,
                       secretsKeyArn, upgradePolicy, zonalShift, controlPlaneTier,
                       permissionsBoundary, clusterRole, nodeRole, fargateRole, oidcProvider,
                       portableKubeconfig, volumes, access, addons, podIdentities, fargateProfiles,
                       nodeGroups, preset, defaultAddons, serviceAccounts, autoMode, remoteNetworks,
                       capabilities))

}  // namespace bivy::eks

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::CreationPolicy> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::VolumePolicy> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::NatMode> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::SubnetChoice> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::IpFamily> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::Preset> = true;
