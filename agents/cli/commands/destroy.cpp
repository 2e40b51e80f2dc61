#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/report.hpp"
#include "core/engine/amendments.hpp"
#include "core/lifecycle/garbage.hpp"

namespace bivy::cli {
namespace {

Uids chooseTargets(App& app, const std::vector<Metadata>& fromFiles) {
  Uids uids;
  const auto take = [&](const std::string& name, const std::optional<Record>& record) {
    if (record && record->status.live()) {
      if (!contains(uids, record->uid)) uids.push_back(record->uid);
    } else if (record) {
      app.console.notice(fmt::format(
          "{}: already {}", name, record->phase() == Phase::Released ? "released" : "destroyed"));
    } else {
      app.console.notice(name +
                         ": unknown to this store, so nothing to destroy; if the state was lost, "
                         "use `bivy sweep`");
    }
  };
  for (const auto& name : app.args.names) take(name, app.lookUp(name));
  for (const auto& each : fromFiles)
    take(each.name, app.store().latest(each.namespace_, each.name));
  if (!app.args.all && app.args.labels.empty()) return uids;

  for (const auto& record : app.store().listLive(app.namespaceFilter())) {
    if (matches(record.requests.document.metadata.labels, app.args.labels))
      uids.push_back(record.uid);
  }
  if (uids.empty()) app.console.notice("nothing to destroy");
  return uids;
}

}  // namespace

int destroyCommand(App& app) {
  Problems problems;
  const auto fromFiles = readNames(app.readFiles(), app.overrides(), problems);
  refuseOn(std::move(problems));
  app.open(StoreAccess::Update);

  const auto uids = orRefuse(requestDeletion(app.store(), chooseTargets(app, fromFiles),
                                             {.cascade = app.args.cascade}, app.now()));
  app.beginWork(app.destroyCommandFor(uids));
  app.engine().attend(uids);
  app.drive(App::OnInterrupt::Halt);
  printDocuments(app, uids);
  return reportRemains(app, uids) ? kMayRemain : kDone;
}

int resumeCommand(App& app) {
  app.open(StoreAccess::Update);
  const auto filter = app.args.allNamespaces ? std::nullopt : app.args.namespaceName;
  const auto work = takeUpUnfinished(app.store(), filter, app.now());
  if (work.creates.empty() && work.others.empty()) app.console.notice("nothing to resume");

  app.beginWork(app.commandLine({"resume"}));
  app.engine().attend(work.others);
  const int status = reportBatch(app, createBatch(app, work.creates, Patience::Rollbacks));

  Uids halted;
  for (const auto& [uid, outcome] : app.engine().outcomes()) {
    if (outcome.ending == Ending::Halted && !contains(work.creates, uid)) halted.push_back(uid);
  }
  printDocuments(app, keysOf(app.engine().outcomes()));
  return reportRemains(app, halted) ? kMayRemain : status;
}

}  // namespace bivy::cli
