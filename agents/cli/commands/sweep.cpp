#include "agents/cli/amounts.hpp"
#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/search.hpp"
#include "agents/cli/report.hpp"

namespace bivy::cli {
namespace {

struct GroupView {
  std::string uid;
  std::string name;
  std::string provider;
  std::string expires;
  bool hold = false;
  StringMap labels;
  bool garbage = false;
  Verdict verdict{};
  bool removed = false;
  std::vector<ObjectRef> parts;
  std::optional<std::string> region;
  std::optional<std::string> owner;
};
BOOST_DESCRIBE_STRUCT(GroupView, (),
                      (uid, name, provider, expires, hold, labels, garbage, verdict, removed, parts,
                       region, owner))

std::optional<std::string> ifAny(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void printGroups(App& app, const std::vector<GroupView>& groups, bool removes) {
  if (app.args.format == Format::JsonText) return printJson(toJson(groups));
  if (groups.empty()) return;
  std::vector<Row> rows{{"UID", "NAME", "PROVIDER", "OWNER", "REGION", "EXPIRES", "PARTS",
                         "GARBAGE", removes ? "RESULT" : ""}};
  for (const auto& group : groups) {
    const auto* result = group.removed ? "removed" : group.garbage ? "not removed" : "left alone";
    rows.push_back({group.uid, group.name, group.provider, group.owner.value_or("-"),
                    group.region.value_or("-"), group.expires, std::to_string(group.parts.size()),
                    fmt::format("{} ({})", group.garbage ? "yes" : "no", enumName(group.verdict)),
                    removes ? result : ""});
  }
  printTable(rows);
}

/// Names what one sweep could not list or remove. In a region that is denied as a whole, each kind
/// fails alike, so a sweep of `many` regions names only the first listing.
void reportBlockers(App& app, const SweepReport& sweep, bool many) {
  const auto where = many && !sweep.region.empty()
                         ? fmt::format("{} in {}", sweep.provider, sweep.region)
                         : sweep.provider;
  std::size_t listings = 0;
  for (const auto& blocker : sweep.blockers) {
    if (many && blocker.id.empty() && ++listings > 1) continue;
    app.console.error(fmt::format("{}: {}", where, describe(blocker)));
  }
  if (listings > 1) {
    app.console.notice(fmt::format("{}: nor can {}", where, countOf(listings - 1, "more kind")));
  }
}

void summarise(App& app, const std::vector<GroupView>& groups, bool removes, bool complete) {
  // A resource has a group in each region where it has objects.
  const auto count = [&](const auto& counts) {
    std::set<std::string> uids;
    for (const auto& group : groups) {
      if (counts(group)) uids.insert(group.uid);
    }
    return uids.size();
  };
  const auto found = count([](const GroupView&) { return true; });
  const auto garbage = count(std::mem_fn(&GroupView::garbage));
  const auto left = count([](const GroupView& each) { return each.garbage && !each.removed; });
  auto& summary = app.summary;
  if (found > 0) {
    summary.remark = fmt::format("{} of {} can go", garbage, countOf(found, "resource"));
    if (removes)
      summary.remark = fmt::format("removed {} of {}", garbage - left, countOf(found, "resource"));
  } else if (complete) {
    summary.remark = "nothing found";
  }
  summary.leftIsKnown = false;
  if (removes && left > 0) summary.left.emplace_back(countOf(left, "resource") + " of garbage");
  if (!complete) summary.left.emplace_back("the sweep is incomplete, so something may exist");
  if (!removes && garbage > 0) {
    app.console.notice("nothing was removed; pass --delete to remove the garbage");
  }
}

}  // namespace

int sweepAndReport(App& app, const std::vector<ProviderScope>& scopes, const Selection& selection,
                   bool removes, bool complete) {
  app.beginWork(fmt::format("the same {} again", app.args.commandName));
  const auto sweeps = app.backend().sweep(scopes, selection, removes);
  std::set<std::string> regions;
  for (const auto& sweep : sweeps) regions.insert(sweep.region);
  regions.erase("");

  std::vector<GroupView> groups;
  bool remains = false;
  for (const auto& sweep : sweeps) {
    for (const auto& [group, verdict, removed] : sweep.groups) {
      const auto terms = group.terms.value_or(Terms{});
      groups.push_back({group.uid, group.name, sweep.provider,
                        terms.expires ? formatTime(*terms.expires) : "never", terms.hold,
                        terms.labels, isGarbage(verdict), verdict, removed, group.parts,
                        ifAny(sweep.region), ifAny(group.origin.owner)});
    }
    reportBlockers(app, sweep, regions.size() > 1);
    complete &= sweep.blockers.empty();
    remains |= reportKept(app, sweep.kept);
    // The marks may have saved one since the survey.
    auto going = sweep.delegated;
    std::erase_if(going, [&](const auto& uid) { return !app.stored(uid).leaving(); });
    remains |= reportRemains(app, going);
  }
  printGroups(app, groups, removes);
  summarise(app, groups, removes, complete);
  if (remains || !complete) return kMayRemain;
  if (removes && selection.uid && !groups.empty() && !groups.front().garbage) {
    throw Refusal{{"it is protected or released; pass --force to remove it all the same"}};
  }
  return kDone;
}

int sweepCommand(App& app) {
  const auto& args = app.args;
  const Selection selection{args.uid, args.force, args.labels, app.typedNamespace()};
  // A sweep finds one scope by itself, and is more patient with a cloud that does not answer.
  if (!args.providers.empty() && !args.allRegions) {
    return sweepAndReport(app, app.scopesOf(args.providers), selection, args.remove, true);
  }
  const auto places = app.backend().findPlaces(app.search());
  const bool complete = !reportGaps(app, places, true);
  return sweepAndReport(app, scopesIn(places), selection, args.remove, complete);
}

}  // namespace bivy::cli
