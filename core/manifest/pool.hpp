#pragma once

// What is particular to a Pool document. `readManifests` reads its resources like any others.

#include "core/manifest/manifest.hpp"

namespace bivy {

inline constexpr const char* kPoolKind = "Pool";

/// A Pool document, without its resources.
struct PoolManifest : Source {
  PoolId id;
  PoolSpec spec;
  StringMap labels;
};

/// Reads the Pool at `source`. Returns nothing if it has problems.
std::optional<PoolManifest> readPool(const Source& source, const Overrides& overrides,
                                     Problems& problems);

/// Returns what a resource may not have in a pool, which decides how long its members live.
Findings checkPoolResource(const Resource& resource);

/// One pool, with the manifests of its resources.
struct DeclaredPool {
  std::shared_ptr<const PoolManifest> head;
  std::vector<Manifest> manifests;
};

/// Returns the pools that `manifests` belong to, in the order written.
std::vector<DeclaredPool> poolsIn(const std::vector<Manifest>& manifests);

/// Returns the manifests of a new member, with the member's namespace and ttl.
std::vector<Manifest> memberManifests(const Pool& pool, const std::string& member);

}  // namespace bivy
