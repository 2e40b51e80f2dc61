#include "plugins/aws/quotas.hpp"

#include "plugins/aws/compute.hpp"

#include <algorithm>
#include <array>

namespace bivy::aws {
namespace {

/// Instance families that share a quota of vCPUs.
struct VcpuClass {
  const char* name;
  /// The letters before a type's generation, each between spaces.
  std::string_view series;
  std::string_view onDemandCode;
  /// The code is empty if Spot instances of the class have no single quota.
  std::string_view spotCode;
};

constexpr std::array<VcpuClass, 10> kVcpuClasses{
    {{"standard", " a c d h i im is m r t z ", "L-1216C47A", "L-34B43A08"},
     {"G and VT", " g gr vt ", "L-DB2E81BA", "L-3819A6DF"},
     {"P", " p ", "L-417A185B", ""},
     {"Inf", " inf ", "L-1945791B", "L-B5D1601B"},
     {"Trn", " trn ", "L-2C3B7624", "L-6B0D517C"},
     {"F", " f ", "L-74FC7D96", "L-88CF9481"},
     {"X", " x ", "L-7295265B", "L-E3A00192"},
     {"DL", " dl ", "L-6E869C2A", "L-85EED4F7"},
     {"HPC", " hpc ", "L-F7808C92", ""},
     {"high-memory", " u ", "L-43DA4232", ""}}};

const VcpuClass* classOf(const std::string& type) {
  const auto series = fmt::format(" {} ", type.substr(0, type.find_first_of("0123456789-")));
  for (const auto& each : kVcpuClasses) {
    if (each.series.find(series) != std::string_view::npos) return &each;
  }
  return nullptr;
}

/// What another account shares with this one counts towards that account's quota.
Result<int> countOwned(Session& session, const Ec2Type& type) {
  return static_cast<int>(
      std::ranges::count_if(BIVY_TRY(describeAll(session, type)), [&](const Xml& object) {
        const auto& owner = object.text("ownerId");
        return owner.empty() || owner == session.client.identity().account;
      }));
}

/// Addresses from the account's own ranges, and those that services manage, do not count.
Result<int> countAddresses(Session& session) {
  return static_cast<int>(
      std::ranges::count_if(BIVY_TRY(describeAll(session, kAddress)), [](const Xml& address) {
        const auto& pool = address.text("publicIpv4Pool");
        return (pool.empty() || pool == "amazon") && address.text("serviceManaged").empty();
      }));
}

Result<int> countNatGateways(Session& session, const std::string& zone) {
  std::vector<std::string> subnets;
  for (const auto& gateway : BIVY_TRY(describeAll(session, kNatGateway))) {
    const auto& state = gateway.text("state");
    if (state != "deleted" && state != "failed") subnets.push_back(gateway.text("subnetId"));
  }
  int count = 0;
  for (const auto& subnet : BIVY_TRY(describeIn(session, kSubnet, kSubnet, subnets))) {
    if (subnet.text("availabilityZone") != zone) continue;
    count += static_cast<int>(std::ranges::count(subnets, subnet.text("subnetId")));
  }
  return count;
}

Result<int> countClusters(Session& session) {
  return static_cast<int>(BIVY_TRY(clusterNames(session)).size());
}

Result<int> countVcpus(Session& session, const VcpuClass* vcpuClass, bool spot) {
  const std::vector<std::string> states{"pending", "running"};
  std::vector<std::string> types;
  for (const auto& reservation :
       BIVY_TRY(describe(session, kReservation, "instance-state-name", states))) {
    for (const auto& instance : reservation.items("instancesSet")) {
      const auto& type = instance.text("instanceType");
      if (classOf(type) == vcpuClass && instance.text("placement/tenancy") != "host" &&
          instance.text("instanceLifecycle") == (spot ? "spot" : "")) {
        types.push_back(type);
      }
    }
  }
  auto known = BIVY_TRY(describeInstanceTypes(session, {types.begin(), types.end()}));
  int vcpus = 0;
  for (const auto& type : types) vcpus += known[type].vcpus;
  return vcpus;
}

/// Returns nothing if AWS shows no limit that applies to the account.
Result<std::optional<double>> limitOf(Session& session, const Quota& quota) {
  const auto ask = [&](const char* action) {
    return ifFound(session.client.json(kServiceQuotas, action,
                                       {{"ServiceCode", quota.service}, {"QuotaCode", quota.code}},
                                       "Quota"));
  };
  auto reply = BIVY_TRY(ask("GetServiceQuota"));
  if (!reply && quota.defaultApplies) reply = BIVY_TRY(ask("GetAWSDefaultServiceQuota"));
  std::error_code missing;
  const auto* value = reply ? reply->at("Quota").find_pointer("/Value", missing) : nullptr;
  if (value == nullptr || !value->is_number()) return std::nullopt;
  return value->to_number<double>();
}

CheckResult unread(std::string check, std::string_view reason) {
  return {std::move(check), Severity::Warning, fmt::format("could not be checked: {}", reason),
          "allow that read, or look at the quota in the Service Quotas console"};
}

Result<CheckResult> compareWithUse(Session& session, const Demand& demand) {
  const auto& quota = demand.quota;
  CheckResult result{"quota: " + quota.name};
  const auto limit = BIVY_TRY(limitOf(session, quota));
  if (!limit) return unread(result.check, "Service Quotas has no value for " + quota.code);
  const int used = BIVY_TRY(quota.countUsed(session));
  result.message = fmt::format("{} of {} are in use in {}, and a create needs {}", used, *limit,
                               session.client.identity().region, demand.amount);
  if (used + demand.amount <= *limit) return result;
  result.severity = Severity::Problem;
  result.advice = fmt::format("have quota {} of {} raised{}{}{}", quota.code, quota.service,
                              used > 0 ? ", or release some" : "",
                              quota.alternative.empty() ? "" : ", or ", quota.alternative);
  return result;
}

}  // namespace

Quota vpcQuota() {
  return {"VPCs", "vpc", "L-F678F1CE", [](Session& session) { return countOwned(session, kVpc); },
          "use subnets that exist"};
}

Quota addressQuota() {
  return {"Elastic IP addresses", "ec2", "L-0263D0A3", countAddresses, "use fewer NAT gateways"};
}

Quota internetGatewayQuota() {
  return {"internet gateways", "vpc", "L-A4707A72",
          [](Session& session) { return countOwned(session, kInternetGateway); },
          "use subnets that exist"};
}

Quota natGatewayQuota(const std::string& zone) {
  return {"NAT gateways in " + zone, "vpc", "L-FE5A380F",
          [zone](Session& session) { return countNatGateways(session, zone); },
          "set network.nat to none"};
}

Quota clusterQuota() { return {"EKS clusters", "eks", "L-1194D53C", countClusters}; }

std::optional<Demand> vcpuDemand(const InstanceTypes& known, const std::vector<std::string>& types,
                                 bool spot, int count) {
  std::set<const VcpuClass*> classes;
  std::set<int> sizes;
  for (const auto& type : types) {
    if (!known.contains(type)) continue;
    classes.insert(classOf(type));
    sizes.insert(known.at(type).vcpus);
  }
  const auto* vcpuClass = classes.size() == 1 ? *classes.begin() : nullptr;
  if (vcpuClass == nullptr || count == 0) return std::nullopt;
  const auto code = spot ? vcpuClass->spotCode : vcpuClass->onDemandCode;
  if (code.empty()) return std::nullopt;
  // AWS raises these quotas by itself, so its default says nothing about an account.
  return Demand{
      {.name =
           fmt::format("{} vCPUs of {} instances", spot ? "Spot" : "on-demand", vcpuClass->name),
       .service = "ec2",
       .code = std::string(code),
       .countUsed = [=](Session& session) { return countVcpus(session, vcpuClass, spot); },
       .alternative = "use fewer or smaller instances",
       .defaultApplies = false},
      *sizes.begin() * count};
}

CheckResult checkRoom(Session& session, const Demand& demand) {
  const auto result = compareWithUse(session, demand);
  return result ? *result : unread("quota: " + demand.quota.name, result.error().summary());
}

CheckResult checkRoomForInstances(Session& session, const std::string& type, int count) {
  const auto known = describeInstanceTypes(session, {type});
  if (!known) return unread("quota: vCPUs", known.error().summary());
  if (const auto demand = vcpuDemand(*known, {type}, false, count)) {
    return checkRoom(session, *demand);
  }
  return {"instance type", Severity::Warning,
          fmt::format("{} has no {}, which is the default", session.client.identity().region, type),
          "set instanceTypes"};
}

void requireRoom(Checks& checks, const Demand& demand, const std::string& field) {
  checks.run("", field, [&]() -> Result<> {
    const auto [check, severity, message, advice] = checkRoom(checks.session, demand);
    if (severity == Severity::Warning) checks.warn("the quota of " + demand.quota.name, message);
    if (severity != Severity::Problem) return {};
    return refuse(ErrorClass::Quota, "the quota of {} has no room: {}; {}", demand.quota.name,
                  message, advice);
  });
}

void requireLimit(Checks& checks, const Demand& demand, const std::string& field) {
  if (checks.request.check) {
    requireRoom(checks, demand, field);
    return;
  }
  checks.run("", field, [&]() -> Result<> {
    const auto& quota = demand.quota;
    const auto limit = limitOf(checks.session, quota);
    // Nothing else needs Service Quotas, so a create does not wait for it.
    if (!limit) {
      checks.warn("the quota of " + quota.name, unread("", limit.error().summary()).message);
    }
    if (!limit || !*limit || demand.amount <= **limit) return {};
    return refuse(ErrorClass::Quota,
                  "the quota of {} in {} is {}, and a create needs {}; have quota {} of {} raised, "
                  "or {}",
                  quota.name, checks.session.client.identity().region, **limit, demand.amount,
                  quota.code, quota.service, quota.alternative);
  });
}

}  // namespace bivy::aws
