#include "plugins/aws/iam.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/kinds.hpp"
#include "plugins/eks/plan.hpp"

#include <bivy/sdk/export.hpp>

namespace bivy::eks {
namespace {

constexpr std::string_view kConfigSchema =
#include "plugins/eks/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/eks/outputs.schema.json.inc"
    ;

class EksProvider final : public sdk::Provider<Config, aws::Session> {
 public:
  EksProvider() {
    for (const auto family :
         {aws::vpcKinds, aws::routingKinds, aws::iamKinds, clusterKinds, debrisKinds}) {
      for (auto& kind : family()) add(std::move(kind));
    }
  }

  Result<Description> describe() const override {
    auto configSchema = BIVY_TRY(parseJson(kConfigSchema));
    auto outputsSchema = BIVY_TRY(parseJson(kOutputsSchema));
    return Description{.name = kProvider,
                       .version = BIVY_VERSION,
                       .summary = "An Amazon EKS cluster with its VPC, roles and node groups",
                       .configSchema = std::move(configSchema),
                       .outputsSchema = std::move(outputsSchema),
                       .scopeKeys = {"region"},
                       .settle = 60s};
  }

  Result<Scope> scope(Host& host, const StringMap& access) override {
    return login_.scope(host, access);
  }

  Result<Plan> plan(Host& /*host*/, const Config& config, const PlanRequest& request) override {
    return makePlan(config, request.name, request.uid);
  }

  Result<aws::Session> open(Host& host, const Scope& scope) override {
    aws::Session session{aws::Client(host, login_, scope), kProvider};
    // Bad credentials then fail a discovery once, and not once for each kind.
    BIVY_TRY(login_.callerFor(host, session.client.identity()));
    return session;
  }

  Result<Discovery> discover(aws::Session& session, const aws::UidFilter& uid) override {
    session.client.shareReads();
    return Provider::discover(session, uid);
  }

 private:
  aws::Login login_;
};

}  // namespace
}  // namespace bivy::eks

BIVY_EXPORT_PROVIDER(bivy::eks::EksProvider)
