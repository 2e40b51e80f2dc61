#pragma once

// The access entry that lets a role's instances join a cluster.

#include "plugins/aws/node_access.hpp"

namespace bivy::ec2 {

/// This is both the kind and the key of the access entry's part.
using aws::kNodeAccess;
/// The part has this key if it was planned after the instances, which then lack `kNodeAccessTag`.
inline constexpr const char* kLateNodeAccess = "late-node-access";
/// The instance that the entry needs has this tag, which names the cluster to look in.
inline constexpr const char* kNodeAccessTag = "bivy.dev/node-access";

struct NodeAccessSpec {
  std::string cluster;
  std::string instanceProfile;
};
BOOST_DESCRIBE_STRUCT(NodeAccessSpec, (), (cluster, instanceProfile))

enum class Access {
  Missing,
  Granted,
  /// The cluster takes no access entries.
  ByConfigMap,
};

Result<Access> lookUpAccess(aws::Session& session, const NodeAccessSpec& spec);

std::unique_ptr<sdk::Removable<aws::Session>> nodeAccessKind();

}  // namespace bivy::ec2
