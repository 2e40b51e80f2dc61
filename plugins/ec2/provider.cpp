#include "plugins/aws/provider.hpp"
#include "plugins/aws/compute.hpp"
#include "plugins/aws/quotas.hpp"
#include "plugins/ec2/check.hpp"
#include "plugins/ec2/launch.hpp"

#include <bivy/sdk/export.hpp>

namespace bivy::ec2 {
namespace {

constexpr const char* kProvider = "ec2";
constexpr std::string_view kConfigSchema =
#include "plugins/ec2/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/ec2/outputs.schema.json.inc"
    ;

class Ec2Provider final : public aws::AwsProvider<Config> {
 public:
  Ec2Provider() : AwsProvider(kProvider) {
    add(instanceKind());
    add(nodeAccessKind());
    for (auto& kind : aws::attachmentKinds()) add(std::move(kind));
  }

  Result<Description> describe() const override {
    return describeWith("EC2 instances, on their own or as nodes of an EKS cluster", kConfigSchema,
                        kOutputsSchema);
  }

  Result<Plan> plan(Host& host, const Config& config, const PlanRequest& request) override {
    if (!request.scope) return makePlan(config, request, nullptr);
    auto session = BIVY_TRY(open(host, *request.scope));
    return checkInCloud(session, config, request, BIVY_TRY(makePlan(config, request, &session)));
  }

  Result<Diagnosis> diagnose(aws::Session& session) override {
    auto diagnosis = BIVY_TRY(AwsProvider::diagnose(session));
    diagnosis.findings.push_back(aws::checkRoomForInstances(session, kDefaultType, Config{}.count));
    return diagnosis;
  }
};

}  // namespace
}  // namespace bivy::ec2

BIVY_EXPORT_PROVIDER(bivy::ec2::Ec2Provider)
