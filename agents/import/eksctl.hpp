#pragma once

// These functions translate eksctl's ClusterConfig into the config of the eks provider.
// docs/import.md lists the fields.

#include "agents/import/target.hpp"

namespace bivy::import::eksctl {

inline constexpr const char* kApiVersion = "eksctl.io/v1alpha5";
inline constexpr const char* kDefaultCidr = "192.168.0.0/16";

inline constexpr const char* kAl2023 = "AmazonLinux2023";
inline constexpr const char* kAl2 = "AmazonLinux2";
inline constexpr const char* kBottlerocket = "Bottlerocket";

// Unlike bivy, eksctl gives the first two of these AWS managed policies to every cluster and node.
inline constexpr const char* kClusterPolicy = "AmazonEKSVPCResourceController";
inline constexpr const char* kNodePolicy = "AmazonSSMManagedInstanceCore";
inline constexpr const char* kEbsPolicy = "service-role/AmazonEBSCSIDriverPolicy";
inline constexpr const char* kEfsPolicy = "service-role/AmazonEFSCSIDriverPolicy";

/// Returns the cluster's manifest, and one more for a `karpenter` section; or none after an error.
std::vector<Document> translate(const Field& cluster);

/// Translates a whole ClusterConfig, except `karpenter`, `gitops` and the resource's name and
/// annotations.
void translateCluster(const Field& cluster, const Target& config);

/// Translates the VPC, the endpoint and the range of services.
void translateNetwork(const Field& cluster, const Target& config);

/// Writes the range and the zones of a VPC that eksctl makes.
void writeNetworkDefaults(const std::string& region, const Field& zones, const Target& network);

enum class GroupType { Managed, SelfManaged };

void translateNodeGroup(const Field& group, GroupType type, const Field& cluster,
                        const Target& out);

/// Translates a group's instance types, volumes and other hardware, and the settings of its Auto
/// Scaling group.
void translateInstances(const Field& group, GroupType type, const Target& out);

/// Translates `iam`, and all that says who may enter the cluster.
void translateAccess(const Field& cluster, const Target& config);
void translateAccessPolicies(const Field& policies, const Target& out);
void translatePodIdentities(const Field& associations, const Target& config);

/// Translates add-ons and capabilities.
void translateAddons(const Field& cluster, const Target& config);

void copyInLowerCase(const Field& from, const Target& to);

struct BootOptions {
  std::string clusterName;
  std::string family;
  bool sshAllowed = false;
  GroupType type = GroupType::Managed;
};

/// Translates what a group's nodes run, or are told, when they start.
void translateBoot(const Field& group, const BootOptions& boot, const Target& out);

/// The sources of a role's permissions, whose names differ from place to place.
struct Permissions {
  Field roleArn;
  Field policyArns;
  Field policyDocument;
  Field boundary;
  /// A mapping of flags such as `autoScaler: true`.
  std::optional<Field> wellKnown;
};
enum class Principal { Node, ServiceAccount };

/// Returns whether the role grants anything.
bool translateRole(const Permissions& permissions, Principal principal, const Target& role);

/// Returns the field of an item of `vpc.subnets` by which that subnet is found. It may not be set.
Field subnetName(const Field& subnet, const Field& vpc);

/// Whether the cluster goes in a VPC that exists.
bool hasExistingNetwork(const Field& vpc);

}  // namespace bivy::import::eksctl
