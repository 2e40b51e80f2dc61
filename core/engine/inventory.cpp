#include "core/engine/inventory.hpp"

#include "core/lifecycle/garbage.hpp"
#include "core/model/text.hpp"

namespace bivy {
namespace {

struct Reading {
  const Place* place = nullptr;
  Provider* provider = nullptr;
};

/// A provider with no inventory of its own is listed in full, and gives no cost.
Result<Inventory> discoverAll(Provider& provider, const Scope& scope, const CallLimits& limits) {
  auto discovery = BIVY_TRY(provider.call(DiscoverRequest{scope}, limits));
  Inventory inventory{.unlisted = std::move(discovery.unlisted)};
  for (auto& group : groupByUid(discovery.found)) {
    inventory.entries.push_back({{.uid = std::move(group.uid),
                                  .name = std::move(group.name),
                                  .provider = provider.description().name,
                                  .terms = std::move(group.terms),
                                  .origin = std::move(group.origin)}});
  }
  return inventory;
}

/// Only a resource's own region has the terms that are in force, but each region has its charges.
void merge(ListedResource& resource, const InventoryEntry& entry, const Place& place) {
  const auto& [mark, homeRegion, spansRegions, charges] = entry;
  std::ranges::copy(charges, std::back_inserter(resource.charges));
  resource.spansRegions |= spansRegions;
  if (!homeRegion.empty() && (!resource.uid.empty() || !mark.terms)) return;
  resource.uid = mark.uid;
  resource.name = mark.name;
  resource.provider = mark.provider;
  resource.region = homeRegion.empty() ? place.region : homeRegion;
  resource.terms = mark.terms.value_or(Terms{});
  resource.origin = mark.origin.value_or(Origin{});
}

}  // namespace

Listing takeInventory(Providers& providers, Places found, Time now, const GiveUp& giveUp) {
  Listing listing{std::move(found)};
  const auto& places = listing.places;
  std::vector<Reading> readings;
  readings.reserve(places.size());
  for (const auto& place : places) {
    readings.push_back({&place, providers.find(place.providers.front()).value()});
  }
  const auto read = [now](const Reading& reading, const CallLimits& limits) {
    const auto& [place, provider] = reading;
    return provider->description().inventoryGroup.empty()
               ? discoverAll(*provider, place->scope, limits)
               : provider->inventory({place->scope, place->providers, now}, limits);
  };
  const auto replies = readInParallel(readings, read, giveUp);

  std::map<std::string, ListedResource> byUid;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const auto& place = places[i];
    const auto inventory = replies[i] ? *replies[i] : Inventory{{}, {{"", replies[i].error()}}};
    for (const auto& entry : inventory.entries) merge(byUid[entry.mark.uid], entry, place);
    // The first error names the region, and the others seldom say more.
    if (!inventory.unlisted.empty()) {
      listing.gaps.push_back(
          {place.providers, place.region, inventory.unlisted.front().error.text()});
    }
    for (const auto& notice : inventory.notices) {
      if (!contains(listing.notices, notice)) listing.notices.push_back(notice);
    }
  }
  for (auto& [uid, resource] : byUid) {
    // An entry with no terms, from another region, has only charges to add.
    if (!resource.uid.empty()) listing.resources.push_back(std::move(resource));
  }
  std::ranges::stable_sort(listing.resources, {},
                           [](const ListedResource& each) { return each.origin.createdAt; });
  return listing;
}

}  // namespace bivy
