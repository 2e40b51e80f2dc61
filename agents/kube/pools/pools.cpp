#include "agents/kube/pools/pools.hpp"

#include "agents/kube/worker.hpp"
#include "core/model/pool.hpp"

#include <thread>

namespace bivy::pods {

void runPools(const PoolContext& context) {
  WorkQueue<kube::Key> queue;
  using PoolOf = std::string (*)(const Json&);
  const auto watch = [&](const kube::Type& type, const kube::Query& query, PoolOf poolOf) {
    // A deletion tells only the key, so each object's pool is remembered.
    std::map<kube::Key, std::string> pools;
    follow(context.client, type, query, [&](const kube::Key& key, const Json* object) {
      if (const auto old = pools.extract(key)) queue.add({key.namespace_, old.mapped()});
      const auto pool = object != nullptr ? poolOf(*object) : "";
      if (!pool.empty()) queue.add({key.namespace_, pools[key] = pool});
    });
  };
  const std::jthread pools(watch, kPools, kube::Query{.metadataOnly = true},
                           [](const Json& pool) { return kube::metadataOf(pool).name; });
  const std::jthread claims(watch, kClaims, kube::Query(),
                            [](const Json& claim) { return kube::textAt(claim, "/spec/pool"); });
  const std::jthread members(
      watch, kResources, kube::Query{.labels = kPoolLabel, .metadataOnly = true},
      [](const Json& resource) { return kube::metadataOf(resource).label(kPoolLabel); });

  runWorker(context.client, queue, [&](const kube::Key& pool) -> Result<Recheck> {
    try {
      return reconcilePool(context, pool);
    } catch (const std::exception& exception) {
      return fail(ErrorClass::Fatal, "the pool {}: {}", pool.text(), exception.what());
    }
  });
}

}  // namespace bivy::pods
