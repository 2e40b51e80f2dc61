#pragma once

// The provider's own kinds. In a spec, a member that is named after a kind holds the key of a
// needed part.

#include "plugins/aws/ec2.hpp"
#include "plugins/aws/iam.hpp"
#include "plugins/eks/config.hpp"

namespace bivy::eks {

inline constexpr const char* kProvider = "eks";

/// A plan has one part of either kind, whose key is the kind's name too.
inline constexpr const char* kCluster = "cluster";
inline constexpr const char* kFoundCluster = "found-cluster";

inline constexpr const char* kNodeGroup = "node-group";
inline constexpr const char* kFargateProfile = "fargate-profile";
inline constexpr const char* kAddon = "addon";
inline constexpr const char* kAccessEntry = "access-entry";
inline constexpr const char* kAccessPolicy = "access-policy";
inline constexpr const char* kPodIdentity = "pod-identity";
inline constexpr const char* kOidcProvider = "oidc-provider";
inline constexpr const char* kLogGroup = "log-group";
inline constexpr const char* kLogRetention = "log-retention";
inline constexpr const char* kLaunchTemplate = "launch-template";
inline constexpr const char* kKeyPair = "key-pair";
inline constexpr const char* kSshGroup = "ssh-group";
inline constexpr const char* kSshRule = "ssh-rule";

/// How the key of a node group begins.
inline constexpr const char* kNodesKeyPrefix = "nodes-";

/// On the VPC, so that the cluster's debris can be told from a neighbour's after the cluster is
/// gone.
inline constexpr const char* kClusterNameTag = "eks.bivy.dev/cluster";

inline constexpr const char* kNameClashAdvice =
    "pass --unique-names, which appends the start of the uid, or leave clusterName out";

/// Subnets of the plan, or ones that are only borrowed.
struct Subnets {
  Names parts;
  Names borrowed;
  /// The VPC of the borrowed ones. With none listed, all of its subnets that EKS can use.
  std::optional<std::string> vpcId;
  /// Only those that give instances a public address, or only the others.
  std::optional<bool> isPublic;
  /// Only those in these zones.
  Names zones;
};
BOOST_DESCRIBE_STRUCT(Subnets, (), (parts, borrowed, vpcId, isPublic, zones))

struct ClusterSpec {
  std::string name;
  aws::RoleRef role;
  Subnets subnets;
  /// All that are borrowed, for the outputs.
  std::optional<Subnets> network;
  aws::Tags tags;
  /// The rest of the CreateCluster request.
  JsonObject settings;
};
BOOST_DESCRIBE_STRUCT(ClusterSpec, (), (name, role, subnets, network, tags, settings))

struct FoundClusterSpec {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(FoundClusterSpec, (), (name))

/// A node group, Fargate profile, add-on, access entry or Pod Identity association.
struct MemberSpec {
  /// Empty where EKS chooses it.
  std::string name;
  aws::Tags tags;
  /// What its create request has beside the other members.
  JsonObject settings;
  std::optional<aws::RoleRef> role;
  std::optional<Subnets> subnets;
  std::optional<std::string> launchTemplate;
};
BOOST_DESCRIBE_STRUCT(MemberSpec, (), (name, tags, settings, role, subnets, launchTemplate))

struct AccessPolicySpec {
  std::string accessEntry;
  /// An ARN or a name.
  std::string policy;
  Names namespaces;
};
BOOST_DESCRIBE_STRUCT(AccessPolicySpec, (), (accessEntry, policy, namespaces))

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
  /// Absent if the VPC is borrowed.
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
  /// With one of the user's, EKS adds nothing to the user data.
  std::optional<std::string> ami;
  std::optional<std::string> verbatim;
  Names commands;
  JsonObject bottlerocket;
  StringMap labels;
  std::vector<Taint> taints;
};
BOOST_DESCRIBE_STRUCT(Bootstrap, (),
                      (family, ami, verbatim, commands, bottlerocket, labels, taints))

struct LaunchTemplateSpec {
  Bootstrap bootstrap;
  std::optional<VolumeConfig> volume;
  std::optional<std::string> keyName;
  std::optional<std::string> keyPair;
  std::optional<std::string> sshGroup;
  Names securityGroupIds;
  bool allowImdsV1 = false;
  /// For the template, and for what is launched from it.
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(LaunchTemplateSpec, (),
                      (bootstrap, volume, keyName, keyPair, sshGroup, securityGroupIds, allowImdsV1,
                       tags))

/// A name with the uid in it cannot be a stranger's next; any other can.
inline bool isUserNamed(const std::string& clusterName, const std::string& uid) {
  return clusterName.find(shortUid(uid)) == std::string::npos;
}

/// The mark of a part that is made after its cluster, goes before it and lives within its terms.
inline Mark withoutTerms(Mark mark) {
  mark.terms.reset();
  return mark;
}

inline aws::Tags tagsOf(const Mark& mark, aws::Tags usersTags) {
  auto tags = aws::tagsOf(mark);
  tags.merge(usersTags);
  return tags;
}

/// An output of the cluster, which `request` needs.
inline std::string clusterOutput(const PartRequest& request, std::string_view name) {
  return std::string(request.needs.at(kCluster).outputs.at(name).as_string());
}

aws::Kinds clusterKinds();
/// What lives inside a cluster.
aws::Kinds memberKinds();
/// Access policies and the OIDC provider.
aws::Kinds accessKinds();
aws::Kinds logKinds();
/// Launch templates, and the keys and groups that they name.
aws::Kinds launchKinds();

/// All of these, the shared ones that a plan uses, and those of debris.
aws::Kinds allKinds();

}  // namespace bivy::eks
