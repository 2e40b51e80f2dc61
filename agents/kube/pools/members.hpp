#pragma once

// The Resources of a pool's members, as core/policy is to see them.

#include "agents/kube/controller/resource_object.hpp"
#include "core/policy/pool.hpp"

namespace bivy::pods {

/// The Resources that one member has, by their names in the template.
using MemberResources = std::map<std::string, ResourceObject>;

/// Returns the Resources of a pool by member, whether or not the pool lists those members.
Result<std::map<std::string, MemberResources>> listMembers(const kube::Client& client,
                                                           const kube::Key& pool);

/// A member is gone only once it has no Resource, since one that has ended must still be deleted.
policy::Sighting sight(const Member& member, const MemberResources& resources);

/// Sets an annotation on each Resource that lacks it.
Result<> annotate(const kube::Client& client, const MemberResources& resources, const char* key,
                  const std::string& value);

}  // namespace bivy::pods
