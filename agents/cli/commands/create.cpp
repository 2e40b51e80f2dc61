#include "agents/cli/commands/create.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/report.hpp"

namespace bivy::cli {
namespace {

bool endedWell(App& app, const Record& record) {
  const auto outcome = app.engine().outcomes().find(record.uid);
  return record.phase() == Phase::Ready &&
         (outcome == app.engine().outcomes().end() || !outcome->second.error);
}

/// What a run's command creates needs the run's safety nets too: its guardian, expiry and labels.
void joinEnclosingRun(App& app, Overrides& overrides, CreateOptions& options) {
  const char* uid = std::getenv(kRunVariable);
  const auto member = uid == nullptr ? std::nullopt : app.open(StoreAccess::Read).store.get(uid);
  if (!member || !member->requests.run || member->namespaceName() != app.args.namespaceName) return;
  const auto& labels = member->requests.flags.labels;
  overrides.flags.labels.insert(labels.begin(), labels.end());
  overrides.defaultTtl = member->spec().ttl;
  options.run = member->requests.run;
  options.heartbeat = member->requests.heartbeat;
}

/// Waits for other processes and clears earlier lives away. Returns the batch or an exit status.
std::variant<Uids, int> admitInTurn(App& app, const std::vector<Manifest>& manifests,
                                    const CreateOptions& options) {
  const auto deadline = app.runtime->now().boot + app.args.timeout.value_or(kDefaultTimeout);
  std::set<std::string> waitedFor;
  while (true) {
    for (const auto& uid : waitedFor) {
      const auto record = app.store().get(uid).value();
      const auto& deletion = record.requests.deletion;
      if (deletion && deletion->cause == DeletionCause::Requested) {
        throw Refusal{
            {fmt::format("\"{}\" was destroyed while this create waited", record.name())}};
      }
    }

    auto admission = admit(app.services(), manifests, options);
    refuseOn(std::move(admission.problems));
    if (!admission.uids.empty()) return std::move(admission.uids);

    for (const auto& record : admission.busy) {
      if (app.runtime->now().boot >= deadline) {
        throw Refusal{
            {fmt::format("another bivy process is still at work on \"{}\"", record.name())}};
      }
      if (!waitedFor.insert(record.uid).second) continue;
      app.console.notice(record.name() + ": waiting for another bivy process");
    }
    if (admission.leftovers.empty()) {
      app.runtime->wait(app.runtime->now().boot + Engine::kTick);
      continue;
    }

    auto going = expireOverdue(app.store(), uidsOf(admission.leftovers), app.now());
    for (const auto& record : admission.leftovers) {
      app.console.notice(record.name() + ": finishing the destroy of its earlier life first");
      going.push_back(record.uid);
    }
    going = orRefuse(requestDeletion(app.store(), going, {DeletionCause::Rollback}, app.now()));
    app.beginWork(app.destroyCommandFor(going));
    app.engine().attend(going);
    app.drive(App::OnInterrupt::Halt);
    if (reportRemains(app, going)) return kMayRemain;
  }
}

}  // namespace

CheckedManifests::CheckedManifests(App& app, const Overrides& overrides) {
  Problems problems;
  manifests = readManifests(app.readFiles(), overrides, problems);
  const auto& services = app.open(StoreAccess::Read);
  // A document that could not be read would show up again as an unknown resource in the others.
  const auto lost = [](const Problem& problem) { return problem.field.empty(); };
  if (std::ranges::none_of(problems, lost))
    previews = preview(services, manifests, problems,
                       app.args.check ? Depth::AskTheCloud : Depth::Offline);
  refuseOn(std::move(problems));
}

CreateOptions createOptions(const App& app) {
  return {.keepOnFailure = app.args.keepOnFailure,
          .replace = app.args.replace,
          .directory = std::filesystem::current_path(),
          .heartbeat = app.args.heartbeat};
}

BatchResult createBatch(App& app, const Uids& uids, Patience patience,
                        const std::function<bool()>& alsoStep) {
  std::set<std::string> readyBefore;
  for (const auto& uid : uids) {
    if (app.store().get(uid)->phase() == Phase::Ready) readyBefore.insert(uid);
  }
  app.services().limits.patience = patience;
  app.engine().attend(uids, Goal::Create);
  app.drive(App::OnInterrupt::FailCreates, alsoStep);

  BatchResult batch{.ready = true};
  for (const auto& uid : uids) {
    const auto record = app.store().get(uid).value();
    const bool well = endedWell(app, record);
    batch.ready &= well;
    if (!well || !readyBefore.contains(uid)) batch.ours.push_back(uid);
    const auto& deletion = record.requests.deletion;
    if (!deletion || deletion->cause != DeletionCause::Requested) continue;
    app.console.error(
        fmt::format("\"{}\" was destroyed while it was being created", record.name()));
    app.engine().attend(requestRollback(app.store(), record, app.now()));
    if (record.status.phase != Phase::Destroying) app.engine().attend({uid});
  }
  app.drive(App::OnInterrupt::FailCreates);
  return batch;
}

int reportBatch(App& app, const BatchResult& batch) {
  if (batch.ready) return kDone;
  if (reportRemains(app, batch.ours)) return kMayRemain;
  app.console.error("the create failed, and nothing of it is left");
  return kFailedClean;
}

int createCommand(App& app) {
  auto overrides = app.overrides();
  auto options = createOptions(app);
  joinEnclosingRun(app, overrides, options);
  const CheckedManifests checked(app, overrides);
  app.open(StoreAccess::Create);
  const auto admitted = admitInTurn(app, checked.manifests, options);
  if (const auto* status = std::get_if<int>(&admitted)) return *status;

  const auto& uids = std::get<Uids>(admitted);
  app.beginWork(app.destroyCommandFor(uids));
  const int status = reportBatch(app, createBatch(app, uids, Patience::All));
  printDocuments(app, uids);
  return status;
}

}  // namespace bivy::cli
