#include "agents/cli/commands/search.hpp"

namespace bivy::cli {

bool reportGaps(App& app, const Places& places, bool needsCloud) {
  const auto inCloud = [](const Place& place) { return !place.region.empty(); };
  const auto& [reached, gaps, skipped] = places;
  if (needsCloud && !skipped.empty() && gaps.empty() && std::ranges::none_of(reached, inCloud)) {
    app.console.error("no cloud has credentials; log in, or name your providers with --provider");
    for (const auto& each : skipped) {
      app.console.notice(fmt::format("  {}: {}", join(each.providers), each.reason));
    }
    return true;
  }

  Words names;
  for (const auto& each : skipped) std::ranges::copy(each.providers, std::back_inserter(names));
  if (!names.empty()) app.console.notice("passed over for lack of credentials: " + join(names));
  for (const auto& [providers, region, reason] : gaps) {
    app.console.error(fmt::format("cannot look {}for {}: {}",
                                  region.empty() ? "" : "in " + region + ' ', join(providers),
                                  reason));
  }
  return !gaps.empty();
}

void refuseIfSeveral(const Uids& matches, const std::string& prefix) {
  if (matches.size() < 2) return;
  throw refusal("{} uids start with {}; give one of {}", matches.size(), prefix, join(matches));
}

std::vector<ProviderScope> scopesIn(const Places& places) {
  std::vector<ProviderScope> scopes;
  for (const auto& place : places.places) {
    for (const auto& provider : place.providers) scopes.push_back({provider, place.access});
  }
  return scopes;
}

}  // namespace bivy::cli
