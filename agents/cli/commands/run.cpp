#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/commands/pools.hpp"
#include "agents/cli/commands/run_report.hpp"
#include "agents/cli/guardian.hpp"
#include "agents/cli/process_tree.hpp"
#include "agents/cli/report.hpp"
#include "agents/cli/signals.hpp"
#include "agents/cli/timeline/trace.hpp"
#include "core/engine/environment.hpp"

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;
using junit::Outcome;

constexpr Duration kExpiryCheck = 500ms;
/// Only a heartbeat tells a server that a run is alive. This one outlasts the server's restart.
constexpr Duration kHeartbeatForServer = 15min;

class Run {
 public:
  Run(App& app, RunReport& report, int guardianPipe, std::string namespaceName,
      std::optional<Duration> heartbeat)
      : app_(app),
        backend_(app.backend()),
        report_(report),
        guardianPipe_(guardianPipe),
        namespace_(std::move(namespaceName)),
        heartbeat_(heartbeat),
        artifacts_(app.args.artifacts.empty() ? backend_.shareArtifacts(namespace_)
                                              : app.args.artifacts) {
    app_.beginWork(app_.commandLine({"destroy", "--all", "-n", namespace_}));
    app_.console.notice("namespace " + namespace_);
  }

  /// Returns the command's exit status, or nothing if bivy could not let it finish.
  std::optional<int> createAndTest(const std::vector<Record>& admitted) {
    take(admitted);
    const auto began = app_.runtime->now().boot;
    const bool ready = createBatch(app_, admitted, FullTimeoutFor::All, whileBeating()).ready;
    for (const auto& uid : ready ? Uids() : uids_) {
      calledOff_ |= app_.stored(uid).deletedFor(DeletionCause::Requested);
      // A create that has halted has no event that names its cause.
      if (const auto error = app_.outcomeOf(uid).error) {
        app_.console.noteCause(fmt::format("{}: {}", app_.stored(uid).name(), error->text()));
      }
    }
    report_.record(RunReport::Create, began, ready ? Outcome::Passed : Outcome::Error,
                   app_.console.cause());
    return ready ? test() : std::nullopt;
  }

  /// Works as `createAndTest`, for a member of `pool`. The pool is refilled meanwhile.
  std::optional<int> testClaimed(const std::vector<Record>& claimed, const PoolId& pool) {
    take(claimed);
    backend_.attend(uids_);
    backend_.pools().keep(pool, Pools::Keeping::Background);
    return test();
  }

  /// Whether the create has failed by itself, and `finish` has left nothing, not even kept data.
  bool mayBeRetried() const {
    return ending_ == GroupOutcome::CreateFailed && !calledOff_ && app_.summary.nothingIsLeft();
  }

  /// Tears the environment down, and reports on it. Returns true if something may be left.
  bool finish() {
    const auto began = app_.runtime->now().boot;
    // A server forgets the variables of what it has destroyed. A job that is cancelled has no time.
    const auto costs = signals::interrupted() ? std::vector<Cost>() : backend_.estimate(records_);
    const bool remains = tearDown();
    report_.record(RunReport::Destroy, began, remains ? Outcome::Error : Outcome::Passed,
                   "may still exist: " + app_.summary.describeLeft());
    report_.addSpending(uids_, costs);
    app_.summary.next.push_back(
        {app_.commandLine({"timeline", "-n", namespace_}), "to see where the time went"});

    std::error_code absent;
    if (!fs::is_empty(artifacts_, absent) && !absent) {
      app_.console.notice("the artifacts are in " + artifacts_);
    } else if (app_.args.artifacts.empty()) {
      fs::remove(artifacts_, absent);
    }
    return remains;
  }

 private:
  void take(const std::vector<Record>& records) {
    records_ = records;
    uids_ = uidsOf(records);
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
    const bool remains = reportRemains(app_, uids);
    if (!kept.empty()) reportKeptRun(kept);
    return remains;
  }

