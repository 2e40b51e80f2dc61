#include <bivy/sdk/provider.hpp>

namespace bivy::sdk {

Result<Regions> Verbs::handle(Host& host, const RegionsRequest& request) {
  return toRegions(handle(host, ScopeRequest{request.access}).map([](Scope scope) {
    return std::vector{std::move(scope)};
  }));
}

Failure Verbs::noInventory() {
  return refuse(ErrorClass::Fatal, "the provider names an inventoryGroup, but has no inventory");
}

Result<Regions> Verbs::toRegions(Result<std::vector<Scope>> scopes) {
  if (scopes) return Regions{*std::move(scopes)};
  if (scopes.error().noCredentials) return Regions{.reason = scopes.error().message};
  return Failure(scopes.error());
}

void addListing(Discovery& discovery, std::string kind, Result<std::vector<Found>> listing) {
  if (!listing) {
    discovery.unlisted.push_back({std::move(kind), std::move(listing).error()});
    return;
  }
  std::ranges::move(*listing, std::back_inserter(discovery.found));
}

}  // namespace bivy::sdk
