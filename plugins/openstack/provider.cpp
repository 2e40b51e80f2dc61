#include "plugins/openstack/config.hpp"
#include "plugins/openstack/diagnosis.hpp"
#include "plugins/openstack/kinds.hpp"

#include <bivy/sdk/export.hpp>

namespace bivy::openstack {
namespace {

constexpr std::string_view kConfigSchema =
#include "plugins/openstack/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/openstack/outputs.schema.json.inc"
    ;

class OpenStackProvider final : public sdk::Provider<Config, Session> {
 public:
  OpenStackProvider() {
    for (auto& each : allKinds()) add(std::move(each));
  }

  Result<Description> describe() const override {
    auto configSchema = BIVY_TRY(parseJson(kConfigSchema));
    auto outputsSchema = BIVY_TRY(parseJson(kOutputsSchema));
    using Words = std::vector<std::string>;
    return Description{.name = kProvider,
                       .version = BIVY_VERSION,
                       .summary = "OpenStack servers with their network, volumes and load balancer",
                       .configSchema = std::move(configSchema),
                       .outputsSchema = std::move(outputsSchema),
                       .scopeKeys = {"cloud", "region"},
                       .settle = 60s,
                       .maxLabels = kMaxLabels,
                       .maxLabelKeyLength = kMaxLabelKeyLength,
                       .runsPrograms = false,
                       .cloudKeys = Words{"cloud"},
                       .roleKeys = Words{},
                       .credentialVariables = Words{"OS_"},
                       .credentialDirectories = Words{"/etc/openstack"},
                       .confinedEnvironment = StringMap{}};
  }

  Result<Scope> scope(Host& host, const StringMap& access) override {
    return login_.scope(host, access);
  }

  Result<std::vector<Scope>> regions(Host& host, const RegionsRequest& request) override {
    return request.all ? login_.scopesOfAllRegions(host, request.access)
                       : Provider::regions(host, request);
  }

  Result<Plan> plan(Host& host, const Config& config, const PlanRequest& request) override {
    BIVY_TRY(checkConfig(config));
    if (!request.scope) return makePlan(config, request);

    auto session = BIVY_TRY(open(host, *request.scope));
    auto plan = makePlan(config, request, BIVY_TRY(checkAgainstCloud(session, config, request)));
    if (const auto borrowed = config.network.borrowed()) {
      plan.outputs["networkId"] = BIVY_TRY(session.resolve(kNetworks, borrowed->network)).id();
      plan.outputs["subnetId"] = BIVY_TRY(session.subnetOf(*borrowed)).id();
    }
    return plan;
  }

  Result<Session> open(Host& host, const Scope& scope) override {
    // Bad credentials then fail a discovery once, and not once for each kind.
    BIVY_TRY(login_.tokenFor(host, scope));
    return Session(host, login_, directory_, scope);
  }

  Result<Discovery> discover(Session& session, const UidFilter& uid) override {
    auto discovery = BIVY_TRY(Provider::discover(session, uid));
    discovery.notices = std::move(session.notices);
    return discovery;
  }

  Result<Diagnosis> diagnose(Session& session) override { return diagnoseProject(session); }

 private:
  Login login_;
  Directory directory_;
};

}  // namespace
}  // namespace bivy::openstack

BIVY_EXPORT_PROVIDER(bivy::openstack::OpenStackProvider)
