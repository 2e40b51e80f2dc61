#pragma once

// The access entry that lets a role's instances join a cluster.

#include "plugins/aws/node_access.hpp"

namespace bivy::ec2 {

/// Both its kind and its key.
using aws::kNodeAccess;
/// Its key where it joins a plan later than the instances, which then lack `kNodeAccessTag`.
inline constexpr const char* kLateNodeAccess = "late-node-access";
/// On the instance that the entry needs. It says which cluster to look in.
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
