#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/commands/pools.hpp"
#include "agents/cli/guardian.hpp"
#include "agents/cli/process_tree.hpp"
#include "agents/cli/report.hpp"
#include "agents/cli/signals.hpp"
#include "core/engine/environment.hpp"

namespace bivy::cli {
namespace {

constexpr Duration kExpiryCheck = 500ms;
/// Only a heartbeat tells a server that a run is alive. This one outlasts the server's restart.
constexpr Duration kHeartbeatForServer = 15min;

class Run {
 public:
  Run(App& app, int guardianPipe, std::string namespaceName, std::optional<Duration> heartbeat)
      : app_(app),
        backend_(app.backend()),
        guardianPipe_(guardianPipe),
        namespace_(std::move(namespaceName)),
        heartbeat_(heartbeat) {}

  /// Returns the command's exit status, or nothing if bivy could not let it finish.
  std::optional<int> createAndTest(const std::vector<Record>& admitted) {
    uids_ = uidsOf(admitted);
    const auto batch = createBatch(app_, admitted, FullTimeoutFor::All, whileBeating());
    return batch.ready ? test() : std::nullopt;
  }

  /// Works as `createAndTest`, for a member of `pool`. The pool is refilled meanwhile.
  std::optional<int> testClaimed(const std::vector<Record>& claimed, const PoolId& pool) {
    uids_ = uidsOf(claimed);
    backend_.attend(uids_);
    backend_.pools().keep(pool, Pools::Keeping::Background);
    return test();
  }

  /// Returns true if something may be left.
  bool tearDown() {
    if (expired_) destroyExpired();
    // A command that was told to stop has not failed.
    const bool failed = ending_ == GroupOutcome::TestFailed && !expired_ && !signals::interrupted();
    auto [uids, kept] =
        backend_.endRun(namespace_, ending_, failed ? app_.args.keepFailed : std::nullopt);
    for (const auto& uid : uids) {
      // A rollback that has just given up would only take as long to give up again.
      const bool gaveUp = app_.outcomeOf(uid).ending == Ending::Halted &&
                          app_.stored(uid).status.phase == Phase::Destroying;
      if (!gaveUp) backend_.attend({uid});
    }
    app_.drive(App::OnInterrupt::FailCreates);
    // What could not be given its new expiry is reported as left.
    std::erase_if(kept, [this](const auto& uid) {
      return app_.outcomeOf(uid).error || app_.stored(uid).leaving();
    });
    // One that has ended already may have left data behind.
    uids.insert(uids.end(), uids_.begin(), uids_.end());
    std::erase_if(uids, [&kept = kept](const auto& uid) { return contains(kept, uid); });
    if (!kept.empty()) reportKeptRun(kept);
    return reportRemains(app_, uids);
  }

 private:
  std::optional<int> test() {
    auto process = startCommand();
    if (!process) {
      app_.console.error(process.error().text());
      ending_ = GroupOutcome::CommandNotStarted;
      return std::nullopt;
    }
    const int status = await(**process);
    ending_ = status == 0 ? GroupOutcome::TestPassed : GroupOutcome::TestFailed;
    return expired_ ? std::nullopt : std::optional(status);
  }

  void reportKeptRun(const Uids& kept) {
    for (const auto& uid : kept) {
      const auto record = app_.stored(uid);
      app_.console.notice(fmt::format("the command failed, so {} is kept until {}", record.name(),
                                      describeExpiry(record.status.terms)));
    }
    app_.console.notice(fmt::format("To enter the environment, run: {} -- bash",
                                    app_.commandLine({"exec", "-n", namespace_})));
    app_.console.notice("To destroy it, run: " +
                        app_.commandLine({"destroy", "--all", "-n", namespace_}));
  }

  void beatIfDue() {
    if (!heartbeat_ || app_.runtime->now().boot < nextBeat_) return;
    nextBeat_ = app_.runtime->now().boot + *heartbeat_ / kBeatsPerHeartbeat;
    backend_.attend(backend_.beat(namespace_));
  }

  /// Returns a step for `App::drive` that keeps the heartbeat going.
  std::function<bool()> whileBeating() {
    return [this] {
      beatIfDue();
      return false;
    };
  }

  Result<std::unique_ptr<Process>> startCommand() {
    if (signals::interrupted()) return refuse(ErrorClass::Fatal, "interrupted");
    auto base = backend_.environment();
    base[kRunVariable] = uids_.front();
    CommandEnvironment environment(BIVY_TRY(backend_.folderForRun(namespace_)), std::move(base));
    for (const auto& uid : uids_) BIVY_TRY(environment.add(backend_.withSecrets(app_.stored(uid))));
    return startTree(*app_.runtime, {app_.args.commandLine, environment.variables()},
                     guardianPipe_);
  }

