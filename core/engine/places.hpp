#pragma once

// Where `list` and `sweep` look: which providers have credentials, and in which regions.

#include "core/host/parallel.hpp"

#include <string>
#include <vector>

namespace bivy {

/// A provider, and where to look with it.
struct ProviderScope {
  std::string provider;
  StringMap access;
};

/// Returns the entries of `access` that are among the provider's scope keys.
StringMap accessFor(const Description& provider, StringMap access);

struct Search {
  std::vector<std::string> providers;
  /// Each provider gets the keys that it has.
  StringMap access;
  bool allRegions = false;
  /// The user has named these providers, so missing credentials are a failure.
  bool named = false;
};

/// A place that could not be read, or was passed over.
struct Gap {
  /// These providers share the reason.
  std::vector<std::string> providers;
  /// It is empty if the reason holds for every region.
  std::string region;
  std::string reason;
};

/// One scope, and the providers of one inventory group that are wanted there.
struct Place {
  std::vector<std::string> providers;
  /// The search's own keys and the region, with which a sweep finds the scope again.
  StringMap access;
  /// It is empty for a provider that has no regions.
  std::string region;
  Scope scope;
};

struct Places {
  std::vector<Place> places;
  std::vector<Gap> gaps;
  /// The providers that have no credentials.
  std::vector<Gap> skipped;
};

/// Asks all providers at once, and only one of each inventory group.
Places findPlaces(Providers& providers, const Search& search, const GiveUp& giveUp);

}  // namespace bivy
