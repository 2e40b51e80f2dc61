#include "agents/cli/amounts.hpp"
#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/search.hpp"
#include "core/model/origin.hpp"

namespace bivy::cli {
namespace {

Total totalOf(const ListedResource& resource) {
  Total total;
  total.add(resource.charges, "the provider " + resource.provider);
  return total;
}

Json textOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// What is not known is null, so that every object has the same first members.
Json toDocument(const ListedResource& resource) {
  const auto& [uid, name, provider, region, spansRegions, terms, origin, charges] = resource;
  const auto total = totalOf(resource);
  const bool hasPrice = total.hasPrice();
  JsonObject document{
      {"uid", uid},
      {"name", name},
      {"provider", provider},
      {"region", textOrNull(region)},
      {"owner", textOrNull(origin.owner)},
      {"createdAt", toJson(origin.createdAt)},
      {"expires", terms.expires ? formatTime(*terms.expires) : "never"},
      {"costPerHour", hasPrice ? Json(std::round(*total.dollars * 1e6) / 1e6) : Json()},
      {"labels", toJson(terms.labels)}};
  if (!origin.job.empty()) document["job"] = origin.job;
  if (terms.hold) document["hold"] = true;
  if (hasPrice && !total.unpriced.empty()) document["unpriced"] = toJson(total.unpriced);
  return document;
}

std::string describeEnd(const Terms& terms, Time now) {
  if (terms.hold) return "held";
  if (!terms.expires) return "never";
  return *terms.expires > now ? "in " + describeAge(*terms.expires - now)
                              : describeAge(now - *terms.expires) + " ago";
}

void printResources(App& app, const std::vector<ListedResource>& resources) {
  const auto orDash = [](const std::string& text) { return text.empty() ? "-" : text; };
  const auto hasJob = [](const ListedResource& each) { return !each.origin.job.empty(); };
  const auto now = app.now();
  std::vector<Row> rows{{"UID", "NAME", "PROVIDER", "OWNER", "REGION", "AGE", "EXPIRES",
                         "COST/HOUR", std::ranges::any_of(resources, hasJob) ? "JOB" : ""}};
  Total total;
  for (const auto& each : resources) {
    const auto& created = each.origin.createdAt;
    rows.push_back({shortUid(each.uid), orDash(each.name), each.provider, orDash(each.origin.owner),
                    orDash(each.region), created ? describeAge(now - *created) : "-",
                    describeEnd(each.terms, now), totalOf(each).rate(), each.origin.job});
    total.add(each.charges, "the provider " + each.provider);
  }
  rows.push_back(
      {"total", countOf(resources.size(), "resource"), "", "", "", "", "", total.rate()});
  printTable(rows);
  if (total.dollars && !total.unpriced.empty())
    printLine(printable("no price for: " + join(total.unpriced)));
}

/// Drops the resources that the flags do not ask for.
void filter(App& app, std::vector<ListedResource>& resources) {
  const auto& args = app.args;
  const auto space = app.typedNamespace();
  std::erase_if(resources, [&](const ListedResource& each) {
    return !std::ranges::includes(each.terms.labels, args.labels) ||
           (args.owner && toOwner(*args.owner) != each.origin.owner) ||
           (space && !each.name.starts_with(*space + '/'));
  });
  if (!args.olderThan && !args.newerThan) return;
  const auto undated =
      std::erase_if(resources, [](const auto& each) { return !each.origin.createdAt; });
  if (undated > 0) {
    app.console.notice(fmt::format("passed over {} of unknown age", countOf(undated, "resource")));
  }
  std::erase_if(resources, [&, now = app.now()](const ListedResource& each) {
    const auto age = now - *each.origin.createdAt;
    return (args.olderThan && age < *args.olderThan) || (args.newerThan && age > *args.newerThan);
  });
}

void reportEmpty(App& app, const Listing& listing, bool complete) {
  if (!complete) return app.console.notice("the list is incomplete, so something may exist");
  std::set<std::string> regions;
  for (const auto& place : listing.places) regions.insert(place.region);
  regions.erase("");
  if (regions.empty() || app.args.allRegions) return app.console.notice("nothing found");
  app.console.notice(fmt::format("nothing found in {}; --all-regions looks in the others",
                                 fmt::join(regions, ", ")));
}

}  // namespace

int listCommand(App& app) {
  auto listing = app.backend().takeInventory(app.search());
  auto& resources = listing.resources;
  filter(app, resources);
  if (app.args.format == Format::JsonText) {
    JsonArray documents;
    std::ranges::transform(resources, std::back_inserter(documents), toDocument);
    printJson(documents);
  } else if (!resources.empty()) {
    printResources(app, resources);
  }
  // The gaps come last, where a reader of the log looks.
  std::fflush(stdout);
  for (const auto& notice : listing.notices) app.console.notice(notice);
  const bool complete =
      !reportGaps(app, listing, app.args.allRegions || app.args.scope.contains("region"));
  if (resources.empty() && app.args.format == Format::Text) reportEmpty(app, listing, complete);
  return complete ? kDone : kMayRemain;
}

}  // namespace bivy::cli
