#pragma once

// eksctl's ClusterConfig as the config of the eks provider. docs/import.md lists the fields.

#include "agents/import/slot.hpp"

namespace bivy::import::eksctl {

inline constexpr const char* kApiVersion = "eksctl.io/v1alpha5";
inline constexpr const char* kDefaultCidr = "192.168.0.0/16";

inline constexpr const char* kAl2023 = "AmazonLinux2023";
inline constexpr const char* kAl2 = "AmazonLinux2";
inline constexpr const char* kBottlerocket = "Bottlerocket";

// AWS managed policies. eksctl gives the first two to every cluster and node, and bivy does not.
inline constexpr const char* kClusterPolicy = "AmazonEKSVPCResourceController";
inline constexpr const char* kNodePolicy = "AmazonSSMManagedInstanceCore";
inline constexpr const char* kEbsPolicy = "service-role/AmazonEBSCSIDriverPolicy";
inline constexpr const char* kEfsPolicy = "service-role/AmazonEFSCSIDriverPolicy";

/// Returns whether `manifest` has been written.
bool translate(const Field& cluster, Document& manifest);

/// The same for the second resource that a `karpenter` section comes to. Call it after `translate`.
bool translateKarpenter(const Field& cluster, Document& manifest);

/// The whole ClusterConfig, but for `karpenter` and what names and annotates the resource.
void translateCluster(const Field& cluster, const Slot& config);

/// The VPC, the endpoint and the range of services.
void translateNetwork(const Field& cluster, const Slot& config);

/// The range and the zones of a VPC that eksctl makes.
void writeNetworkDefaults(const std::string& region, const Field& zones, const Slot& network);

/// Managed and unmanaged groups alike.
void translateNodeGroup(const Field& group, const Field& cluster, const Slot& out);

struct Boot {
  std::string clusterName;
  std::string family;
  bool sshAllowed = false;
};

/// What a group's nodes run, or are told, when they start.
void translateBoot(const Field& group, const Boot& boot, const Slot& out);

/// The sources of a role's permissions, whose names differ from place to place.
struct Permissions {
  Field roleArn;
  Field policyArns;
  Field policyDocument;
  Field boundary;
  /// A mapping of flags such as `autoScaler: true`.
  Field wellKnown;
};
enum class Holder { Node, ServiceAccount };

/// Returns whether it grants anything.
bool translateRole(const Permissions& permissions, Holder holder, const Slot& role);

/// Whether the cluster goes in a VPC that exists.
bool hasExistingNetwork(const Field& vpc);

}  // namespace bivy::import::eksctl
