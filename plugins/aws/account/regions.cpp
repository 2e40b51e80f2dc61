#include "plugins/aws/account/regions.hpp"

#include <set>

namespace bivy::aws {
namespace {

/// No account can turn this region off.
constexpr const char* kFirstRegion = "us-east-1";

}  // namespace

Result<std::vector<Scope>> regionsOf(Host& host, Login& login, const RegionsRequest& request) {
  const auto settings = BIVY_TRY(Settings::load());
  auto access = request.access;
  const bool hasRegion = access.contains("region") || !settings.defaultRegion().empty();
  if (!hasRegion) access["region"] = kFirstRegion;
  // Missing credentials are told before a missing region, as they mean that AWS is not in use.
  const auto scope = BIVY_TRY(login.scope(host, access));
  if (!request.all && hasRegion) return std::vector{scope};
  if (!request.all) {
    return invalidField("region", "none is set; pass --all-regions, or --scope region=REGION");
  }

  const auto listed =
      BIVY_TRY(Client(host, login, scope).queryAll(kEc2, "DescribeRegions", {}, "regionInfo"));
  std::set<std::string> names{scope.identity.at("region")};
  for (const auto& region : listed)
    names.insert(BIVY_TRY(settings.region(region.text("regionName"))));
  std::vector<Scope> scopes;
  scopes.reserve(names.size());
  for (const auto& name : names) scopes.push_back(inRegion(scope, name));
  return scopes;
}

}  // namespace bivy::aws
