#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/report.hpp"
#include "core/policy/deletion.hpp"

namespace bivy::cli {
namespace {

void reportLeftAlone(App& app, const Backlog& work) {
  for (const auto& uid : work.busy) {
    app.console.notice(app.nameOf(app.stored(uid)) + ": another bivy process is at work on it");
  }
  for (const auto& uid : work.inUnknownRuns) {
    const auto record = app.stored(uid);
    app.console.notice(fmt::format(
        "{}: this store cannot tell whether its run is alive, so it stays until its expiry, {}",
        app.nameOf(record), describeExpiry(record.status.terms)));
  }
  const std::array all{&work.creates, &work.others, &work.busy, &work.inUnknownRuns};
  if (std::ranges::all_of(all, &Uids::empty)) app.console.notice("nothing to resume");
}

}  // namespace

int resumeCommand(App& app) {
  app.open(StoreAccess::Update);
  const auto work = findBacklog(app.store(), app.typedNamespace(), app.now());
  spareWhatIsReady(app.store(), work.creates);
  reportLeftAlone(app, work);
  app.beginWork(app.commandLine({"resume"}));
  app.engine().attend(work.others);
  const int status = reportBatch(app, createBatch(app, work.creates, FullTimeoutFor::Rollbacks));

  Uids reported;
  for (const auto& [uid, outcome] : app.engine().outcomes()) {
    const bool ended = !app.stored(uid).status.live();
    if ((ended || outcome.ending == Ending::Halted) && !contains(work.creates, uid)) {
      reported.push_back(uid);
    }
  }
  printDocuments(app, keysOf(app.engine().outcomes()));
  const bool remains = reportRemains(app, reported);
  if (app.store().remote()) app.store().dropTombstonesBefore(app.now() - policy::kTombstoneLife);
  return remains ? kMayRemain : status;
}

}  // namespace bivy::cli
