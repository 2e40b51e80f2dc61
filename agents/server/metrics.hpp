#pragma once

#include "core/model/pool.hpp"
#include "core/model/record.hpp"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

namespace bivy::server {

/// Counts calls for Prometheus. Any thread may use it.
class Metrics {
 public:
  void countProviderCall(const std::string& provider, const std::string& verb,
                         std::optional<ErrorClass> error);
  void countRequest(const std::string& method, const std::string& code);

  // Only the writer's thread may call these three.
  void countClaim(const PoolId& id, bool hit);
  void observeWait(const PoolId& id, Duration wait);
  /// Drops the series of a pool that is gone, so that they do not pile up.
  void forget(const PoolId& id);

  /// Returns the counters in Prometheus's text format.
  std::string text() const;

 private:
  using Family = prometheus::Family<prometheus::Counter>;
  Family& family(const char* name, const char* help);
  prometheus::Counter& claimsOf(const PoolId& id, bool hit);
  prometheus::Histogram& waitsOf(const PoolId& id);

  prometheus::Registry registry_;
  Family& providerCalls_ =
      family("bivy_provider_calls_total", "Calls into plugins, by provider, verb and error class.");
  Family& requests_ = family("bivy_requests_total", "gRPC calls, by method and status code.");
  Family& claims_ =
      family("bivy_pool_claims_total", "Claims, by whether a member was ready when they came.");
  prometheus::Family<prometheus::Histogram>& waits_ =
      prometheus::BuildHistogram()
          .Name("bivy_pool_wait_seconds")
          .Help("How long claims waited for the member that they got.")
          .Register(registry_);
};

/// Returns the gauges, which are read anew for each scrape, in Prometheus's text format.
std::string gaugeText(std::map<Phase, std::int64_t> live, Duration oldestBlockedDestroy,
                      std::size_t setAside, const std::vector<PoolSummary>& pools);

}  // namespace bivy::server
