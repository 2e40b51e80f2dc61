#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/commands/pools.hpp"
#include "agents/cli/report.hpp"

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
}

/// Starts the work on the pools, and returns them.
std::vector<PoolId> keepPools(App& app) {
  auto& pools = app.backend().pools();
  auto ids = pools.ids(app.typedNamespace().value_or(""));
  for (const auto& id : ids) pools.keep(id, Pools::Keeping::Foreground);
  return ids;
}

}  // namespace

int resumeCommand(App& app) {
  auto& backend = app.open(StoreAccess::Update);
  // Pools come first, so that no member is resumed that its pool no longer wants.
  const auto pools = keepPools(app);
  const auto work = backend.takeBacklog(app.typedNamespace());
  reportLeftAlone(app, work);
  const std::array all{&work.creates, &work.others, &work.busy, &work.inUnknownRuns};
  if (pools.empty() && std::ranges::all_of(all, &Uids::empty))
    app.console.notice("nothing to resume");
  app.beginWork(app.commandLine({"resume"}));
  backend.attend(work.others);
  std::vector<Record> creates;
  creates.reserve(work.creates.size());
  for (const auto& uid : work.creates) creates.push_back(app.stored(uid));
  const int status = reportBatch(app, createBatch(app, creates, FullTimeoutFor::Rollbacks));

  Uids reported;
  for (const auto& [uid, outcome] : backend.outcomes()) {
    const bool ended = !app.stored(uid).status.live();
    if ((ended || outcome.ending == Ending::Halted) && !contains(work.creates, uid)) {
      reported.push_back(uid);
    }
  }
  printDocuments(app, keysOf(backend.outcomes()));
  const bool remains = reportRemains(app, reported);
  // What `resume` had no reason to touch is left too.
  app.summary.leftIsKnown = false;
  const int poolStatus = reportPools(app, pools);
  backend.dropOldTombstones();
  return remains ? kMayRemain : std::max(status, poolStatus);
}

}  // namespace bivy::cli
