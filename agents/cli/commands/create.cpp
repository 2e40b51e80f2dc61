#include "agents/cli/commands/create.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/pools.hpp"
#include "agents/cli/report.hpp"
#include "agents/cli/signals.hpp"
#include "core/engine/environment.hpp"

namespace bivy::cli {
namespace {

/// Says when the resources end, as nothing else would tell of the default.
void summariseReady(App& app, const Uids& uids) {
  app.summary.outcome = "ready";
  if (const auto first = reportExpiries(app, uids)) {
    const auto left = *first->status.expiry() - app.backend().cloudNow(*first);
    const Duration longer =
        std::chrono::floor<std::chrono::days>(std::max<Duration>(left, 0s) + 1h) + 24h;
    app.summary.next.push_back(
        {app.commandLine({"extend", app.nameOf(*first), "--ttl", formatDuration(longer)}),
         "to keep it longer"});
  }
  app.summary.next.push_back({app.destroyCommandFor(uids), "when you are done"});
}

/// Waits for other processes and clears earlier lives away. Returns the batch, or nothing if
/// an earlier life remains.
std::optional<std::vector<Record>> admitInTurn(App& app, const std::vector<Manifest>& manifests,
                                               const CreateOptions& options) {
  const auto deadline = app.runtime->now().boot + app.args.timeout.value_or(kDefaultTimeout);
  std::set<std::string> waitedFor;
  while (true) {
    for (const auto& uid : waitedFor) {
      const auto record = app.stored(uid);
      if (record.deletedFor(DeletionCause::Requested)) {
        throw refusal("\"{}\" was destroyed while this create waited", record.name());
      }
    }

    auto admission = app.backend().admit(manifests, options);
    refuseOn(std::move(admission.problems));
    if (!admission.admitted.empty()) return std::move(admission.admitted);
    if (signals::interrupted()) throw refusal("interrupted");

    for (const auto& record : admission.busy) {
      if (app.runtime->now().boot >= deadline) {
        throw refusal("another bivy process is still at work on \"{}\"", record.name());
      }
      if (!waitedFor.insert(record.uid).second) continue;
      app.console.notice(record.name() + ": waiting for another bivy process");
    }
    if (admission.leftovers.empty()) {
      app.runtime->wait(app.runtime->now().boot + Engine::kTick);
      app.console.tick();
      continue;
    }

    for (const auto& record : admission.leftovers) {
      app.console.notice(record.name() + ": finishing the destroy of its earlier life first");
    }
    auto going = app.backend().applyPolicy(uidsOf(admission.leftovers), std::nullopt);
    app.beginWork(app.destroyCommandFor(going));
    app.backend().attend(going);
    app.drive(App::OnInterrupt::Halt);
    // The marks may have shown that an earlier life is still wanted. It is then resumed.
    std::erase_if(going, [&](const auto& uid) { return !app.stored(uid).leaving(); });
    const auto isLive = [&](const auto& uid) { return app.stored(uid).status.live(); };
    if (reportRemains(app, going) && std::ranges::any_of(going, isLive)) return std::nullopt;
    app.summary = {};
  }
}

}  // namespace

CheckedManifests::CheckedManifests(App& app, const Overrides& overrides) {
  Problems problems;
  manifests = readManifests(app.readFiles(), overrides, problems);
  auto& backend = app.open(StoreAccess::Read);
  // A document that could not be read would show up again as an unknown resource in the others.
  const auto lost = [](const Problem& problem) { return problem.field.empty(); };
  if (std::ranges::none_of(problems, lost)) previews = backend.preview(manifests, problems);
  refuseOn(std::move(problems));
}

CreateOptions createOptions(const App& app) {
  if (!app.args.artifacts.empty()) orRefuse(makeArtifactsFolder(app.args.artifacts));
  return {.keepOnFailure = app.args.keepOnFailure,
          .replace = app.args.replace,
          .directory = std::filesystem::current_path(),
          .heartbeat = app.args.heartbeat,
          .origin = callerOrigin()};
}

std::optional<Record> enclosingRunMember(App& app) {
  const auto uid = variable(kRunVariable);
  auto member = uid.empty() ? std::nullopt : app.open(StoreAccess::Read).get(uid);
  if (member) orRefuse(app.backend().liveRun(member->namespaceName()));
  return member;
}

void inheritFromRun(App& app, const Record& member, Overrides& overrides, CreateOptions& options) {
  const auto& flags = member.requests.flags;
  overrides.flags.labels.insert(flags.labels.begin(), flags.labels.end());
  // That one resource of a run never expires says nothing about the others.
  const auto own = member.spec().ttl.value_or(Ttl{});
  options.defaultTtl = flags.ttl.value_or(own.length ? own : kRunTtl);
  if (!options.heartbeat)
    options.heartbeat = orRefuse(app.backend().liveRun(member.namespaceName())).heartbeat;
}

BatchResult createBatch(App& app, const std::vector<Record>& admitted,
                        FullTimeoutFor fullTimeoutFor, const std::function<bool()>& alsoStep) {
  std::set<std::string> readyBefore;
  std::map<std::string, std::ptrdiff_t> keptBefore;
  for (const auto& record : admitted) {
    if (record.phase() == Phase::Ready) readyBefore.insert(record.uid);
    keptBefore[record.uid] = std::ssize(record.status.kept);
  }
  const auto uids = uidsOf(admitted);
  app.backend().create(uids, fullTimeoutFor);
  app.drive(App::OnInterrupt::FailCreates, alsoStep);

  BatchResult batch{.ready = true};
  for (const auto& uid : uids) {
    const auto record = app.stored(uid);
    const bool well = record.phase() == Phase::Ready && !app.outcomeOf(uid).error;
    batch.ready &= well;
    // A replacement keeps volumes as a destroy does.
    const auto& kept = record.status.kept;
    if (well) reportKept(app, {kept.begin() + keptBefore[uid], kept.end()});
    if (!well || !readyBefore.contains(uid)) batch.ours.push_back(uid);
    if (!record.deletedFor(DeletionCause::Requested)) continue;
    app.console.error(
        fmt::format("\"{}\" was destroyed while it was being created", record.name()));
    app.backend().attend(app.backend().requestRollback(record));
    if (record.status.phase != Phase::Destroying) app.backend().attend({uid});
  }
  app.drive(App::OnInterrupt::FailCreates);
  return batch;
}

int reportBatch(App& app, const BatchResult& batch) {
  if (batch.ready) return kDone;
  app.summary.outcome = "failed";
  const bool remains = reportRemains(app, batch.ours);
  app.summary.next.push_back({app.commandFor("timeline", batch.ours), "to see how far it came"});
  return remains ? kMayRemain : kFailedClean;
}

int createCommand(App& app) {
  auto overrides = app.overrides();
  auto options = createOptions(app);
  // What a run's command creates needs the run's safety nets too: its guardian, expiry and labels.
  const auto member = enclosingRunMember(app);
  if (member && member->namespaceName() == app.args.namespaceName) {
    inheritFromRun(app, *member, overrides, options);
    options.runRole = RunRole::Command;
  }
  const CheckedManifests checked(app, overrides);
  if (const auto pools = poolsIn(checked.manifests); !pools.empty()) {
    if (options.runRole == RunRole::Command) {
      throw refusal("a pool outlives any run; give it a namespace of its own with -n");
    }
    return createPools(app, pools);
  }
  app.open(StoreAccess::Create);
  const auto admitted = admitInTurn(app, checked.manifests, options);
  if (!admitted) return kMayRemain;

  const auto uids = uidsOf(*admitted);
  app.beginWork(app.destroyCommandFor(uids));
  const int status = reportBatch(app, createBatch(app, *admitted, FullTimeoutFor::All));
  if (status == kDone) summariseReady(app, uids);
  printDocuments(app, uids);
  return status;
}

}  // namespace bivy::cli
