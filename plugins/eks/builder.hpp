#pragma once

// What the steps of planning share.

#include "plugins/aws/eks/builder.hpp"
#include "plugins/eks/images.hpp"
#include "plugins/eks/kinds.hpp"

namespace bivy::eks {

inline constexpr const char* kDefaultInstanceType = "m5.large";
inline constexpr int kDefaultGroupSize = 2;
/// A VPC is cut into sixteenths, of which each zone takes two.
inline constexpr int kMostZones = 8;

/// How the key of a subnet in a Local Zone begins.
inline constexpr const char* kLocalPrefix = "local-";
inline constexpr const char* kOidcKey = "oidc";
inline constexpr const char* kCniAddon = "vpc-cni";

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

  bool has(const std::string& key) const {
    return std::ranges::count(plan.parts, key, &PlannedPart::key) > 0;
  }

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
std::string accountKey(const ServiceAccountConfig& account);
std::string entryKey(const AccessEntryConfig& entry);
std::string accessPolicyKey(const AccessEntryConfig& entry, const AccessPolicyConfig& policy);

/// How many nodes the group starts with.
int desiredSize(const NodeGroupConfig& group);

/// The types of a group that borrows no template.
inline Names typesOf(const NodeGroupConfig& group) {
  return group.instanceTypes.empty() ? Names{kDefaultInstanceType} : group.instanceTypes;
}

inline std::optional<JsonObject> selectorOf(const NodeGroupConfig& group) {
  return group.instanceSelector ? std::optional(sdk::toObject(*group.instanceSelector))
                                : std::nullopt;
}

bool hasLaunchOptions(const LaunchOptions& options);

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
  /// The keys of the subnets in Local Zones, by zone.
  StringMap localPublics;
  StringMap localPrivates;
};

Result<Network> addNetwork(PlanBuilder& builder);

/// Adds the endpoints of an isolated network, which need the cluster. Nodes then wait for them.
void addEndpoints(PlanBuilder& builder, Network& network);

/// Completes `launch` and adds it, unless the group borrows a template. Returns its key. Without
/// one, pods cannot reach the metadata service, and an account's default can put tags there that
/// EC2 then refuses.
Result<std::optional<std::string>> addTemplate(PlanBuilder& builder, const NodeGroupConfig& group,
                                               const Network& network, LaunchTemplateSpec launch,
                                               const std::string& field);

/// A node group's settled values, whichever type it is.
struct GroupPlan {
  Scaling scaling;
  aws::Tags tags;
  Placement placement;
  PlannedRole role;
};

/// Adds an Auto Scaling group, and what lets its nodes into the cluster. Returns its key.
Result<std::string> addSelfManagedGroup(PlanBuilder& builder, const NodeGroupConfig& group,
                                        const Network& network, const GroupPlan& planned,
                                        const std::string& field);

/// Returns the keys of what runs pods from the start: the Fargate profiles, and the node groups
/// that are not empty. Nodes also wait for `nodeNeeds`.
Result<Keys> addCapacity(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole,
                         const Keys& nodeNeeds);

/// Returns the access entries and policies so far. One of them may be what lets bivy into the
/// cluster.
Keys accessParts(const Plan& plan);

/// Adds access entries, their policies and the entries of aws-auth.
Result<> addAccess(PlanBuilder& builder);

/// Adds service accounts with their roles. Returns their keys, by `namespace:name`.
Result<StringMap> addServiceAccounts(PlanBuilder& builder);

/// Adds fields of an object in the cluster, and its namespace if that may be missing.
std::string addApplied(PlanBuilder& builder, const std::string& key, const AppliedSpec& spec,
                       Keys needs = {});

/// Adds the identity provider, capabilities, and what nodes outside AWS need.
Result<> addExtensions(PlanBuilder& builder, const Keys& capacity);

/// Adds all that lives in the cluster.
Result<> addMembers(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole);

}  // namespace bivy::eks
