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

std::string Metrics::text() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

std::string gaugeText(std::map<Phase, std::int64_t> live, Duration oldestBlockedDestroy,
                      std::size_t setAside) {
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
  return prometheus::TextSerializer().Serialize(registry.Collect());
}

}  // namespace bivy::server
