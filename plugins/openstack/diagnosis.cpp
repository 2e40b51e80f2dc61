#include "plugins/openstack/diagnosis.hpp"

#include "plugins/openstack/balancers.hpp"

#include <span>

namespace bivy::openstack {
namespace {

/// One line of a service's quota, and what a server behind a router takes of it.
struct Quota {
  const char* name;
  /// The members that hold the limit and, in Nova and Cinder, the use.
  const char* limitKey;
  const char* usedKey;
  long needed;
  /// What fails when the quota is full; null if every server does.
  const char* neededFor;
};

constexpr const char* kOwnNetwork = "a config without `network.id`";
constexpr const char* kVolumeFields = "`bootVolume` and `volumes`";

constexpr std::array kNetworkQuotas{
    Quota{"security groups", "security_group", "", 1, nullptr},
    // Neutron gives each new group two rules.
    Quota{"security group rules", "security_group_rule", "", 3, nullptr},
    // The server's, the router's and that of DHCP.
    Quota{"ports", "port", "", 3, nullptr}, Quota{"networks", "network", "", 1, kOwnNetwork},
    Quota{"subnets", "subnet", "", 1, kOwnNetwork},
    Quota{"routers", "router", "", 1, "`network.externalNetwork`"},
    Quota{"floating IPs", "floatingip", "", 1, "`floatingIp`"}};
constexpr std::array kComputeQuotas{
    Quota{"instances", "maxTotalInstances", "totalInstancesUsed", 1, nullptr},
    Quota{"cores", "maxTotalCores", "totalCoresUsed", 1, nullptr},
    Quota{"MiB of RAM", "maxTotalRAMSize", "totalRAMUsed", 512, nullptr},
    Quota{"server groups", "maxServerGroups", "totalServerGroupsUsed", 1, "`serverGroup`"}};
constexpr std::array kVolumeQuotas{
    Quota{"volumes", "maxTotalVolumes", "totalVolumesUsed", 1, kVolumeFields},
    Quota{"GiB of volumes", "maxTotalVolumeGigabytes", "totalGigabytesUsed", 1, kVolumeFields}};
constexpr Quota kKeyPairQuota{"key pairs", "maxTotalKeypairs", "", 1, nullptr};
constexpr Quota kBalancerQuota{"load balancers", "load_balancer", "", 1, "`loadBalancer`"};

class Doctor {
 public:
  explicit Doctor(Session& session) : session_(session) {}

  Result<Diagnosis> run() && {
    if (BIVY_TRY(session_.client.token())->settings.insecure()) {
      add({"TLS", Severity::Warning, kInsecureRisk, kInsecureAdvice});
    }
    checkQuotas(kNetwork, &Doctor::checkNetworkQuotas);
    if (checkService(kCompute, Severity::Problem, "`servers`")) {
      checkQuotas(kCompute, &Doctor::checkComputeQuotas);
    }
    checkService(kImage, Severity::Problem, "`servers`");
    if (checkService(kBlockStorage, Severity::Warning, kVolumeFields)) {
      checkQuotas(kBlockStorage, &Doctor::checkVolumeQuotas);
    }
    if (checkService(kLoadBalancing, Severity::Warning, "`loadBalancer`")) {
      checkQuotas(kLoadBalancing, &Doctor::checkBalancerQuota);
    }
    checkService(kFileStorage, Severity::Ok, "shares");
    checkService(kKeyManager, Severity::Ok, "secrets");
    return std::move(diagnosis_);
  }

 private:
  void add(CheckResult result) { diagnosis_.findings.push_back(std::move(result)); }

