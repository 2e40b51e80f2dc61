#pragma once

#include "core/model/record.hpp"

#include <prometheus/counter.h>
#include <prometheus/registry.h>

namespace bivy::server {

/// Counts calls for Prometheus. Any thread may use it.
class Metrics {
 public:
  void countProviderCall(const std::string& provider, const std::string& verb,
                         std::optional<ErrorClass> error);
  void countRequest(const std::string& method, const std::string& code);

  /// Returns the counters in Prometheus's text format.
  std::string text() const;

 private:
  using Family = prometheus::Family<prometheus::Counter>;
  Family& family(const char* name, const char* help);

  prometheus::Registry registry_;
  Family& providerCalls_ =
      family("bivy_provider_calls_total", "Calls into plugins, by provider, verb and error class.");
  Family& requests_ = family("bivy_requests_total", "gRPC calls, by method and status code.");
};

/// Returns the gauges, which are read anew for each scrape, in Prometheus's text format.
std::string gaugeText(std::map<Phase, std::int64_t> live, Duration oldestBlockedDestroy,
                      std::size_t setAside);

}  // namespace bivy::server
