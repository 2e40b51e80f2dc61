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

/// The image decides the default type and the size of the root volume, and is not read for this.
std::vector<aws::Usage> usageOf(const Config& config) {
  using aws::Product;
  std::vector<aws::Usage> usage;
  const auto type = config.instanceTypes.empty() ? kDefaultType : config.instanceTypes.front();
  const auto hasRootSize = [](const Volume& each) { return each.device.empty() && each.size; };
  for (int number = 1; number <= config.count; ++number) {
    const auto part = instanceKey(number);
    usage.push_back({Product::Instance, type, 1, part});
    // The subnets of a default VPC give public addresses.
    if (config.publicIp.value_or(config.subnetIds.empty())) {
      usage.push_back({Product::Address, "", 1, part});
    }
    for (const auto& each : config.volumes) {
      if (!each.size) continue;
      aws::addVolume(
          usage, {each.type, *each.size, each.iops.value_or(0), each.throughput.value_or(0)}, part);
    }
    if (std::ranges::none_of(config.volumes, hasRootSize)) {
      usage.push_back({Product::Other, "the image's volumes", 1, part});
    }
  }
  return usage;
}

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

  Result<Cost> estimate(Host& host, const Config& config, const EstimateRequest& request) override {
    return pricesFor(host, request.access).costOf(usageOf(config));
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
