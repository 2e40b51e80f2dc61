#include "agents/server/metrics.hpp"

#include "agents/server/metrics_page.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace bivy::server {
namespace {

using Read = std::function<std::optional<Metrics::Gauges>()>;

class Scraped final : public prometheus::Collectable {
 public:
  explicit Scraped(Read read) : read_(std::move(read)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    auto gauges = read_();
    if (!gauges) return {};
    prometheus::Registry registry;
    const auto family = [&](const char* name, const char* help) -> auto& {
      return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
    };
    auto& resources = family("bivy_resources", "Live resources, by phase.");
    for (const auto phase :
         {Phase::Pending, Phase::Creating, Phase::Ready, Phase::Failed, Phase::Destroying}) {
      resources.Add({{"phase", enumName(phase)}}, static_cast<double>(gauges->live[phase]));
    }
    family("bivy_oldest_blocked_destroy_seconds",
           "How long ago the oldest destroy that is blocked was requested, or 0.")
        .Add({}, std::chrono::duration<double>(gauges->oldestBlockedDestroy).count());
    family("bivy_set_aside_calls", "Plugin calls that kept killing the server.")
        .Add({}, static_cast<double>(gauges->setAside));
    return registry.Collect();
  }

 private:
  Read read_;
};

}  // namespace

struct Metrics::Counters {
  using Family = prometheus::Family<prometheus::Counter>;

  Family& family(const char* name, const char* help) const {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry);
  }

  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  Family& providerCalls =
      family("bivy_provider_calls_total", "Calls into plugins, by provider, verb and error class.");
  Family& requests = family("bivy_requests_total", "gRPC calls, by method and status code.");
};

Metrics::Metrics() : counters_(std::make_unique<Counters>()) {}
Metrics::~Metrics() = default;

void Metrics::countProviderCall(const std::string& provider, const std::string& verb,
                                std::optional<ErrorClass> error) {
  const auto errorClass = error ? enumName(*error) : "None";
  counters_->providerCalls
      .Add({{"provider", provider}, {"verb", verb}, {"error_class", errorClass}})
      .Increment();
}

void Metrics::countRequest(const std::string& method, const std::string& code) {
  counters_->requests.Add({{"method", method}, {"code", code}}).Increment();
}

std::pair<std::shared_ptr<void>, int> Metrics::serve(const std::string& address, Read read) {
  const auto render = [registry = counters_->registry, gauges = Scraped(std::move(read))] {
    const prometheus::TextSerializer serializer;
    return serializer.Serialize(registry->Collect()) + serializer.Serialize(gauges.Collect());
  };
  return serveMetricsPage(address, render);
}

}  // namespace bivy::server
