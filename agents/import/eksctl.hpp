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

/// Translates a whole ClusterConfig, except `karpenter` and the resource's name and annotations.
void translateCluster(const Field& cluster, const Target& config);

/// Translates the VPC, the endpoint and the range of services.
void translateNetwork(const Field& cluster, const Target& config);

/// Writes the range and the zones of a VPC that eksctl makes.
void writeNetworkDefaults(const std::string& region, const Field& zones, const Target& network);

/// Translates a node group, managed or not.
void translateNodeGroup(const Field& group, const Field& cluster, const Target& out);

struct BootOptions {
  std::string clusterName;
  std::string family;
  bool sshAllowed = false;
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
  Field wellKnown;
};
enum class Principal { Node, ServiceAccount };

/// Returns whether the role grants anything.
bool translateRole(const Permissions& permissions, Principal principal, const Target& role);

/// Whether the cluster goes in a VPC that exists.
bool hasExistingNetwork(const Field& vpc);

}  // namespace bivy::import::eksctl
