#pragma once

// What the steps of planning share.

#include "plugins/aws/eks/builder.hpp"
#include "plugins/eks/kinds.hpp"

namespace bivy::eks {

inline constexpr const char* kDefaultInstanceType = "m5.large";
inline constexpr int kDefaultGroupSize = 2;
/// A VPC is cut into sixteenths, of which each zone takes two.
inline constexpr int kMostZones = 8;

inline constexpr const char* kClusterPrincipal = "eks.amazonaws.com";
inline constexpr const char* kFargatePrincipal = "eks-fargate-pods.amazonaws.com";

struct PlanBuilder : PartsBuilder {
  PlanBuilder(const Config& of, std::string name, const PlanRequest& forRequest)
      : PartsBuilder{of.tags, of.permissionsBoundary},
        config(of),
        clusterName(std::move(name)),
        request(forRequest) {}

  const Config& config;
  std::string clusterName;
  const PlanRequest& request;
  /// The indices of the usable zones that a new network should take first.
  std::vector<int> preferredZones;

  /// Returns the `kubernetes` of the spec of the part `key`. A part that was made without it gets
  /// it only with an upgrade, so that an unchanged config changes nothing.
  std::optional<std::string> versionToFollow(const std::string& key) const {
    const auto known = request.knownSpecs.find(key);
    const auto cluster = request.knownSpec<ClusterSpec>(kCluster);
    const bool lacksIt = known != request.knownSpecs.end() && !known->second.contains("kubernetes");
    return lacksIt && cluster && cluster->version() == config.version ? std::nullopt
                                                                      : config.version;
  }
};

// The keys of the parts that the items of a config become.
std::string groupKey(const NodeGroupConfig& group);
std::string fargateKey(const FargateProfileConfig& profile);
std::string addonKey(const AddonConfig& addon);
std::string identityKey(const PodIdentityConfig& identity);
std::string entryKey(const AccessEntryConfig& entry);
std::string accessPolicyKey(const AccessEntryConfig& entry, const AccessPolicyConfig& policy);

/// How many nodes the group starts with.
int desiredSize(const NodeGroupConfig& group);

/// The device that a group's `volume` describes.
inline const char* volumeDevice(AmiFamily family) {
  return family == AmiFamily::Bottlerocket ? "/dev/xvdb" : "/dev/xvda";
}

/// Refuses a group for whose image EKS has no release with this version of Kubernetes.
Result<> checkImageFor(const std::string& version, const NodeGroupConfig& group,
                       const std::string& field);

Result<> requireCidrs(const Names& cidrs, const std::string& field);

/// Where a cluster or its nodes go, and what must be there first.
struct Placement {
  Subnets subnets;
  Keys needs;
};

struct Network {
  /// The key of the VPC, if it is the plan's own; else all the subnets that are borrowed.
  std::optional<std::string> vpc;
  std::optional<Subnets> borrowed;
  Placement cluster;
  /// Where nodes go unless they say otherwise.
  Placement nodes;
  /// Each placement is absent if no such subnet is known to reach the internet.
  std::optional<Placement> publics;
  std::optional<Placement> privates;
};

Result<Network> addNetwork(PlanBuilder& builder);

/// Returns the keys of what runs pods from the start: the Fargate profiles, and the node groups
/// that are not empty. Nodes also wait for `nodeNeeds`.
Result<Keys> addCapacity(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole,
                         const Keys& nodeNeeds);

/// Adds all that lives in the cluster.
Result<> addMembers(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole);

}  // namespace bivy::eks
