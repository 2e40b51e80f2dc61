#pragma once

// config.schema.json, as structs. A member is optional where it matters whether it was given.

#include "plugins/aws/eks/members.hpp"

namespace bivy::karpenter {

using eks::Names;

enum class Identity { PodIdentity, Irsa };
BOOST_DESCRIBE_ENUM(Identity, PodIdentity, Irsa)

enum class CapacityType { OnDemand, Spot, Any };
BOOST_DESCRIBE_ENUM(CapacityType, OnDemand, Spot, Any)

enum class Consolidation { Never, WhenEmpty, WhenUnderutilized };
BOOST_DESCRIBE_ENUM(Consolidation, Never, WhenEmpty, WhenUnderutilized)

struct ControllerConfig {
  std::optional<std::string> version;
  std::optional<std::string> chart;
  JsonObject values;
  Identity identity = Identity::PodIdentity;
  bool interruptionQueue = true;
  Names instanceTypes{"t3.medium"};
};
BOOST_DESCRIBE_STRUCT(ControllerConfig, (),
                      (version, chart, values, identity, interruptionQueue, instanceTypes))

struct BlockDevice {
  std::string device;
  int size = 0;
  std::string type = "gp3";
  std::optional<int> iops;
  std::optional<int> throughput;
  std::optional<bool> encrypted;
  std::optional<std::string> kmsKey;
};
BOOST_DESCRIBE_STRUCT(BlockDevice, (), (device, size, type, iops, throughput, encrypted, kmsKey))

/// All that means nothing with `pool: false`.
struct PoolConfig {
  std::optional<int> nodes;
  Names securityGroups;
  std::optional<std::string> ami;
  std::optional<std::string> amiFamily;
  std::optional<std::string> amiAlias;
  std::optional<std::string> userData;
  Names instanceTypes;
  CapacityType capacityType = CapacityType::OnDemand;
  std::vector<BlockDevice> blockDevices;
  StringMap labels;
  std::vector<eks::Taint> taints;
  StringMap limits;
  Consolidation consolidation = Consolidation::Never;
  std::optional<Duration> consolidateAfter;
  std::optional<Duration> drainTimeout;
  std::string placeholderImage = "public.ecr.aws/eks-distro/kubernetes/pause:3.7";
};
BOOST_DESCRIBE_STRUCT(PoolConfig, (),
                      (nodes, securityGroups, ami, amiFamily, amiAlias, userData, instanceTypes,
                       capacityType, blockDevices, labels, taints, limits, consolidation,
                       consolidateAfter, drainTimeout, placeholderImage))

struct Config : PoolConfig {
  std::string clusterName;
  Names subnetIds;
  bool pool = true;
  ControllerConfig controller;
  eks::RoleConfig nodeRole;
  std::optional<std::string> permissionsBoundary;
  StringMap tags;
};
BOOST_DESCRIBE_STRUCT(Config, (PoolConfig),
                      (clusterName, subnetIds, pool, controller, nodeRole, permissionsBoundary,
                       tags))

}  // namespace bivy::karpenter

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::karpenter::Identity> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::karpenter::CapacityType> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::karpenter::Consolidation> = true;
