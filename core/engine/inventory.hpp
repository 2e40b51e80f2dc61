#pragma once

// What is alive in the clouds, by its marks alone. It may lag, so nothing is deleted on its word.

#include "core/engine/places.hpp"

#include <string>
#include <vector>

namespace bivy {

struct ListedResource {
  std::string uid;
  /// `namespace/name`, or empty if no mark has it.
  std::string name;
  std::string provider;
  /// It is empty for a provider that has no regions.
  std::string region;
  /// See `InventoryEntry::spansRegions`.
  bool spansRegions = false;
  Terms terms;
  Origin origin;
  /// Those of all regions. With none, nothing is known of the cost.
  std::vector<Charge> charges;
};

/// The gaps include the places that could not be read.
struct Listing : Places {
  /// Each is here once, and the oldest is first.
  std::vector<ListedResource> resources;
  std::vector<std::string> notices;
};

/// Reads all places at once.
Listing takeInventory(Providers& providers, Places found, Time now, const GiveUp& giveUp);

}  // namespace bivy
