#include "core/host/plugin.hpp"

#include "core/host/call_host.hpp"
#include "core/model/text.hpp"

#include <bivy/encoding.hpp>
#include <bivy/wire.hpp>

#include <dlfcn.h>

#include <cstring>

struct bivy_call {
  bivy::Host& host;
  /// This is called with the `Date` of each response, unless the request was `direct`.
  std::function<void(bivy::Time)> onServerTime;
};

namespace bivy {
namespace {

constexpr const char* kEntry = "bivy_plugin_init";

std::int32_t hostHttp(bivy_call* call, bivy_bytes text, bivy_bytes body, bivy_buffer* reply,
                      bivy_buffer* replyBody) noexcept {
  *replyBody = {};
  return wire::answer(reply, [&]() -> Result<Json> {
    auto request = BIVY_TRY(fromJsonText<HttpRequest>(wire::view(text)));
    request.body = wire::view(body);
    auto response = BIVY_TRY(call->host.send(request));
    if (call->onServerTime && !request.direct) {
      if (const auto date = parseHttpDate(valueOf(response.headers, "date")))
        call->onServerTime(*date);
    }
    wire::give(std::move(response.body), replyBody);
    return toJson(response);
  });
}

std::int32_t hostRun(bivy_call* call, bivy_bytes text, bivy_buffer* reply) noexcept {
  return wire::answer(reply, [&]() -> Result<Json> {
    const auto program = BIVY_TRY(fromJsonText<Program>(wire::view(text)));
    return toJson(BIVY_TRY(call->host.run(program)));
  });
}

std::int32_t hostWorkspace(bivy_call* call, bivy_buffer* reply) noexcept {
  return wire::answer(reply,
                      [&]() -> Result<Json> { return Json(BIVY_TRY(call->host.workspace())); });
}

constexpr bivy_host kHost{
    .version = BIVY_ABI_VERSION,
    .size = sizeof(bivy_host),
    .http = hostHttp,
    .log =
        [](bivy_call* call, std::int32_t level, bivy_bytes text) noexcept {
          call->host.log(static_cast<LogLevel>(std::clamp(level, BIVY_LOG_DEBUG, BIVY_LOG_WARNING)),
                         wire::view(text));
        },
    .now = [](bivy_call* call) noexcept { return call->host.now().time_since_epoch().count(); },
    .pause = [](bivy_call* call,
                std::int64_t length) noexcept { call->host.pause(Duration(length)); },
    .cancelled = [](bivy_call* call) noexcept { return call->host.cancelled() ? 1 : 0; },
    .run = hostRun,
    .workspace = hostWorkspace,
};

/// Refuses a declaration that would confine less than its author meant.
Result<> checkDeclarations(const Description& description) {
  for (const auto* keys : {&description.cloudKeys, &description.roleKeys}) {
    for (const auto& key : keys->value()) {
      if (contains(description.scopeKeys, key)) continue;
      return refuse(ErrorClass::Fatal, "it restricts \"{}\", which is not in its scopeKeys", key);
    }
  }
  if (!contains(description.credentialVariables.value(), "")) return {};
  return refuse(ErrorClass::Fatal, "its credentialVariables has an empty prefix");
}

class Plugin final : public Provider {
 public:
  Plugin(const bivy_plugin& table, Http& http, const Clock& clock) : http_(http), clock_(clock) {
    std::memcpy(&table_, &table, std::min<std::size_t>(table.size, sizeof(table_)));
  }

  Result<> describe() {
    description_ =
        withDefaults(BIVY_TRY(invoke(table_.describe, DescribeRequest{}, {.offline = true})));
    BIVY_TRY(checkDeclarations(description_));
    configSchema_ = BIVY_TRY(Schema::parse(description_.configSchema));
    outputsSchema_ = BIVY_TRY(Schema::parse(description_.outputsSchema));
    return {};
  }

  const Description& description() const override { return description_; }
  const Schema& configSchema() const override { return configSchema_; }
  const Schema& outputsSchema() const override { return outputsSchema_; }

  std::optional<Time> cloudTime(const Scope& scope) const override {
    const std::lock_guard lock(mutex_);
    const auto known = timesAtBoot_.find(scope.identity);
    if (known == timesAtBoot_.end()) return std::nullopt;
    return known->second + clock_.now().boot.time_since_epoch();
  }

