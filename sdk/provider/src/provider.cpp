#include <bivy/sdk/provider.hpp>

namespace bivy::sdk {

void addListing(Discovery& discovery, std::string kind, Result<std::vector<Found>> listing) {
  if (!listing) {
    discovery.unlisted.push_back({std::move(kind), std::move(listing).error()});
    return;
  }
  std::ranges::move(*listing, std::back_inserter(discovery.found));
}

}  // namespace bivy::sdk
