#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/guardian.hpp"
#include "agents/cli/report.hpp"
#include "agents/cli/signals.hpp"
#include "core/engine/amendments.hpp"
#include "core/engine/environment.hpp"

#include <csignal>

namespace bivy::cli {
namespace {

constexpr Duration kDefaultTtl = 6h;
constexpr Duration kExpiryCheck = 500ms;
/// How long the command has to end once its environment has expired.
constexpr Duration kGrace = 10s;

class Run {
 public:
  Run(App& app, std::string namespaceName) : app_(app), namespace_(std::move(namespaceName)) {}

  /// The command's exit status, or nothing if bivy failed it.
  std::optional<int> createAndTest(const Uids& uids) {
    uids_ = uids;
    const auto batch = createBatch(app_, uids, Patience::All, [this] {
      beatIfDue();
      return false;
    });
    if (!batch.ready) return std::nullopt;
    auto process = startCommand(uids);
    if (!process) {
      app_.console.error(process.error().text());
      ending_ = RunEnding::Died;
      return std::nullopt;
    }
    const int status = await(**process);
    ending_ = status == 0 ? RunEnding::TestPassed : RunEnding::TestFailed;
    return expiredAt_ ? std::nullopt : std::optional(status);
  }

  /// True if something may be left.
  bool tearDown() {
    const auto uids = endRun(app_.store(), namespace_, ending_, app_.now());
    for (const auto& uid : uids) {
      // A rollback that has just given up would only take as long to give up again.
      const auto outcome = app_.engine().outcomes().find(uid);
      const bool gaveUp = outcome != app_.engine().outcomes().end() &&
                          outcome->second.ending == Ending::Halted &&
                          app_.store().get(uid)->status.phase == Phase::Destroying;
      if (!gaveUp) app_.engine().attend({uid});
    }
    app_.drive(App::OnInterrupt::FailCreates);
    return reportRemains(app_, uids);
  }

 private:
  void beatIfDue() {
    const auto& ahead = app_.args.heartbeat;
    if (!ahead || app_.runtime->now().boot < nextBeat_) return;
    nextBeat_ = app_.runtime->now().boot + *ahead / 3;
    app_.engine().attend(beat(app_.store(), namespace_, *ahead, app_.now()));
  }

  Result<std::unique_ptr<Process>> startCommand(const Uids& uids) {
    if (signals::interrupted()) return refuse(ErrorClass::Fatal, "interrupted");
    auto base = app_.services().environment;
    base[kRunVariable] = uids.front();
    CommandEnvironment environment(app_.services().scratch, std::move(base));
    for (const auto& uid : uids) BIVY_TRY(environment.add(app_.store().get(uid).value()));
    return app_.runtime->start({app_.args.commandLine, environment.variables()});
  }

  int await(Process& process) {
    signals::forwardTo(process.pid());
    // One that came while the command was being started.
    if (signals::interrupted()) ::kill(process.pid(), SIGTERM);
    while (true) {
      app_.engine().step();
      if (const auto status = process.poll()) {
        signals::forwardTo(0);
        return *status;
      }
      beatIfDue();
      enforceExpiry(process);
    }
  }

  void enforceExpiry(const Process& process) {
    const auto now = app_.runtime->now();
    if (expiredAt_ && now.boot >= *expiredAt_ + kGrace) ::kill(process.pid(), SIGKILL);
    if (expiredAt_ || now.boot < nextExpiryCheck_) return;
    nextExpiryCheck_ = now.boot + kExpiryCheck;

    // Another process may have been the first to notice.
    auto& store = app_.store();
    Uids due;
    for (const auto& uid : uids_) {
      const auto record = store.get(uid).value();
      const auto& deletion = record.requests.deletion;
      if (deletion ? deletion->cause == DeletionCause::Expiry
                   : record.status.live() && record.status.overdue(now.wall)) {
        due.push_back(uid);
      }
    }
    if (due.empty()) return;
    const auto expired = expireOverdue(store, due, now.wall);
    app_.console.error("the environment has expired, so the command is being stopped");
    expiredAt_ = now.boot;
    ::kill(process.pid(), SIGTERM);
    app_.engine().attend(expired);
  }

  App& app_;
  std::string namespace_;
  Uids uids_;
  RunEnding ending_ = RunEnding::CreateFailed;
  Instant nextBeat_;
  Instant nextExpiryCheck_;
  std::optional<Instant> expiredAt_;
};

}  // namespace

int runCommand(App& app) {
  const auto namespaceName = fmt::format("{:.50}-{:012x}", app.args.namespaceName.value_or("run"),
                                         app.runtime->random() >> 16);
  auto overrides = app.overrides();
  overrides.namespaceName = namespaceName;
  overrides.replaceNamespace = true;
  overrides.defaultTtl = kDefaultTtl;
  const CheckedManifests checked(app, overrides);

  const auto& services = app.open(StoreAccess::Create);
  const Guardian guardian(app, namespaceName);
  auto options = createOptions(app);
  options.run = services.store.self();
  auto admission = admit(services, checked.manifests, options);
  refuseOn(std::move(admission.problems));
  app.beginWork(app.commandLine({"destroy", "--all", "-n", namespaceName}));
  app.console.notice("namespace " + namespaceName);

  Run run(app, namespaceName);
  const auto status = run.createAndTest(admission.uids);
  const bool remains = run.tearDown();
  guardian.dismiss();
  return remains ? kRunMayRemain : status.value_or(kRunFailed);
}

}  // namespace bivy::cli