  /// The last response of a scope call is the cloud's, so every plugin tells the time unasked.
  Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) override {
    std::optional<Time> told;
    auto scope = invoke(table_.scope, request, limits, [&](Time time) {
      const std::lock_guard lock(mutex_);
      told = latestTimeAtBoot_ = time - clock_.now().boot.time_since_epoch();
    });
    const std::lock_guard lock(mutex_);
    if (scope && told) timesAtBoot_[scope->identity] = *told;
    // A plugin that is logged in already sends nothing, even for another region.
    if (scope && latestTimeAtBoot_) timesAtBoot_.try_emplace(scope->identity, *latestTimeAtBoot_);
    return scope;
  }
  Result<Plan> call(const PlanRequest& request, const CallLimits& limits) override {
    auto plan = invoke(table_.plan, request, limits);
    if (plan && table_.update == nullptr) plan->updatable.clear();
    return plan;
  }
  Result<Observation> call(const CreateRequest& request, const CallLimits& limits) override {
    return invoke(table_.create, request, limits);
  }
  Result<Observation> call(const StatusRequest& request, const CallLimits& limits) override {
    return invoke(table_.status, request, limits);
  }
  Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) override {
    return invoke(table_.destroy, request, limits);
  }
  Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) override {
    return invoke(table_.discover, request, limits);
  }
  Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) override {
    return invoke(table_.retag, request, limits);
  }
  Result<UpdateStep> call(const UpdateRequest& request, const CallLimits& limits) override {
    if (table_.update != nullptr) return invoke(table_.update, request, limits);
    return refuse(ErrorClass::Fatal,
                  "an update has begun, and this version of the plugin has none");
  }
  Result<Diagnosis> diagnose(const DiagnoseRequest& request, const CallLimits& limits) override {
    return table_.diagnose == nullptr ? Provider::diagnose(request, limits)
                                      : invoke(table_.diagnose, request, limits);
  }
  Result<Regions> regions(const RegionsRequest& request, const CallLimits& limits) override {
    return table_.regions == nullptr ? Provider::regions(request, limits)
                                     : invoke(table_.regions, request, limits);
  }
  Result<Inventory> inventory(const InventoryRequest& request, const CallLimits& limits) override {
    return table_.inventory == nullptr ? Provider::inventory(request, limits)
                                       : invoke(table_.inventory, request, limits);
  }
  Result<Cost> estimate(const EstimateRequest& request, const CallLimits& limits) override {
    return table_.estimate == nullptr ? Provider::estimate(request, limits)
                                      : invoke(table_.estimate, request, limits);
  }

 private:
  template <class Request>
  Result<typename Request::Reply> invoke(bivy_verb verb, const Request& request,
                                         const CallLimits& limits,
                                         const std::function<void(Time)>& onServerTime = {}) {
    auto reply = wire::catchExceptions([&] {
      CallHost usual(http_, clock_, limits);
      bivy_call call{limits.host == nullptr ? usual : *limits.host, onServerTime};
      wire::Received received;
      const auto status = verb(&call, wire::borrow(serialize(toJson(request))), received.out());
      return wire::read<typename Request::Reply>(status, received);
    });
    if (!reply) reply.error().message = redact(std::move(reply.error().message));
    return reply;
  }

  /// The verbs that lie past the end of an older plugin's table are null here.
  bivy_plugin table_{};
  Http& http_;
  const Clock& clock_;
  Description description_;
  Schema configSchema_;
  Schema outputsSchema_;

  mutable std::mutex mutex_;
  /// Each scope's cloud time at this machine's boot, which a jump of the local clock leaves alone.
  std::map<StringMap, Time> timesAtBoot_;
  std::optional<Time> latestTimeAtBoot_;
};

Result<const bivy_plugin*> openTable(const std::filesystem::path& file) {
  // The library is never unloaded: its threads and thread-local destructors may outlive a handle.
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return refuse(ErrorClass::Fatal, "it is not a shared library that can be loaded: {}",
                  ::dlerror());
  }
  auto* init = reinterpret_cast<decltype(&bivy_plugin_init)>(::dlsym(library, kEntry));
  if (init == nullptr) {
    return refuse(ErrorClass::Fatal, "it is not a bivy plugin: it does not export {}", kEntry);
  }
  const auto* table = init(&kHost);
  if (table == nullptr) {
    return refuse(ErrorClass::Fatal, "it declined ABI version {}; it needs a newer bivy",
                  BIVY_ABI_VERSION);
  }
  if (table->version != BIVY_ABI_VERSION) {
    return refuse(ErrorClass::Fatal,
                  "it is built for ABI version {}, and this bivy has version {}; rebuild it",
                  table->version, BIVY_ABI_VERSION);
  }
  if (table->size < offsetof(bivy_plugin, retag) + sizeof(bivy_verb) ||
      std::ranges::count(std::array{table->describe, table->scope, table->plan, table->create,
                                    table->status, table->destroy, table->discover, table->retag},
                         nullptr) > 0) {
    return refuse(ErrorClass::Fatal, "its table lacks a verb of ABI version {}", BIVY_ABI_VERSION);
  }
  return table;
}

}  // namespace

Description withDefaults(Description description) {
  using Words = std::vector<std::string>;
  const auto fill = [](auto& member, auto value) { member = member.value_or(std::move(value)); };
  const auto ifScopeKey = [&](const std::string& key) {
    return contains(description.scopeKeys, key) ? Words{key} : Words{};
  };
  fill(description.runsPrograms, description.name == "local");
  fill(description.cloudKeys, ifScopeKey("cloud"));
  fill(description.roleKeys, ifScopeKey("assumeRole"));
  fill(description.credentialVariables, Words{"AWS_", "OS_"});
  fill(description.credentialDirectories, Words{"/etc/aws", "/etc/openstack", "/tmp/.aws"});
  fill(description.confinedEnvironment, StringMap{{"AWS_EC2_METADATA_DISABLED", "true"}});
  return description;
}

Result<std::unique_ptr<Provider>> loadPlugin(const std::filesystem::path& file, Http& http,
                                             const Clock& clock) {
  const auto* table =
      BIVY_TRY(wire::catchExceptions([&] { return openTable(std::filesystem::absolute(file)); }));
  auto plugin = std::make_unique<Plugin>(*table, http, clock);
  BIVY_TRY(plugin->describe());
  return plugin;
}

}  // namespace bivy
