#include "agents/server/plugins.hpp"

#include "core/model/text.hpp"

namespace bivy::server {
namespace {

Failure setAside(std::string_view provider, std::string_view verb) {
  return refuse(ErrorClass::Fatal, "set aside: the plugin {} kept killing the server in `{}`",
                provider, verb);
}

}  // namespace

class Plugins::Monitored final : public Provider {
 public:
  Monitored(Plugins& owner, Provider& plugin) : owner_(owner), plugin_(plugin) {}

  const Description& description() const override { return plugin_.description(); }
  const Schema& configSchema() const override { return plugin_.configSchema(); }
  const Schema& outputsSchema() const override { return plugin_.outputsSchema(); }
  std::optional<Time> cloudTime(const Scope& scope) const override {
    return plugin_.cloudTime(scope);
  }

  Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) override {
    return monitor("scope", request, limits);
  }
  Result<Plan> call(const PlanRequest& request, const CallLimits& limits) override {
    return monitor("plan", request, limits);
  }
  Result<Observation> call(const CreateRequest& request, const CallLimits& limits) override {
    return monitor("create", request, limits);
  }
  Result<Observation> call(const StatusRequest& request, const CallLimits& limits) override {
    return monitor("status", request, limits);
  }
  Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) override {
    return monitor("destroy", request, limits);
  }
  Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) override {
    return monitor("discover", request, limits);
  }
  Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) override {
    return monitor("retag", request, limits);
  }
  Result<UpdateStep> call(const UpdateRequest& request, const CallLimits& limits) override {
    return monitor("update", request, limits);
  }
  Result<Regions> regions(const RegionsRequest& request, const CallLimits& limits) override {
    return monitor("regions", request, limits, &Provider::regions);
  }
  Result<Inventory> inventory(const InventoryRequest& request, const CallLimits& limits) override {
    return monitor("inventory", request, limits, &Provider::inventory);
  }
  Result<Cost> estimate(const EstimateRequest& request, const CallLimits& limits) override {
    return monitor("estimate", request, limits, &Provider::estimate);
  }

 private:
  template <class Request>
  using Verb = Result<typename Request::Reply> (Provider::*)(const Request&, const CallLimits&);

  template <class Request>
  Result<typename Request::Reply> monitor(const char* verb, const Request& request,
                                          const CallLimits& limits,
                                          Verb<Request> method = &Provider::call) {
    const auto& name = description().name;
    CrashLog::Call call{limits.uid, verb};
    // A caller may keep sending a request that is fatal before it is stored.
    if (call.subject.empty()) {
      call.subject =
          fmt::format("{:x}", std::hash<std::string>()(name + serialize(toJson(request))));
    }
    auto logged = limits;
    logged.aroundWait = [&](const auto& wait) { owner_.crashLog_.waitFor(call, wait); };

    Result<typename Request::Reply> reply;
    const auto turn = limits.offline ? CrashLog::Turn::Skip : CrashLog::Turn::Wait;
    const bool ran = owner_.crashLog_.run(call, turn, [&] {
      const bool late = limits.sendBy && owner_.clock_.now().boot > *limits.sendBy;
      reply = late ? refuse(ErrorClass::Transient, "not sent") : (plugin_.*method)(request, logged);
    });
    if (!ran) return setAside(name, verb);
    owner_.metrics_.countProviderCall(name, verb,
                                      reply ? std::nullopt : std::optional(reply.error().class_));
    return reply;
  }

  Plugins& owner_;
  Provider& plugin_;
};

Result<Provider*> Plugins::find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (const auto known = loaded_.find(name); known != loaded_.end()) return known->second.get();
  // The catalog would remember each wrong name, and its error would reveal the server's paths.
  if (const auto installed = names(); !contains(installed, name)) {
    return refuse(ErrorClass::Invalid, "this server has no provider \"{}\"{}", name,
                  didYouMean(name, installed));
  }
  Result<Provider*> plugin = setAside(name, "describe");
  std::ignore = crashLog_.run({name, "describe"}, CrashLog::Turn::Skip,
                              [&] { plugin = catalog_.find(name); });
  if (!plugin) return plugin;
  return (loaded_[name] = std::make_unique<Monitored>(*this, **plugin)).get();
}

std::vector<std::string> Plugins::names() const { return keysOf(catalog_.files()); }

}  // namespace bivy::server
