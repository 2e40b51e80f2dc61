#include "plugins/eks/usage.hpp"

#include "plugins/aws/network.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/plan.hpp"

namespace bivy::eks {
namespace {

using aws::Product;
using aws::Usage;

void addGroup(std::vector<Usage>& usage, const NodeGroupConfig& group, bool isPublic) {
  const auto part = groupKey(group);
  const int count = desiredSize(group);
  if (group.instanceSelector) {
    usage.push_back({Product::Other, "the instances that " + group.name + " selects", 1, part});
  } else if (!group.instanceTypes.empty() || !group.launchTemplate) {
    usage.push_back({Product::Instance, typesOf(group).front(), count, part});
  }
  if (group.launchTemplate) {
    usage.push_back(
        {Product::Other, "what the launch template of " + group.name + " sets", 1, part});
  } else if (count > 0) {
    for (const auto& volume :
         concat({group.volume.value_or(VolumeConfig{})}, group.additionalVolumes)) {
      aws::addVolume(usage,
                     {volume.type, count * volume.size, volume.iops.value_or(0),
                      volume.throughput.value_or(0)},
                     part);
    }
  }
  if (isPublic) usage.push_back({Product::Address, "", count, part});
}

}  // namespace

Result<std::vector<Usage>> usageOf(const Config& config, aws::PriceList& prices) {
  // The plan says how many gateways there are, and whether the cluster is borrowed.
  const auto plan = BIVY_TRY(makePlan(config, {.uid = std::string(32, '0'), .name = "estimate"}));
  const auto has = [&](const char* kind) {
    return std::ranges::count(plan.parts, kind, &PlannedPart::kind) > 0;
  };
  std::vector<Usage> usage;
  for (const auto& part : plan.parts) {
    if (part.kind == kCluster) prices.addCluster(usage, config.version, part.key);
    if (part.kind == aws::kNatGateway.kind) usage.push_back({Product::NatGateway, "", 1, part.key});
    if (part.kind == aws::kAddress.kind) usage.push_back({Product::Address, "", 1, part.key});
    if (part.kind == aws::kVpcEndpoint.kind && part.key != "endpoint.s3") {
      usage.push_back({Product::Other, "an interface endpoint", 1, part.key});
    }
    if (part.kind == kCapability) usage.push_back({Product::Other, "a capability", 1, part.key});
    if (part.kind == kFargateProfile)
      usage.push_back({Product::Other, "pods on Fargate", 1, part.key});
  }
  if (has(kCluster) && config.controlPlaneTier.value_or("standard") != "standard") {
    usage.push_back({Product::Other, "the tier " + *config.controlPlaneTier, 1, kCluster});
  }
  if (config.autoMode) usage.push_back({Product::Other, "the nodes of Auto Mode", 1, kCluster});
  const bool nodesArePublic = has(aws::kInternetGateway.kind) && !has(aws::kNatGateway.kind);
  for (const auto& group : config.nodeGroups) {
    addGroup(usage, group, !group.private_.value_or(!nodesArePublic));
  }
  return usage;
}

}  // namespace bivy::eks
