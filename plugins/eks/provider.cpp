#include "plugins/aws/provider.hpp"

#include "plugins/eks/debris.hpp"
#include "plugins/eks/permissions.hpp"
#include "plugins/eks/plan.hpp"
#include "plugins/eks/portable.hpp"
#include "plugins/eks/usage.hpp"

#include <bivy/sdk/export.hpp>

#include <span>

namespace bivy::eks {
namespace {

constexpr std::string_view kConfigSchema =
#include "plugins/eks/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/eks/outputs.schema.json.inc"
    ;

class EksProvider final : public aws::AwsProvider<Config> {
 public:
  EksProvider() : AwsProvider(kProvider) {
    for (auto& kind : allKinds()) add(std::move(kind));
    for (auto& kind : portableKinds()) add(std::move(kind));
  }

  Result<Description> describe() const override {
    return describeWith("An Amazon EKS cluster with its VPC, roles and node groups", kConfigSchema,
                        kOutputsSchema);
  }

  Result<Plan> plan(Host& host, const Config& config, const PlanRequest& request) override {
    if (!request.scope) return makePlan(config, request);
    auto session = BIVY_TRY(open(host, *request.scope));
    return makePlan(config, request, &session);
  }

  Result<Discovery> discover(aws::Session& session, const aws::UidFilter& uid) override {
    auto discovery = BIVY_TRY(AwsProvider::discover(session, uid));
    const auto firstObject = discovery.found.size();
    addObjects(discovery, session, uid, portableKinds());
    for (auto& object : std::span(discovery.found).subspan(firstObject)) {
      object.before = aws::allOf({aws::kInstanceProfile});
    }
    addDebris(discovery, session, uid);
    return discovery;
  }

  Result<Cost> estimate(Host& host, const Config& config, const EstimateRequest& request) override {
    auto prices = pricesFor(host, request.access);
    return prices.costOf(BIVY_TRY(usageOf(config, prices)));
  }

  Result<Diagnosis> diagnose(aws::Session& session) override {
    auto diagnosis = BIVY_TRY(AwsProvider::diagnose(session));
    for (const auto check : {checkReads, quotaFindings}) {
      std::ranges::move(check(session), std::back_inserter(diagnosis.findings));
    }
    return diagnosis;
  }
};

}  // namespace
}  // namespace bivy::eks

BIVY_EXPORT_PROVIDER(bivy::eks::EksProvider)
