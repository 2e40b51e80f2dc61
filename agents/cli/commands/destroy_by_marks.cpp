#include "agents/cli/commands/search.hpp"

namespace bivy::cli {
namespace {

/// A resource whose uid starts as --uid does.
struct Match {
  std::string name;
  std::string provider;
  /// Its region, unless it may have objects in any.
  std::optional<std::string> region;
};
using Matches = std::map<std::string, Match>;

Matches matchesIn(const Listing& listing, const std::string& prefix) {
  Matches matches;
  for (const auto& each : listing.resources) {
    if (!each.uid.starts_with(prefix)) continue;
    matches[each.uid] = {each.name, each.provider,
                         each.spansRegions ? std::nullopt : std::optional(each.region)};
  }
  return matches;
}

/// An inventory may lag, so only full listings can say that there is no such resource.
Matches listInFull(App& app, Places& places, const std::string& prefix) {
  app.console.notice("the quick search does not show it; listing everything");
  Matches matches;
  for (const auto& sweep : app.backend().sweep(scopesIn(places), {}, false)) {
    for (const auto& each : sweep.groups) {
      if (each.group.uid.starts_with(prefix))
        matches[each.group.uid] = {each.group.name, sweep.provider};
    }
    if (sweep.blockers.empty()) continue;
    places.gaps.push_back({{sweep.provider}, sweep.region, sweep.blockers.front().reason});
  }
  return matches;
}

int reportNoMatch(App& app, const Places& places) {
  const bool complete = !reportGaps(app, places, false);
  const auto message = fmt::format("found nothing whose uid starts with {}", *app.args.uid);
  if (app.args.format == Format::JsonText) printJson(JsonArray());
  if (complete && app.args.ignoreNotFound) {
    app.console.notice(message);
    return kDone;
  }
  app.console.error(message + (complete ? "; is it gone already, or in another account?" : ""));
  return kMayRemain;
}

}  // namespace

int destroyByMarks(App& app) {
  const auto& prefix = *app.args.uid;
  auto search = app.search();
  search.allRegions = !search.access.contains("region");
  auto listing = app.backend().takeInventory(search);
  auto matches = matchesIn(listing, prefix);
  // Only a failure to find the regions leaves one out of the sweeps below.
  std::erase_if(listing.gaps, [](const Gap& gap) { return !gap.region.empty(); });
  if (matches.empty()) matches = listInFull(app, listing, prefix);
  if (matches.empty()) return reportNoMatch(app, listing);
  refuseIfSeveral(keysOf(matches), prefix);

  const auto& [uid, match] = *matches.begin();
  std::vector<ProviderScope> scopes;
  for (const auto& place : listing.places) {
    if (!contains(place.providers, match.provider)) continue;
    if (match.region.value_or(place.region) == place.region)
      scopes.push_back({match.provider, place.access});
  }
  app.console.notice(fmt::format(
      "{} ({}, uid {}) is not in this store, so it is removed by its marks, with no hooks",
      match.name, match.provider, uid));
  return sweepAndReport(app, scopes, {.uid = uid, .force = app.args.force}, true, true);
}

}  // namespace bivy::cli
