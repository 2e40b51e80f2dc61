#pragma once

// Pools and Claims. core/policy has the rules, and these files carry them out on API objects.

#include "agents/kube/settings.hpp"
#include "core/host/provider.hpp"

namespace bivy::pods {

struct PoolContext {
  const kube::Client& client;
  Runtime& runtime;
  const Settings& settings;
  /// Only their declarations are read.
  Providers& providers;
  RecordSecrets secrets{client, settings.home};
};

/// Reconciles the members and Claims that name `pool`, whether or not that Pool exists. It decides
/// only from what it reads now, and may be cut off after any write.
Result<Recheck> reconcilePool(const PoolContext& context, const kube::Key& pool);

/// Watches Pools, Claims and members, and reconciles one pool at a time. It does not return.
void runPools(const PoolContext& context);

}  // namespace bivy::pods
