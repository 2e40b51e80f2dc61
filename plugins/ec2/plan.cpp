#include "plugins/aws/compute.hpp"
#include "plugins/aws/limits.hpp"
#include "plugins/ec2/config.hpp"

#include <algorithm>
#include <set>

namespace bivy::ec2 {
namespace {

/// EC2 allows fifty. The rest are for the mark, its labels, a name and the cluster's tag.
constexpr std::size_t kMostTags = 30;
constexpr std::size_t kLongestTagKey = 127;

Result<> checkTags(const StringMap& tags) {
  if (tags.size() > kMostTags) {
    return invalidField("tags", fmt::format("give at most {}", kMostTags));
  }
  for (const auto& [key, value] : tags) {
    if (key.empty() || key.size() > kLongestTagKey) {
      return invalidField("tags", fmt::format("a key needs 1 to {} characters", kLongestTagKey));
    }
    if (key.starts_with("aws:") || key.starts_with("bivy.dev/")) {
      return invalidField("tags", fmt::format("the prefix of {} is reserved; use another", key));
    }
  }
  return {};
}

Result<> checkVolumes(const std::vector<Volume>& volumes) {
  std::set<std::string> devices;
  for (const auto& volume : volumes) {
    const auto field = fmt::format("volumes[{}]", devices.size());
    if (!devices.insert(volume.device).second) {
      return invalidField(field, "an earlier volume has the same device; give each its own");
    }
    BIVY_TRY(aws::checkVolume(
        {volume.type, volume.size, volume.iops, volume.throughput, volume.device.empty()}, field));
  }
  return {};
}

Result<> checkCluster(const Config& config) {
  if (config.instanceProfile.empty()) {
    return invalidField(
        "cluster", "a node needs instanceProfile, such as its cluster's iamInstanceProfileArn");
  }
  if (config.subnetIds.empty()) {
    return invalidField("cluster", "a node needs subnetIds in its cluster's VPC");
  }
  return aws::checkNodeLabels(config.cluster->labels, "cluster.labels");
}

Result<> check(const Config& config) {
  if (config.ami.empty() == config.amiParameter.empty()) {
    return invalidField("ami", "give one of ami and amiParameter");
  }
  BIVY_TRY(checkTags(config.tags));
  BIVY_TRY(checkVolumes(config.volumes));
  if (config.cluster) BIVY_TRY(checkCluster(config));
  return aws::withoutValue(userDataOf(config));
}

/// The part is planned even if the role has an entry: that may go before the instances are up.
Result<> addNodeAccess(Plan& plan, const Config& config, const PlanRequest& request,
                       aws::Session* session) {
  const NodeAccessSpec spec{config.cluster->name, config.instanceProfile};
  auto& first = plan.parts.front();
  // An instance that was planned without the part must keep its spec.
  const bool late = request.knows(first.key) && !request.knows(kNodeAccess);
  const char* key = late ? kLateNodeAccess : kNodeAccess;
  if (!request.knows(key)) {
    const auto access =
        session == nullptr ? Access::Granted : BIVY_TRY(lookUpAccess(*session, spec));
    if (access == Access::ByConfigMap) {
      plan.warnings.push_back(
          fmt::format("{} takes no access entries, so nodes join only if aws-auth maps their role",
                      spec.cluster));
      return {};
    }
    if (late && access == Access::Granted) return {};
  }
  if (!late) first.spec["tags"].as_object()[kNodeAccessTag] = spec.cluster;
  plan.parts.push_back({.key = key,
                        .kind = kNodeAccess,
                        .spec = sdk::toObject(spec),
                        .needs = {first.key},
                        .userNamed = true});
  return {};
}

}  // namespace

Result<Plan> makePlan(const Config& config, const PlanRequest& request, aws::Session* session) {
  BIVY_TRY(check(config));
  Plan plan;
  InstanceSpec spec = config;
  for (int number = 1; number <= config.count; ++number) {
    plan.parts.push_back({instanceKey(number), aws::kInstanceKind, sdk::toObject(spec)});
    if (!spec.subnetIds.empty()) std::ranges::rotate(spec.subnetIds, spec.subnetIds.begin() + 1);
  }
  plan.outputs["region"] = session == nullptr ? "" : session->client.identity().region;
  for (const std::string output :
       {"id", "privateIp", "publicIp", "privateDnsName", "instanceType", "subnetId"}) {
    auto& list = plan.outputs[output + 's'].emplace_array();
    for (const auto& part : plan.parts) list.push_back(partOutput(part.key, output));
  }
  if (config.cluster && config.cluster->accessEntry) {
    BIVY_TRY(addNodeAccess(plan, config, request, session));
  }
  return plan;
}

}  // namespace bivy::ec2
