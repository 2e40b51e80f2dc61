#pragma once

// The user data of Amazon Linux nodes.

#include <bivy/json.hpp>

#include <string>
#include <vector>

namespace bivy::aws {

inline constexpr std::size_t kLongestUserData = 16384;

inline constexpr std::string_view kNodeConfigType = "application/node.eks.aws";
inline constexpr std::string_view kShellScriptType = "text/x-shellscript; charset=utf-8";

/// What a node must know to join a cluster.
struct Membership {
  std::string clusterName;
  std::string endpoint;
  std::string certificate;
  std::string serviceCidr;
  /// Empty: the node derives it.
  std::string dnsIp;
  std::vector<std::string> kubeletFlags;
};

/// For nodeadm. It is JSON, which is YAML too and leaves no doubt about quoting.
std::string nodeConfig(const Membership& membership);

/// The kubelet's flag for these labels, if there are any.
std::vector<std::string> labelFlags(const StringMap& labels);

struct MimePart {
  std::string_view type;
  std::string text;
};

std::string multipart(const std::vector<MimePart>& parts);

}  // namespace bivy::aws
