#pragma once

#include "plugins/aws/session.hpp"

namespace bivy::eks {

inline constexpr const char* kProvider = "eks";
inline constexpr const char* kCluster = "cluster";
inline constexpr const char* kNodeGroup = "node-group";

/// On the VPC, so that the cluster's debris can be told from a neighbour's after the cluster is
/// gone.
inline constexpr const char* kClusterNameTag = "eks.bivy.dev/cluster";

/// Subnets of the plan, or ones that are only borrowed.
struct Subnets {
  std::vector<std::string> parts;
  std::vector<std::string> borrowed;
};
BOOST_DESCRIBE_STRUCT(Subnets, (), (parts, borrowed))

struct ClusterSpec {
  std::string name;
  std::optional<std::string> version;
  /// The key of a part.
  std::string role;
  Subnets subnets;
};
BOOST_DESCRIBE_STRUCT(ClusterSpec, (), (name, version, role, subnets))

/// Named as in the EKS API.
struct Scaling {
  int minSize = 0;
  int desiredSize = 0;
  int maxSize = 0;
};
BOOST_DESCRIBE_STRUCT(Scaling, (), (minSize, desiredSize, maxSize))

struct NodeGroupSpec {
  std::string name;
  /// The keys of parts.
  std::string cluster;
  std::string role;
  Subnets subnets;
  std::vector<std::string> instanceTypes;
  /// Absent: EKS picks the x86 image that suits the version.
  std::optional<std::string> amiType;
  Scaling scaling;
};
BOOST_DESCRIBE_STRUCT(NodeGroupSpec, (),
                      (name, cluster, role, subnets, instanceTypes, amiType, scaling))

/// A name with the uid in it cannot be a stranger's next; any other can.
inline bool isUserNamed(const std::string& clusterName, const std::string& uid) {
  return clusterName.find(shortUid(uid)) == std::string::npos;
}

/// The cluster and its node groups.
aws::Kinds clusterKinds();

/// What a cluster leaves in a VPC of ours.
aws::Kinds debrisKinds();

}  // namespace bivy::eks
