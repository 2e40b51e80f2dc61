#pragma once

// What a Pool object declares, and the Resources that a member gets from it.

#include "agents/kube/pools/pools.hpp"
#include "core/model/pool.hpp"

namespace bivy::pods {

struct Declaration {
  PoolSpec spec;
  /// Its revision covers the agents too, since other credentials may lead to another account.
  PoolTemplate template_;
  /// The `spec.agent` of each resource, which the core does not keep.
  JsonArray agents;
};

/// Reads a Pool object with the command line's reader. The error has all of its problems.
Result<Declaration> readDeclaration(const PoolContext& context, const Json& object);

/// Returns a name that leaves room for those of the resources.
std::string newMemberName(const std::string& pool, std::uint64_t random);

/// All members share the Pool's namespace, so their Resources have prefixed names.
inline std::string objectNameOf(const std::string& member, const std::string& resource) {
  return member + '-' + resource;
}

struct NewResource {
  kube::Metadata metadata;
  Json spec;
};

/// Returns the Resources of a member, whose links and references lead to each other.
std::vector<NewResource> resourcesFor(const PoolId& id, const Declaration& declaration,
                                      const std::string& member);

}  // namespace bivy::pods
