#pragma once

#include "agents/server/crash_log.hpp"
#include "agents/server/metrics.hpp"
#include "core/host/catalog.hpp"

#include <map>
#include <memory>

namespace bivy::server {

/// Wraps the catalog's providers for any thread. Each call is counted, and enters the crash log.
class Plugins final : public Providers {
 public:
  /// The arguments must outlive this object.
  Plugins(Catalog& catalog, const Clock& clock, CrashLog& crashLog, Metrics& metrics)
      : catalog_(catalog), clock_(clock), crashLog_(crashLog), metrics_(metrics) {}

  Result<Provider*> find(const std::string& name) override;
  std::vector<std::string> names() const;

 private:
  class Monitored;

  Catalog& catalog_;
  const Clock& clock_;
  CrashLog& crashLog_;
  Metrics& metrics_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Provider>> loaded_;
};

}  // namespace bivy::server
