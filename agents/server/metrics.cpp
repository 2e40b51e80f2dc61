#include "agents/server/metrics.hpp"

#include <prometheus/gauge.h>
#include <prometheus/text_serializer.h>

namespace bivy::server {

Metrics::Family& Metrics::family(const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry_);
}

void Metrics::countProviderCall(const std::string& provider, const std::string& verb,
                                std::optional<ErrorClass> error) {
  const auto errorClass = error ? enumName(*error) : "None";
  providerCalls_.Add({{"provider", provider}, {"verb", verb}, {"error_class", errorClass}})
      .Increment();
}

void Metrics::countRequest(const std::string& method, const std::string& code) {
  requests_.Add({{"method", method}, {"code", code}}).Increment();
}

prometheus::Counter& Metrics::claimsOf(const PoolId& id, bool hit) {
  return claims_.Add({{"pool", id.text()}, {"result", hit ? "hit" : "miss"}});
}

prometheus::Histogram& Metrics::waitsOf(const PoolId& id) {
  return waits_.Add({{"pool", id.text()}},
                    prometheus::Histogram::BucketBoundaries{0.1, 1, 10, 60, 300, 600, 1200, 1800});
}

void Metrics::countClaim(const PoolId& id, bool hit) { claimsOf(id, hit).Increment(); }

void Metrics::observeWait(const PoolId& id, Duration wait) {
  waitsOf(id).Observe(std::chrono::duration<double>(wait).count());
}

void Metrics::forget(const PoolId& id) {
  for (const bool hit : {true, false}) claims_.Remove(&claimsOf(id, hit));
  waits_.Remove(&waitsOf(id));
}

std::string Metrics::text() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

std::string gaugeText(std::map<Phase, std::int64_t> live, Duration oldestBlockedDestroy,
                      std::size_t setAside, const std::vector<PoolSummary>& pools) {
  prometheus::Registry registry;
  const auto family = [&](const char* name, const char* help) -> auto& {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  };
  auto& resources = family("bivy_resources", "Live resources, by phase.");
  for (const auto phase :
       {Phase::Pending, Phase::Creating, Phase::Ready, Phase::Failed, Phase::Destroying}) {
    resources.Add({{"phase", enumName(phase)}}, static_cast<double>(live[phase]));
  }
  family("bivy_oldest_blocked_destroy_seconds",
         "How long ago the oldest destroy that is blocked was requested, or 0.")
      .Add({}, std::chrono::duration<double>(oldestBlockedDestroy).count());
  family("bivy_set_aside_calls", "Plugin calls that kept killing the server.")
      .Add({}, static_cast<double>(setAside));

  auto& members = family("bivy_pool_members", "The members of a pool, by state.");
  auto& size = family("bivy_pool_size", "How many unclaimed members a pool is meant to have.");
  auto& waiters = family("bivy_pool_waiters", "Claims that have no member yet.");
  auto& failures = family("bivy_pool_failures", "How many fills have failed in a row.");
  for (const auto& pool : pools) {
    for (const auto& [state, count] : {std::pair{"ready", pool.ready},
                                       {"filling", pool.filling},
                                       {"claimed", pool.claimed},
                                       {"leaving", pool.leaving}}) {
      members.Add({{"pool", pool.text()}, {"state", state}}).Set(count);
    }
    size.Add({{"pool", pool.text()}}).Set(pool.size);
    waiters.Add({{"pool", pool.text()}}).Set(pool.waiting);
    failures.Add({{"pool", pool.text()}}).Set(pool.failures);
  }
  return prometheus::TextSerializer().Serialize(registry.Collect());
}

}  // namespace bivy::server
