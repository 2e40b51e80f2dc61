#pragma once

// Quotas, and whether they have room. `plan --check` and `bivy doctor` share these.

#include "plugins/aws/offerings.hpp"

namespace bivy::aws {

struct Quota {
  /// The name of what the quota limits, in the plural.
  std::string name;
  std::string service;
  std::string code;
  /// Counts what the account uses of it in the region.
  std::function<Result<int>(Session&)> countUsed;
  /// A way to need less of it, such as `use subnets that exist`. May be empty.
  std::string alternative;
  /// Whether AWS's default applies to an account for which it shows no value.
  bool defaultApplies = true;
};

Quota vpcQuota();
Quota addressQuota();
Quota internetGatewayQuota();
Quota natGatewayQuota(const std::string& zone);
Quota clusterQuota();

/// How much of a quota a create would take.
struct Demand {
  Quota quota;
  int amount = 0;
};

/// The fewest vCPUs that `count` instances of any of `types` take. No value if the types are
/// unknown, or count towards different quotas.
std::optional<Demand> vcpuDemand(const InstanceTypes& known, const std::vector<std::string>& types,
                                 bool spot, int count);

/// A problem if the quota has no room, and a warning if it could not be read.
CheckResult checkRoom(Session& session, const Demand& demand);

/// The same for `count` on-demand instances of `type`.
CheckResult checkRoomForInstances(Session& session, const std::string& type, int count);

/// Fails the plan if the quota has no room. It is for `plan --check`, as it lists all that is used.
void requireRoom(Checks& checks, const Demand& demand, const std::string& field);

/// Fails the plan if the quota is too low even with nothing else in use. With `plan --check`, it is
/// `requireRoom`.
void requireLimit(Checks& checks, const Demand& demand, const std::string& field);

}  // namespace bivy::aws
