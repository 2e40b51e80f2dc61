#pragma once

// What an object says about the Kubernetes clusters that made it or use it. The wordings are those
// of cloud-provider-openstack.

#include <bivy/openstack/reply.hpp>

#include <optional>
#include <set>
#include <string>

namespace bivy::openstack {

/// Users put it on debris that is to stay: as a tag, or as a key of its metadata.
inline constexpr const char* kKeepTag = "bivy.dev/keep";

/// Whether an object has `kKeepTag`, with any value or none.
bool hasKeepTag(const Object& object);

/// Returns the name for a Kubernetes cluster on the resource's servers. It has the whole uid, so
/// that debris can be traced when nothing else is left.
std::string clusterNameOf(const std::string& uid);

/// The cluster, bivy's or not, that a controller wrote into a name, tag or description.
std::optional<std::string> clusterWrittenIn(const std::string& text);

/// The uids of the clusters that an object names, in the places where Kubernetes writes them.
std::set<std::string> clustersNamedBy(const Object& object);

/// The same, if there is just one.
std::optional<std::string> clusterNamedBy(const Object& object);

/// Why a load balancer that names the cluster of `uid` is not that cluster's alone; no value if it
/// is. A controller tags each balancer that its Services use, whoever made it.
std::optional<std::string> reasonToLeaveBalancer(const Object& balancer, const std::string& uid);

/// Whether an object is a part of `uid`, or debris of its cluster that has no `kKeepTag`.
bool belongsTo(const Object& object, const std::string& uid);

/// Whether a load balancer is deleted when `uid` is destroyed.
bool balancerGoesWith(const Object& balancer, const std::string& uid);

}  // namespace bivy::openstack