  /// Returns whether it can be used. One whose lack is `Ok` is only searched for debris.
  bool checkService(const Service& service, Severity ifLacking, const char* purpose) {
    const auto check = fmt::format("service: {}", service.type);
    const auto offered = session_.client.offers(service);
    if (!offered) {
      add({check, Severity::Problem, offered.error().message,
           fmt::format("set `interface` for the cloud in clouds.yaml, or `{}: false` if nothing of "
                       "yours uses this service",
                       switchOf(service))});
    } else if (*offered) {
      add({check, Severity::Ok, "is in the catalog"});
    } else if (ifLacking == Severity::Ok) {
      add({check, Severity::Ok,
           fmt::format("is not in the catalog, or is turned off; no {} are looked for", purpose)});
    } else {
      add({check, ifLacking, "is not in this region's catalog, or is turned off",
           fmt::format("leave {} out of the config, or use a region that has it", purpose)});
    }
    return offered.value_or(false);
  }

  void checkQuotas(const Service& service, Result<> (Doctor::*check)()) {
    if (const auto checked = (this->*check)(); !checked) {
      add({fmt::format("quota: {}", service.type), Severity::Warning,
           "could not be read: " + checked.error().summary(),
           "compare `openstack quota show` with what the config needs"});
    }
  }

  /// A negative limit is none. A service that names no limit has no such quota.
  void judge(const Quota& quota, std::optional<long> limit, long used) {
    if (!limit) return;
    CheckResult result{fmt::format("quota: {}", quota.name), Severity::Ok, "has no limit"};
    if (*limit >= 0) result.message = fmt::format("{} of {} are in use", used, *limit);
    if (*limit >= 0 && *limit - used < quota.needed) {
      result.severity = quota.neededFor == nullptr ? Severity::Problem : Severity::Warning;
      result.advice = fmt::format(
          "make room for {} more, or ask the operator for a higher quota; until then {} will fail",
          quota.needed, quota.neededFor == nullptr ? "a config with a server" : quota.neededFor);
    }
    add(std::move(result));
  }

  Result<Object> read(const Service& service, const std::string& path, std::string_view member) {
    return BIVY_TRY(session_.client.send({service, "GET", "read quota", path, {}, member}))
        .child(member);
  }

  /// Returns all the limits of Nova or Cinder.
  Result<Object> checkLimits(const Service& service, std::span<const Quota> quotas) {
    auto limits = BIVY_TRY(read(service, "/limits", "limits")).child("absolute");
    for (const auto& quota : quotas) {
      judge(quota, limits.number(quota.limitKey), limits.number(quota.usedKey).value_or(0));
    }
    return limits;
  }

  Result<> checkNetworkQuotas() {
    const auto path = fmt::format("/quotas/{}/details", escape(session_.client.project()));
    const auto details = BIVY_TRY(read(kNetwork, path, "quota"));
    for (const auto& quota : kNetworkQuotas) {
      const auto line = details.child(quota.limitKey);
      judge(quota, line.number("limit"),
            line.number("used").value_or(0) + line.number("reserved").value_or(0));
    }
    return {};
  }

  Result<> checkComputeQuotas() {
    const auto limits = BIVY_TRY(checkLimits(kCompute, kComputeQuotas));
    const auto pairs = BIVY_TRY(session_.inventory(kKeyPairs));
    judge(kKeyPairQuota, limits.number(kKeyPairQuota.limitKey), std::ssize(pairs));
    return {};
  }

  Result<> checkVolumeQuotas() {
    BIVY_TRY(checkLimits(kBlockStorage, kVolumeQuotas));
    return {};
  }

  Result<> checkBalancerQuota() {
    const auto own = "/lbaas/quotas/" + escape(session_.client.project());
    auto limit = BIVY_TRY(read(kLoadBalancing, own, "quota")).number(kBalancerQuota.limitKey);
    // Null stands for the cloud's default.
    if (!limit) {
      const auto defaults = BIVY_TRY(read(kLoadBalancing, own + "/default", "quota"));
      limit = defaults.number(kBalancerQuota.limitKey);
    }
    const auto balancers = BIVY_TRY(liveBalancers(session_));
    judge(kBalancerQuota, limit, std::ssize(balancers));
    return {};
  }

  Session& session_;
  Diagnosis diagnosis_;
};

}  // namespace

Result<Diagnosis> diagnoseProject(Session& session) { return Doctor(session).run(); }

}  // namespace bivy::openstack