  std::optional<int> test() {
    const auto began = app_.runtime->now().boot;
    auto process = startCommand();
    if (!process) {
      app_.console.error(process.error().text());
      ending_ = GroupOutcome::CommandNotStarted;
      report_.record(RunReport::Test, began, Outcome::Error, process.error().text());
      return std::nullopt;
    }
    const int status = await(**process);
    ending_ = status == 0 ? GroupOutcome::TestPassed : GroupOutcome::TestFailed;
    const bool stopped = expired_ || (status != 0 && signals::interrupted());
    if (stopped && !expired_) app_.console.noteCause("interrupted");
    if (status != 0) {
      app_.console.noteCause(
          fmt::format("{} exited with status {}", app_.args.commandLine.front(), status));
    }
    const auto verdict = status == 0 ? Outcome::Passed : Outcome::Failed;
    report_.record(RunReport::Test, began, stopped ? Outcome::Error : verdict,
                   app_.console.cause());
    return expired_ ? std::nullopt : std::optional(status);
  }

  void reportKeptRun(const Uids& kept) {
    Words names;
    for (const auto& uid : kept) names.push_back(app_.stored(uid).name());
    app_.summary.left.emplace_back(join(names) + ", kept since the command failed");
    reportExpiries(app_, kept);
    app_.summary.next = {
        {app_.commandLine({"exec", "-n", namespace_}) + " -- bash", "to enter it"},
        {app_.commandLine({"destroy", "--all", "-n", namespace_}), "to destroy it"}};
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
    base[kArtifactsVariable] = artifacts_;
    BIVY_TRY(makeArtifactsFolder(artifacts_));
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
  RunReport& report_;
  int guardianPipe_;
  std::string namespace_;
  std::optional<Duration> heartbeat_;
  std::string artifacts_;
  /// These are as they were admitted or claimed.
  std::vector<Record> records_;
  Uids uids_;
  GroupOutcome ending_ = GroupOutcome::CreateFailed;
  Instant nextBeat_;
  Instant nextExpiryCheck_;
  bool expired_ = false;
  /// Someone has destroyed a resource during its create.
  bool calledOff_ = false;
};

int runOnClaim(App& app, RunReport& report) {
  if (!app.args.artifacts.empty()) orRefuse(makeArtifactsFolder(app.args.artifacts));
  auto heartbeat = app.args.heartbeat;
  if (app.args.usesServer && !heartbeat) heartbeat = kHeartbeatForServer;
  const auto claimed = claimMember(app, Group{.heartbeat = heartbeat});
  report.record(RunReport::Create, app.began.boot, claimed ? Outcome::Passed : Outcome::Error,
                app.console.cause());
  if (!claimed) return kRunFailed;
  const auto namespaceName = claimed->front().namespaceName();

  // If this fails, the member is left in a dead run, which the next command on the pool destroys.
  const Fd guardianPipe = startGuardian(app, namespaceName);
  Run run(app, report, guardianPipe.get(), namespaceName, heartbeat);
  const auto status = run.testClaimed(*claimed, app.pool());
  const bool remains = run.finish();
  dismissGuardian(guardianPipe);

  auto& pools = app.backend().pools();
  if (const auto error = pools.errorOf(app.pool())) {
    app.console.warning("the pool cannot be refilled from here: " + error->text());
  }
  pools.stopKeeping();
  return remains ? kRunMayRemain : status.value_or(kRunFailed);
}

/// Runs once, in a fresh namespace. Returns nothing if it may be tried again.
std::optional<int> runOnce(App& app, RunReport& report) {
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

  Run run(app, report, guardianPipe.get(), namespaceName, options.heartbeat);
  const auto status = run.createAndTest(admission.admitted);
  const bool remains = run.finish();
  dismissGuardian(guardianPipe);
  if (remains) return kRunMayRemain;
  return run.mayBeRetried() ? std::nullopt : std::optional(status.value_or(kRunFailed));
}

int runWithRetries(App& app, RunReport& report) {
  for (int retry = 1;; ++retry) {
    if (const auto status = runOnce(app, report)) return *status;
    if (retry > app.args.retries || signals::interrupted()) return kRunFailed;
    app.console.notice(fmt::format("the create failed and was rolled back; retry {} of {}", retry,
                                   app.args.retries));
    // The next try opens the store anew, and would lose this one's outcomes.
    traceWork(app);
    app.console.forgetCause();
    app.summary = {};
  }
}

}  // namespace

int runCommand(App& app) {
  RunReport report(app);
  int status = kRunFailed;
  try {
    status = app.args.pool.empty() ? runWithRetries(app, report) : runOnClaim(app, report);
  } catch (const Refusal& refusal) {
    report.record(RunReport::Create, app.began.boot, Outcome::Error, join(refusal.messages, "; "));
    report.write();
    throw;
  }
  report.summarise();
  return report.write() || status != kDone ? status : kRunFailed;
}

}  // namespace bivy::cli
