#pragma once

#include "core/manifest/schema.hpp"
#include "core/model/clock.hpp"

#include <bivy/messages.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace bivy {

class Host;

/// What one call into a provider may do.
struct CallLimits {
  /// Until when it may send a mutating request. Absent: no intent covers it, so it may only read.
  std::optional<Instant> sendBy;
  bool offline = false;
  std::shared_ptr<const std::atomic<bool>> cancel;
  /// The resource that the call is for, if it is for one.
  std::string uid;
  /// Serves the plugin in place of the usual host, and so has to keep these limits itself.
  Host* host = nullptr;
  /// Runs each wait for the network or the clock, during which none of the plugin's code runs.
  std::function<void(const std::function<void()>& wait)> aroundWait;

  bool cancelled() const { return cancel && cancel->load(); }
};

/// A provider as the engine sees it. Calls block, come from several threads, and never throw.
class Provider {
 public:
  virtual ~Provider() = default;

  virtual const Description& description() const = 0;
  virtual const Schema& configSchema() const = 0;
  virtual const Schema& outputsSchema() const = 0;
  /// The time now in a scope that a `ScopeRequest` has returned, if its cloud tells the time.
  virtual std::optional<Time> cloudTime(const Scope& /*scope*/) const { return std::nullopt; }

  virtual Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) = 0;
  virtual Result<Plan> call(const PlanRequest& request, const CallLimits& limits) = 0;
  virtual Result<Observation> call(const CreateRequest& request, const CallLimits& limits) = 0;
  virtual Result<Observation> call(const StatusRequest& request, const CallLimits& limits) = 0;
  virtual Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) = 0;
  virtual Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) = 0;
  virtual Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) = 0;
  /// A provider need not have checks of its own.
  virtual Result<Diagnosis> diagnose(const DiagnoseRequest& /*request*/,
                                     const CallLimits& /*limits*/) {
    return {};
  }
};

/// Providers by name, for one thread.
class Providers {
 public:
  virtual ~Providers() = default;

  /// The provider lives as long as this object.
  virtual Result<Provider*> find(const std::string& name) = 0;
};

}  // namespace bivy
