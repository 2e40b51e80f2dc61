#include "agents/cli/commands/commands.hpp"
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
};
BOOST_DESCRIBE_STRUCT(GroupView, (),
                      (uid, name, provider, expires, hold, labels, garbage, verdict, removed,
                       parts))

void printGroups(App& app, const std::vector<GroupView>& groups, bool complete) {
  if (app.args.format == Format::JsonText) return printJson(toJson(groups));
  if (groups.empty()) {
    return app.console.notice(complete ? "nothing found"
                                       : "the sweep is incomplete, so something may exist");
  }
  const bool removes = app.args.remove;
  std::vector<Row> rows{
      {"UID", "NAME", "PROVIDER", "EXPIRES", "PARTS", "GARBAGE", removes ? "RESULT" : ""}};
  for (const auto& group : groups) {
    const auto* result = group.removed ? "removed" : group.garbage ? "not removed" : "left alone";
    rows.push_back({group.uid, group.name, group.provider, group.expires,
                    std::to_string(group.parts.size()),
                    fmt::format("{} ({})", group.garbage ? "yes" : "no", enumName(group.verdict)),
                    removes ? result : ""});
  }
  printTable(rows);
  if (!app.args.remove && std::ranges::any_of(groups, &GroupView::garbage)) {
    app.console.notice("nothing was removed; pass --delete to remove the garbage");
  }
}

}  // namespace

int sweepCommand(App& app) {
  const auto scopes = app.scopesOf(app.args.providers);
  app.beginWork("the same sweep again");
  const auto sweeps = app.backend().sweep(
      scopes, {app.args.uid, app.args.force, app.args.labels, app.typedNamespace()});

  std::vector<GroupView> groups;
  bool remains = false;
  bool complete = true;
  for (const auto& sweep : sweeps) {
    for (const auto& [group, verdict, removed] : sweep.groups) {
      const auto terms = group.terms.value_or(Terms{});
      groups.push_back({group.uid, group.name, sweep.provider,
                        terms.expires ? formatTime(*terms.expires) : "never", terms.hold,
                        terms.labels, isGarbage(verdict), verdict, removed, group.parts});
    }
    for (const auto& blocker : sweep.blockers) {
      app.console.error(fmt::format("{}: {}", sweep.provider, describe(blocker)));
      complete = false;
    }
    remains |= reportKept(app, sweep.kept);
    // The marks may have saved one since the survey.
    auto going = sweep.delegated;
    std::erase_if(going, [&](const auto& uid) { return !app.stored(uid).leaving(); });
    remains |= reportRemains(app, going);
  }
  printGroups(app, groups, complete);
  if (remains || !complete) return kMayRemain;
  if (app.args.remove && app.args.uid && !groups.empty() && !groups.front().garbage) {
    throw Refusal{{"it is protected or released; pass --force to remove it all the same"}};
  }
  return kDone;
}

}  // namespace bivy::cli
