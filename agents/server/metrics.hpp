#pragma once

#include "core/model/record.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace bivy::server {

/// Counts calls, and serves the counts to Prometheus. For any thread.
class Metrics {
 public:
  /// What is looked up for each scrape.
  struct Gauges {
    std::map<Phase, std::int64_t> live;
    Duration oldestBlockedDestroy{};
    std::int64_t setAside = 0;
  };

  Metrics();
  ~Metrics();

  void countProviderCall(const std::string& provider, const std::string& verb,
                         std::optional<ErrorClass> error);
  void countRequest(const std::string& method, const std::string& code);

  /// Serves until the result goes. Returns it with the port, and throws if that cannot be had.
  /// `read` is called from one thread, and returns nothing if it cannot tell.
  std::pair<std::shared_ptr<void>, int> serve(const std::string& address,
                                              std::function<std::optional<Gauges>()> read);

 private:
  struct Counters;
  std::unique_ptr<Counters> counters_;
};

}  // namespace bivy::server
