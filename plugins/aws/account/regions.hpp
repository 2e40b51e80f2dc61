#pragma once

#include <bivy/aws/client.hpp>

namespace bivy::aws {

/// Returns the scope of the request's access or, with `all`, one for each region that the account
/// has enabled. That takes two calls, however many regions there are.
Result<std::vector<Scope>> regionsOf(Host& host, Login& login, const RegionsRequest& request);

/// Returns the scope of the same account and role in another region.
inline Scope inRegion(Scope scope, const std::string& region) {
  scope.identity["region"] = scope.access["region"] = region;
  return scope;
}

}  // namespace bivy::aws