  int await(Process& process) {
    return awaitTree(process, [&] {
      backend_.renewLease();
      beatIfDue();
      enforceExpiry(process);
      backend_.step();
    });
  }

  void enforceExpiry(const Process& process) {
    const auto now = app_.runtime->now().boot;
    if (expired_ || now < nextExpiryCheck_) return;
    nextExpiryCheck_ = now + kExpiryCheck;
    expired_ = std::ranges::any_of(uids_, [this](const std::string& uid) {
      const auto record = app_.stored(uid);
      const auto& deletion = record.deletion();
      // Another process may have been the first to notice.
      if (deletion && !record.deletionProvisional())
        return deletion->cause == DeletionCause::Expiry;
      return record.status.live() && record.status.expiredAt(backend_.cloudNow(record));
    });
    if (!expired_) return;
    app_.console.error("the environment has expired, so the command is being stopped");
    endTree(process);
  }

  /// An expiry also takes what the end of the run would keep.
  void destroyExpired() {
    for (const auto& uid : uids_) {
      const auto time = backend_.cloudNow(app_.stored(uid));
      backend_.attend(backend_.applyPolicy({uid}, time));
    }
    app_.drive(App::OnInterrupt::FailCreates, whileBeating());
  }

  App& app_;
  Backend& backend_;
  int guardianPipe_;
  std::string namespace_;
  std::optional<Duration> heartbeat_;
  Uids uids_;
  GroupOutcome ending_ = GroupOutcome::CreateFailed;
  Instant nextBeat_;
  Instant nextExpiryCheck_;
  bool expired_ = false;
};

int runOnClaim(App& app) {
  auto heartbeat = app.args.heartbeat;
  if (app.args.usesServer && !heartbeat) heartbeat = kHeartbeatForServer;
  const auto claimed = claimMember(app, Group{.heartbeat = heartbeat});
  if (!claimed) return kRunFailed;
  const auto namespaceName = claimed->front().namespaceName();
  app.beginWork(app.commandLine({"destroy", "--all", "-n", namespaceName}));
  app.console.notice("namespace " + namespaceName);

  // If this fails, the member is left in a dead run, which the next command on the pool destroys.
  const Fd guardianPipe = startGuardian(app, namespaceName);
  Run run(app, guardianPipe.get(), namespaceName, heartbeat);
  const auto status = run.testClaimed(*claimed, app.pool());
  const bool remains = run.tearDown();
  dismissGuardian(guardianPipe);

  auto& pools = app.backend().pools();
  if (const auto error = pools.errorOf(app.pool())) {
    app.console.warning("the pool cannot be refilled from here: " + error->text());
  }
  pools.stopKeeping();
  return remains ? kRunMayRemain : status.value_or(kRunFailed);
}

}  // namespace

int runCommand(App& app) {
  if (!app.args.pool.empty()) return runOnClaim(app);
  const auto namespaceName = fmt::format("{:.50}-{:012x}", app.args.namespaceName.value_or("run"),
                                         app.runtime->random() >> 16);
  auto overrides = app.overrides();
  overrides.namespaceName = namespaceName;
  overrides.replaceNamespace = true;
  auto options = createOptions(app);
  options.runRole = RunRole::Owner;
  options.defaultTtl = kRunTtl;
  if (const auto member = enclosingRunMember(app)) inheritFromRun(app, *member, overrides, options);
  if (app.args.usesServer && !options.heartbeat) options.heartbeat = kHeartbeatForServer;
  const CheckedManifests checked(app, overrides);

  auto& backend = app.open(StoreAccess::Create);
  const Fd guardianPipe = startGuardian(app, namespaceName);
  auto admission = backend.admit(checked.manifests, options);
  refuseOn(std::move(admission.problems));
  app.beginWork(app.commandLine({"destroy", "--all", "-n", namespaceName}));
  app.console.notice("namespace " + namespaceName);

  Run run(app, guardianPipe.get(), namespaceName, options.heartbeat);
  const auto status = run.createAndTest(admission.admitted);
  const bool remains = run.tearDown();
  dismissGuardian(guardianPipe);
  return remains ? kRunMayRemain : status.value_or(kRunFailed);
}

}  // namespace bivy::cli
