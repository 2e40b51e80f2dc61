#include "plugins/kubernetes/helm.hpp"
#include "plugins/kubernetes/marks.hpp"
#include "plugins/kubernetes/plan.hpp"

#include <bivy/sdk/export.hpp>

namespace bivy::kubernetes {
namespace {

constexpr std::string_view kConfigSchema =
#include "plugins/kubernetes/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/kubernetes/outputs.schema.json.inc"
    ;

class KubernetesProvider final : public sdk::Provider<Config, Session> {
 public:
  KubernetesProvider() {
    for (const char* name : kRemovalOrder) {
      add(std::string_view(name) == kRelease ? releaseKind() : objectKind(name));
    }
  }

  Result<Description> describe() const override {
    auto configSchema = BIVY_TRY(parseJson(kConfigSchema));
    auto outputsSchema = BIVY_TRY(parseJson(kOutputsSchema));
    return Description{.name = kProvider,
                       .version = BIVY_VERSION,
                       .summary = "Helm charts and manifests in a Kubernetes cluster",
                       .configSchema = std::move(configSchema),
                       .outputsSchema = std::move(outputsSchema),
                       .scopeKeys = {kKubeconfigKey, kContextKey, kOwnerKey},
                       // The API server gives up on a request after a minute.
                       .settle = 60s,
                       // A kubeconfig's exec plugin runs in every call, and not through the host.
                       .runsPrograms = true};
  }

  Result<Scope> scope(Host& host, const StringMap& access) override {
    return scopeOf(host, memory_, access);
  }

  Result<Plan> plan(Host& host, const Config& config, const PlanRequest& request) override {
    if (!request.scope) {
      auto offline = BIVY_TRY(makePlan(config, request, nullptr));
      // The kubeconfig is checked last, since it is often an output that is not known yet.
      if (config.kubeconfig && !config.kubeconfig->starts_with("${")) {
        BIVY_TRY(memory_.logins.fromText(*config.kubeconfig, config.context));
      }
      return offline;
    }
    auto connection = BIVY_TRY(Session{host, memory_, *request.scope}.connect());
    BIVY_TRY(connection.confirm());
    return makePlan(config, request, &connection);
  }

  Result<Session> open(Host& host, const Scope& scope) override {
    return Session{host, memory_, scope};
  }

  void takeHints(Session& session, const DiscoverRequest& request) override {
    session.journal = request.journal;
    session.fieldsGoing = request.fieldsGoing;
  }

  Result<Discovery> discover(Session& session, const std::optional<std::string>& uid) override {
    return discoverAll(session, uid);
  }

  Result<Diagnosis> diagnose(Session& session) override {
    auto helm = checkHelm(session.host, kHelmNeed);
    if (helm.severity == Severity::Problem) helm.severity = Severity::Warning;
    return Diagnosis{{std::move(helm)}};
  }

 private:
  Memory memory_;
};

}  // namespace
}  // namespace bivy::kubernetes

BIVY_EXPORT_PROVIDER(bivy::kubernetes::KubernetesProvider)
