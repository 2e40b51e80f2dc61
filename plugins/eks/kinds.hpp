#pragma once

// The provider's own kinds. In a spec, a member that is named after a kind holds the key of a
// needed part.

#include "plugins/eks/config.hpp"

namespace bivy::eks {

/// A plan that borrows its cluster has this kind, and key, in place of `kCluster`.
inline constexpr const char* kFoundCluster = "found-cluster";

inline constexpr const char* kLogGroup = "log-group";
inline constexpr const char* kLogRetention = "log-retention";
inline constexpr const char* kKeyPair = "key-pair";
inline constexpr const char* kSshGroup = "ssh-group";
inline constexpr const char* kSshRule = "ssh-rule";
/// A tag on the instance profile that stands for `volumes: delete`. Its key is the kind's name too.
inline constexpr const char* kVolumePolicy = "volume-policy";

inline constexpr const char* kSelfManagedGroup = "self-managed-group";
inline constexpr const char* kGroupMetrics = "group-metrics";
inline constexpr const char* kPlacementGroup = "placement-group";
inline constexpr const char* kClusterRule = "cluster-rule";
inline constexpr const char* kIdentityProvider = "identity-provider";
inline constexpr const char* kAppliedObject = "applied-object";
inline constexpr const char* kMapping = "identity-mapping";

inline constexpr aws::Ec2Type kPlacementGroups{kPlacementGroup,
                                               "placement-group",
                                               "DescribePlacementGroups",
                                               "placementGroupSet",
                                               "groupName",
                                               "group-name",
                                               0};

/// On a profile: the resource has parts of the kind that the value names. See `aws::pointersIn`.
inline constexpr const char* kPointerTag = "eks.bivy.dev/kind";
/// On an instance of a self-managed group, which removes it.
inline constexpr const char* kSelfManagedTag = "eks.bivy.dev/group";

inline constexpr const char* kNameClashAdvice =
    "pass --unique-names, which appends the start of the uid, or leave clusterName out";

/// Returns 33 for the version 1.33.
inline int minorOf(const std::string& version) {
  return std::stoi(version.substr(version.find('.') + 1));
}

struct ClusterSpec {
  std::string name;
  aws::RoleRef role;
  Subnets subnets;
  /// All that are borrowed, for the outputs.
  std::optional<Subnets> network;
  aws::Tags tags;
  /// The rest of the CreateCluster request.
  JsonObject settings;
  std::optional<Preset> preset;
  /// The role of the nodes of Auto Mode.
  std::optional<aws::RoleRef> nodeRole;

  std::optional<std::string> version() const {
    const auto* named = settings.if_contains("version");
    return named == nullptr ? std::nullopt : std::optional(std::string(named->as_string()));
  }
};
BOOST_DESCRIBE_STRUCT(ClusterSpec, (),
                      (name, role, subnets, network, tags, settings, preset, nodeRole))

struct FoundClusterSpec {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(FoundClusterSpec, (), (name))

struct LogGroupSpec {
  std::string clusterName;
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(LogGroupSpec, (), (clusterName, tags))

struct LogRetentionSpec {
  std::string logGroup;
  int days = 0;
};
BOOST_DESCRIBE_STRUCT(LogRetentionSpec, (), (logGroup, days))

struct VolumePolicySpec {
  std::string profile;
};
BOOST_DESCRIBE_STRUCT(VolumePolicySpec, (), (profile))

struct KeyPairSpec {
  std::string publicKey;
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(KeyPairSpec, (), (publicKey, tags))

struct SshSources {
  Names cidrs;
  Names groupIds;
};
BOOST_DESCRIBE_STRUCT(SshSources, (), (cidrs, groupIds))

struct SshGroupSpec {
  /// The key of the VPC's part; absent if the VPC is borrowed.
  std::optional<std::string> vpc;
  /// Here too, so that other sources make another group and no rule has to be revoked.
  SshSources sources;
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(SshGroupSpec, (), (vpc, sources, tags))

struct SshRuleSpec {
  std::string sshGroup;
  SshSources sources;
};
BOOST_DESCRIBE_STRUCT(SshRuleSpec, (), (sshGroup, sources))

/// What a node's user data is made of.
struct Bootstrap {
  AmiFamily family = AmiFamily::AmazonLinux2023;
  std::optional<std::string> ami;
  std::optional<std::string> verbatim;
  Names commands;
  JsonObject bottlerocket;
  StringMap labels;
  std::vector<Taint> taints;
  /// The SSM parameter that names the image, with `<version>` for that of Kubernetes.
  std::optional<std::string> imageParameter;
  std::optional<JsonObject> kubeletConfig;
  /// It replaces the command that joins the cluster.
  std::optional<std::string> joinCommand;

