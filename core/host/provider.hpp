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
class ProgramCall;

/// What one call into a provider may do.
struct CallLimits {
  /// The deadline for sending a mutating request. Without one, the call may only read.
  std::optional<Instant> sendBy;
  bool offline = false;
  std::shared_ptr<const std::atomic<bool>> cancel;
  /// The resource that the call is for, if it is for one.
  std::string uid;
  /// If set, this host serves the plugin in place of `CallHost`, and must enforce these limits.
  Host* host = nullptr;
  /// If set, this wraps each wait for the network or the clock, when no plugin code is running.
  std::function<void(const std::function<void()>& wait)> aroundWait;
  /// Without this, the call runs no program.
  ProgramCall* programs = nullptr;

  bool cancelled() const { return cancel && cancel->load(); }
};

/// A provider as the engine sees it. Calls block, come from several threads, and never throw.
class Provider {
 public:
  virtual ~Provider() = default;

  virtual const Description& description() const = 0;
  virtual const Schema& configSchema() const = 0;
  virtual const Schema& outputsSchema() const = 0;
  /// Returns the cloud's current time, if a `ScopeRequest` for this scope has revealed it.
  virtual std::optional<Time> cloudTime(const Scope& /*scope*/) const { return std::nullopt; }

  virtual Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) = 0;
  virtual Result<Plan> call(const PlanRequest& request, const CallLimits& limits) = 0;
  virtual Result<Observation> call(const CreateRequest& request, const CallLimits& limits) = 0;
  virtual Result<Observation> call(const StatusRequest& request, const CallLimits& limits) = 0;
  virtual Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) = 0;
  virtual Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) = 0;
  virtual Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) = 0;
  /// Call this only for a part that a plan has named as `updatable`.
  virtual Result<UpdateStep> call(const UpdateRequest& request, const CallLimits& limits) = 0;
  /// Runs the provider's own checks for `bivy doctor`. The default has none.
  virtual Result<Diagnosis> diagnose(const DiagnoseRequest& /*request*/,
                                     const CallLimits& /*limits*/) {
    return {};
  }
  /// The default has the one scope that the request's access leads to.
  virtual Result<Regions> regions(const RegionsRequest& request, const CallLimits& limits) {
    return Regions{{BIVY_TRY(call(ScopeRequest{request.access}, limits))}};
  }
  /// Call this only if the description has an `inventoryGroup`.
  virtual Result<Inventory> inventory(const InventoryRequest& /*request*/,
                                      const CallLimits& /*limits*/) {
    return refuse(ErrorClass::Fatal, "the plugin names an inventoryGroup, but lacks that verb");
  }
  /// The default knows nothing of the cost.
  virtual Result<Cost> estimate(const EstimateRequest& /*request*/, const CallLimits& /*limits*/) {
    return {};
  }
};

/// Finds providers by name. Only one thread may use it.
class Providers {
 public:
  virtual ~Providers() = default;

  /// The provider lives as long as this object.
  virtual Result<Provider*> find(const std::string& name) = 0;
};

}  // namespace bivy
