#include "agents/client/inventory.hpp"

namespace bivy::client {
namespace {

Gap toGap(const api::Gap& message) {
  return {
      {message.providers().begin(), message.providers().end()}, message.region(), message.reason()};
}

Place toPlace(const api::Place& message) {
  return {{message.providers().begin(), message.providers().end()},
          {message.scope().begin(), message.scope().end()},
          message.region()};
}

ListedResource toResource(const api::ListedResource& message) {
  ListedResource resource{.uid = message.uid(),
                          .name = message.name(),
                          .provider = message.provider(),
                          .region = message.region(),
                          .spansRegions = message.spans_regions(),
                          .terms = {.hold = message.held(),
                                    .labels = {message.labels().begin(), message.labels().end()}},
                          .origin = {message.owner(), message.job()},
                          .charges = toCost(message.cost()).charges};
  if (message.has_expire_time()) resource.terms.expires = toTime(message.expire_time());
  if (message.has_create_time()) resource.origin.createdAt = toTime(message.create_time());
  return resource;
}

}  // namespace

api::GetInventoryRequest requestOf(const Search& search, bool placesOnly) {
  api::GetInventoryRequest request;
  if (search.named)
    request.mutable_providers()->Add(search.providers.begin(), search.providers.end());
  request.mutable_scope()->insert(search.access.begin(), search.access.end());
  request.set_all_regions(search.allRegions);
  request.set_places_only(placesOnly);
  return request;
}

Listing toListing(const api::GetInventoryResponse& response) {
  Listing listing;
  std::ranges::transform(response.places(), std::back_inserter(listing.places), toPlace);
  std::ranges::transform(response.gaps(), std::back_inserter(listing.gaps), toGap);
  std::ranges::transform(response.skipped(), std::back_inserter(listing.skipped), toGap);
  std::ranges::transform(response.resources(), std::back_inserter(listing.resources), toResource);
  listing.notices.assign(response.notices().begin(), response.notices().end());
  return listing;
}

Cost toCost(const api::Cost& message) {
  Cost cost{.notices = {message.notices().begin(), message.notices().end()}};
  for (const auto& each : message.charges()) {
    const auto price = each.priced() ? std::optional(each.dollars_per_hour()) : std::nullopt;
    cost.charges.push_back({each.what(), price, each.part()});
  }
  return cost;
}

}  // namespace bivy::client