  /// Whether the user data has to join the cluster, as EKS adds nothing to it.
  bool joinsItself() const { return ami || imageParameter; }
};
BOOST_DESCRIBE_STRUCT(Bootstrap, (),
                      (family, ami, verbatim, commands, bottlerocket, labels, taints,
                       imageParameter, kubeletConfig, joinCommand))

struct LaunchTemplateSpec {
  Bootstrap bootstrap;
  std::optional<VolumeConfig> volume;
  std::optional<std::string> keyName;
  std::optional<std::string> keyPair;
  std::optional<std::string> sshGroup;
  Names securityGroupIds;
  bool allowImdsV1 = false;
  /// These tags go on the template, and on what is launched from it.
  aws::Tags tags;
  std::optional<LaunchOptions> options;
  /// The keys of a placement group that is made for it, and of a self-managed group's profile.
  std::optional<std::string> placementGroup;
  std::optional<std::string> profile;
  /// These are set only where the template depends on them.
  std::optional<Names> instanceTypes;
  /// As in `MemberSpec`, beside `imageParameter`.
  std::optional<std::string> kubernetes;
};
BOOST_DESCRIBE_STRUCT(LaunchTemplateSpec, (),
                      (bootstrap, volume, keyName, keyPair, sshGroup, securityGroupIds, allowImdsV1,
                       tags, options, placementGroup, profile, instanceTypes, kubernetes))

struct SelfManagedGroupSpec {
  std::string launchTemplate;
  Subnets subnets;
  Names instanceTypes;
  Scaling scaling;
  SelfManagedConfig options;
  aws::Tags tags;
  /// These three are in the template, and are here so that its update updates the group too.
  std::optional<std::string> kubernetes;
  StringMap labels;
  std::vector<Taint> taints;
  /// As in `MemberSpec`.
  std::optional<JsonObject> selector;
};
BOOST_DESCRIBE_STRUCT(SelfManagedGroupSpec, (),
                      (launchTemplate, subnets, instanceTypes, scaling, options, tags, kubernetes,
                       labels, taints, selector))

struct GroupMetricsSpec {
  std::string group;
  /// With none, all are collected.
  Names metrics;
};
BOOST_DESCRIBE_STRUCT(GroupMetricsSpec, (), (group, metrics))

struct EndpointSpec {
  std::string vpc;
  std::string service;
  /// An interface endpoint has subnets, and a gateway endpoint has route tables.
  Names subnets;
  Names tables;
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(EndpointSpec, (), (vpc, service, subnets, tables, tags))

struct EgressOnlyGatewaySpec {
  std::string vpc;
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(EgressOnlyGatewaySpec, (), (vpc, tags))

/// A rule of the cluster's security group, for all protocols.
struct ClusterRuleSpec {
  /// The range that may come in. With none, the rule lets traffic out to the group itself.
  std::optional<std::string> cidr;
};
BOOST_DESCRIBE_STRUCT(ClusterRuleSpec, (), (cidr))

/// Fields of an object in the plan's own cluster, whether or not that object exists already.
struct AppliedSpec {
  JsonObject object;
  /// The role that a service account is annotated with.
  std::optional<aws::RoleRef> role;
};
BOOST_DESCRIBE_STRUCT(AppliedSpec, (), (object, role))

/// An entry of aws-auth. Just one of the first three is set.
struct MappingSpec {
  /// The ARN may be a user's too.
  std::optional<aws::RoleRef> principal;
  std::optional<std::string> account;
  /// The name of a service-linked role of this account.
  std::optional<std::string> serviceRole;
  std::optional<std::string> username;
  Names groups;
};
BOOST_DESCRIBE_STRUCT(MappingSpec, (), (principal, account, serviceRole, username, groups))

namespace api {
struct Cluster;
}

/// `user` is the YAML that says how to log in.
std::string kubeconfigOf(const api::Cluster& cluster, std::string_view user);

aws::Kinds clusterKinds();
aws::Kinds logKinds();
/// Launch templates, and the keys and groups that they name.
aws::Kinds launchKinds();
/// Auto Scaling groups of nodes, and their metrics.
aws::Kinds selfManagedKinds();
/// The identity provider, and rules of the cluster's security group.
aws::Kinds clusterLinkKinds();
/// Applied objects and entries of aws-auth.
aws::Kinds inClusterKinds();

/// All of these, the shared ones that a plan uses, and those of debris.
aws::Kinds allKinds();

}  // namespace bivy::eks
