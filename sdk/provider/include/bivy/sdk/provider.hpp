#pragma once

#include <bivy/host.hpp>
#include <bivy/messages.hpp>
#include <bivy/sdk/kind.hpp>

#include <memory>
#include <vector>

namespace bivy::sdk {

/// The verbs. Authors derive from `Provider`, which implements them.
class Verbs {
 public:
  virtual ~Verbs() = default;

  virtual Result<Description> handle(Host& host, const DescribeRequest& request) = 0;
  virtual Result<Scope> handle(Host& host, const ScopeRequest& request) = 0;
  virtual Result<Plan> handle(Host& host, const PlanRequest& request) = 0;
  virtual Result<Observation> handle(Host& host, const CreateRequest& request) = 0;
  virtual Result<Observation> handle(Host& host, const StatusRequest& request) = 0;
  virtual Result<Removal> handle(Host& host, const DestroyRequest& request) = 0;
  virtual Result<Discovery> handle(Host& host, const DiscoverRequest& request) = 0;
  virtual Result<Retagged> handle(Host& host, const RetagRequest& request) = 0;
  virtual Result<Diagnosis> handle(Host& /*host*/, const DiagnoseRequest& /*request*/) {
    return {};
  }
  virtual Result<Regions> handle(Host& host, const RegionsRequest& request);
  virtual Result<Inventory> handle(Host& /*host*/, const InventoryRequest& /*request*/) {
    return noInventory();
  }
  virtual Result<Cost> handle(Host& /*host*/, const EstimateRequest& /*request*/) { return {}; }
  virtual Result<UpdateStep> handle(Host& /*host*/, const UpdateRequest& request) {
    return refuse(ErrorClass::Fatal, "a {} cannot be updated", request.kind);
  }

 protected:
  static Failure noInventory();
  /// Turns missing credentials into a reply with no scopes.
  static Result<Regions> toRegions(Result<std::vector<Scope>> scopes);
};

/// Adds one kind's listing to `discovery`, or its error to the kinds that could not be listed.
void addListing(Discovery& discovery, std::string kind, Result<std::vector<Found>> listing);

/// A provider: how to reach a cloud, what a config comes to, and a set of kinds.
///
/// `Config` is a struct that Boost.Describe knows. `Session` is whatever the kinds need to reach
/// the cloud during one call. One instance serves all calls, from several threads at once.
template <class Config, class Session>
class Provider : public Verbs {
 public:
  /// `kinds` is filled in from those that were added.
  virtual Result<Description> describe() const = 0;
  virtual Result<Scope> scope(Host& host, const StringMap& access) = 0;
  virtual Result<Plan> plan(Host& host, const Config& config, const PlanRequest& request) = 0;
  /// Changes nothing.
  virtual Result<Session> open(Host& host, const Scope& scope) = 0;

  /// Lists every kind, in the order they were added. Override it to add notices.
  virtual Result<Discovery> discover(Session& session, const std::optional<std::string>& uid) {
    Discovery discovery;
    for (const auto& kind : kinds_) {
      addListing(discovery, kind->info().name, kind->list(session, uid));
    }
    return discovery;
  }

  /// Runs before `discover`. Override it to use the hints of the request.
  virtual void takeHints(Session& /*session*/, const DiscoverRequest& /*request*/) {}

  /// For `bivy doctor`. Changes nothing.
  virtual Result<Diagnosis> diagnose(Session& /*session*/) { return {}; }

  /// For `--all-regions`: with `request.all`, return a scope for each region that is enabled.
  virtual Result<std::vector<Scope>> regions(Host& host, const RegionsRequest& request) {
    return std::vector{BIVY_TRY(scope(host, request.access))};
  }

  /// For `bivy list`, which calls this if `Description::inventoryGroup` is set, and otherwise
  /// `discover`. Changes nothing.
  virtual Result<Inventory> inventory(Session& /*session*/, const InventoryRequest& /*request*/) {
    return noInventory();
  }

  /// For `bivy plan` and `bivy run`. Changes nothing.
  virtual Result<Cost> estimate(Host& /*host*/, const Config& /*config*/,
                                const EstimateRequest& /*request*/) {
    return {};
  }

  void add(std::unique_ptr<Removable<Session>> kind) { kinds_.push_back(std::move(kind)); }

 private:
  Result<Description> handle(Host& /*host*/, const DescribeRequest& /*request*/) final {
    auto description = BIVY_TRY(describe());
    for (const auto& kind : kinds_) description.kinds.push_back(kind->info());
    return description;
  }

  Result<Scope> handle(Host& host, const ScopeRequest& request) final {
    return scope(host, request.access);
  }

  Result<Plan> handle(Host& host, const PlanRequest& request) final {
    const auto config = BIVY_TRY(fromJson<Config>(request.config));
    auto planned = BIVY_TRY(plan(host, config, request));
    for (const auto& part : planned.parts) {
      const auto known = request.knownSpecs.find(part.key);
      if (known == request.knownSpecs.end() || known->second == part.spec) continue;
      const auto* kind = findKind(part.kind);
      if (kind != nullptr && kind->decodeAndCompare(known->second, part.spec)) {
        planned.updatable.push_back(part.key);
      }
    }
    return planned;
  }

  Result<Observation> handle(Host& host, const CreateRequest& request) final {
    return dispatch(host, request, &Removable<Session>::decodeAndCreate);
  }

  Result<Observation> handle(Host& host, const StatusRequest& request) final {
    return dispatch(host, request, &Removable<Session>::decodeAndObserve);
  }

  Result<UpdateStep> handle(Host& host, const UpdateRequest& request) final {
    return dispatch(host, request, &Removable<Session>::decodeAndUpdate);
  }

  Result<Removal> handle(Host& host, const DestroyRequest& request) final {
    return dispatch(host, request, &Removable<Session>::destroy);
  }

  Result<Retagged> handle(Host& host, const RetagRequest& request) final {
    return dispatch(host, request, &Removable<Session>::retag);
  }

  Result<Discovery> handle(Host& host, const DiscoverRequest& request) final {
    auto session = BIVY_TRY(open(host, request.scope));
    takeHints(session, request);
    return discover(session, request.uid);
  }

  Result<Diagnosis> handle(Host& host, const DiagnoseRequest& request) final {
    auto session = BIVY_TRY(open(host, request.scope));
    return diagnose(session);
  }

  Result<Regions> handle(Host& host, const RegionsRequest& request) final {
    return toRegions(regions(host, request));
  }

  Result<Inventory> handle(Host& host, const InventoryRequest& request) final {
    auto session = BIVY_TRY(open(host, request.scope));
    return inventory(session, request);
  }

  Result<Cost> handle(Host& host, const EstimateRequest& request) final {
    return estimate(host, BIVY_TRY(fromJson<Config>(request.config)), request);
  }

  const Removable<Session>* findKind(const std::string& name) const {
    for (const auto& kind : kinds_) {
      if (kind->info().name == name) return kind.get();
    }
    return nullptr;
  }

  template <class Request, class Method>
  Result<typename Request::Reply> dispatch(Host& host, const Request& request, Method method) {
    const auto* kind = findKind(request.kind);
    if (kind == nullptr) {
      return refuse(ErrorClass::Fatal, "this version of the plugin has no kind {}", request.kind);
    }
    auto session = open(host, request.scope);
    if (session) return (kind->*method)(*session, request);
    session.error().refused = true;
    return Failure(session.error());
  }

  std::vector<std::unique_ptr<Removable<Session>>> kinds_;
};

}  // namespace bivy::sdk
