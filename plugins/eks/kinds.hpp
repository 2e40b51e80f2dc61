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

  std::optional<std::string> version() const {
    const auto* named = settings.if_contains("version");
    return named == nullptr ? std::nullopt : std::optional(std::string(named->as_string()));
  }
};
BOOST_DESCRIBE_STRUCT(ClusterSpec, (), (name, role, subnets, network, tags, settings))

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
  /// If the user names an image, EKS adds nothing to the user data.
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
  /// These tags go on the template, and on what is launched from it.
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(LaunchTemplateSpec, (),
                      (bootstrap, volume, keyName, keyPair, sshGroup, securityGroupIds, allowImdsV1,
                       tags))

namespace api {
struct Cluster;
}

/// `user` is the YAML that says how to log in.
std::string kubeconfigOf(const api::Cluster& cluster, std::string_view user);

aws::Kinds clusterKinds();
aws::Kinds logKinds();
/// Launch templates, and the keys and groups that they name.
aws::Kinds launchKinds();

/// All of these, the shared ones that a plan uses, and those of debris.
aws::Kinds allKinds();

}  // namespace bivy::eks
