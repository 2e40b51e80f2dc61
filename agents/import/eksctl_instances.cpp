#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <charconv>
#include <cmath>

namespace bivy::import::eksctl {
namespace {

constexpr int kDefaultVolumeSize = 80;

/// Leaves out a flag that is false, which is its default here too.
void copyIfTrue(const Field& from, const Target& to) {
  if (from.flag() == true) to.set(true, from);
}

/// eksctl reads a number with no unit as GiB.
void translateMemory(const Field& memory, const Target& mebibytes) {
  const auto text = memory.text();
  if (text.empty()) return;
  double number = 0;
  const char* end = text.data() + text.size();
  std::string_view unit(std::from_chars(text.data(), end, number).ptr, end);
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  const auto isOneOf = [&](std::initializer_list<const char*> units) {
    return std::ranges::any_of(units, [&](const char* each) { return boost::iequals(unit, each); });
  };
  const int factor =
      isOneOf({"", "g", "gb", "gi", "gib"}) ? 1024 : (isOneOf({"m", "mb", "mi", "mib"}) ? 1 : 0);
  const bool isSize = number * factor >= 1 && number < 1e9;
  if (!isSize) return memory.reject("expected a size such as 8GiB or 512MiB");
  mebibytes.set(std::llround(number * factor), memory);
}

void translateSelector(const Field& selector, const Target& out) {
  if (const auto vcpus = selector["vCPUs"]; vcpus.integer().value_or(0) != 0)
    out["vcpus"].copy(vcpus);
  translateMemory(selector["memory"], out["memoryMiB"]);
  out["gpus"].copy(selector["gpus"]);
  if (const auto architecture = selector["cpuArchitecture"]) {
    out["architecture"].set(Json(architecture.text() == "amd64" ? "x86_64" : architecture.text()),
                            architecture);
  }
  for (const auto* key : {"allow", "deny", "neuron_devices"})
    selector.unsupportedIfSet(key, "list instanceTypes");
}

void translateTypes(const Field& group, std::vector<Field> lists, const Target& out) {
  const auto single = group["instanceType"];
  bool given = single.text() != "mixed" && single;
  if (given) out["instanceTypes"].append(single).copy(single);
  lists.insert(lists.begin(), group["instanceTypes"]);
  for (const auto& types : lists) {
    if (isBlank(types.peek())) continue;
    if (std::exchange(given, true)) types.reject("the instance types are given twice; keep one");
    out["instanceTypes"].copy(types);
  }
  out["spot"].copyFlag(group["spot"]);
  translateSelector(group["instanceSelector"], out["instanceSelector"]);
}

/// Reads the fields that a group and each of its additional volumes share.
void translateVolume(const Field& from, const Target& volume) {
  volume["size"].copy(from["volumeSize"]);
  volume["type"].copy(from["volumeType"]);
  const auto type = from["volumeType"].text();
  if (type == "io1" || type == "io2")
    volume["iops"].set(type == "io1" ? 100 : 3000, from["volumeType"]);
  volume["iops"].copy(from["volumeIOPS"]);
  volume["throughput"].copy(from["volumeThroughput"]);
  volume["encrypted"].copyFlag(from["volumeEncrypted"]);
  volume["kmsKey"].copy(from["volumeKmsKeyID"]);
  volume["device"].copy(from["volumeName"]);
}

void translateVolumes(const Field& group, const Target& out) {
  if (isBlank(group["launchTemplate"].peek())) out["volume"]["size"].set(kDefaultVolumeSize, group);
  translateVolume(group, out["volume"]);
  for (const auto& each : group["additionalVolumes"].items()) {
    const auto volume = out["additionalVolumes"].append(each);
    volume["size"].set(kDefaultVolumeSize, each);
    translateVolume(each, volume);
    volume["snapshotId"].copy(each["snapshotID"]);
  }
}

void translateReservation(const Field& group, const Target& out) {
  const auto reservation = group["capacityReservation"];
  const auto target = reservation["capacityReservationTarget"];
  out["preference"].copy(reservation["capacityReservationPreference"]);
  out["id"].copy(target["capacityReservationID"]);
  out["resourceGroupArn"].copy(target["capacityReservationResourceGroupARN"]);
  if (const auto market = group["instanceMarketOptions"]["marketType"];
      market.text() == "capacity-block") {
    out["capacityBlock"].set(true, market);
  } else if (market) {
    market.reject("expected capacity-block");
  }
}

void translateScalingGroup(const Field& group, const Target& out) {
  const auto options = out["selfManaged"];
  options.set(JsonObject{}, group);
  const auto distribution = group["instancesDistribution"];
  const auto share = distribution["onDemandPercentageAboveBaseCapacity"];
  if (share.integer() == 0) {
    out["spot"].set(true, share);
  } else {
    options["onDemandPercent"].copy(share);
  }
  options["onDemandBase"].copy(distribution["onDemandBaseCapacity"]);
  options["spotStrategy"].copy(distribution["spotAllocationStrategy"]);
  options["spotPools"].copy(distribution["spotInstancePools"]);
  if (const auto price = distribution["maxPrice"])
    options["spotMaxPrice"].set(Json(price.text()), price);
  options["capacityRebalance"].copyFlag(distribution["capacityRebalance"]);
  options["maxInstanceLifetime"].copy(group["maxInstanceLifetime"]);
  options["targetGroupArns"].copy(group["targetGroupARNs"]);
  options["loadBalancerNames"].copy(group["classicLoadBalancerNames"]);
  for (const auto& collection : group["asgMetricsCollection"].items()) {
    collection["granularity"].acceptOnly("1Minute", "Auto Scaling has no other");
    const auto metrics = collection["metrics"];
    if (metrics.items().empty()) options["metrics"].set(JsonArray{}, collection);
    for (const auto& metric : metrics.items()) options["metrics"].append(metric).copy(metric);
  }
  copyIfTrue(group["iam"]["withAddonPolicies"]["autoScaler"], options["autoscalerTags"]);
  copyIfTrue(group["propagateASGTags"], options["autoscalerTags"]);
  out["localZones"].copy(group["localZones"]);
  out["cpuCredits"].copy(group["cpuCredits"]);
  copyIfTrue(group["enclaveEnabled"], out["enclave"]);
}

}  // namespace

void translateInstances(const Field& group, GroupType type, const Target& out) {
  if (type == GroupType::SelfManaged) {
    translateTypes(group, {group["instancesDistribution"]["instanceTypes"]}, out);
    translateScalingGroup(group, out);
  } else {
    translateTypes(group, {}, out);
    group.ignorableIfSet("propagateASGTags",
                         "the autoscaler asks EKS for a managed group's labels and taints");
  }
  translateVolumes(group, out);
  translateReservation(group, out["capacityReservation"]);
  out["placementGroup"].copy(group["placement"]["groupName"]);
  group["placement"].unsupportedIfSet({"spreadLevel"});
  copyIfTrue(group["efaEnabled"], out["efa"]);
  copyIfTrue(group["ebsOptimized"], out["ebsOptimized"]);
  copyIfTrue(group["enableDetailedMonitoring"], out["detailedMonitoring"]);
  group.unsupportedIfSet({"asgSuspendProcesses"});
}

}  // namespace bivy::import::eksctl
