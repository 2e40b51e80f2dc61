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

/// Waits for other processes and clears earlier lives away. Returns the batch or an exit status.
std::variant<Uids, int> admitInTurn(App& app, const std::vector<Manifest>& manifests) {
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

    auto admission = admit(app.services(), manifests, createOptions(app));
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

    auto going = expireOverdue(app.store(), admission.leftovers, app.now());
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

bool createBatch(App& app, const Uids& uids, const std::function<bool()>& alsoStep) {
  app.services().limits.patient = true;
  app.engine().attend(uids, Goal::Create);
  app.drive(App::OnInterrupt::FailCreates, alsoStep);

  bool allReady = true;
  for (const auto& uid : uids) {
    const auto record = app.store().get(uid).value();
    allReady = allReady && endedWell(app, record);
    const auto& deletion = record.requests.deletion;
    if (!deletion || deletion->cause != DeletionCause::Requested) continue;
    app.console.error(
        fmt::format("\"{}\" was destroyed while it was being created", record.name()));
    app.engine().attend(requestRollback(app.store(), record, app.now()));
    if (record.status.phase != Phase::Destroying) app.engine().attend({uid});
  }
  app.drive(App::OnInterrupt::FailCreates);
  return allReady;
}

int reportFailedBatch(App& app, const Uids& uids) {
  Uids ours;
  for (const auto& uid : uids) {
    const auto record = app.store().get(uid).value();
    // What was ready before this command, and still is, is no remnant of it.
    if (!endedWell(app, record) || record.requests.rollsBack || record.requests.keepOnFailure) {
      ours.push_back(uid);
    }
  }
  if (reportRemains(app, ours)) return kMayRemain;
  app.console.error("the create failed, and nothing of it is left");
  return kFailedClean;
}

int createCommand(App& app) {
  const CheckedManifests checked(app, app.overrides());
  app.open(StoreAccess::Create);
  const auto admitted = admitInTurn(app, checked.manifests);
  if (const auto* status = std::get_if<int>(&admitted)) return *status;

  const auto& uids = std::get<Uids>(admitted);
  app.beginWork(app.destroyCommandFor(uids));
  const int status = createBatch(app, uids) ? kDone : reportFailedBatch(app, uids);
  printDocuments(app, uids);
  return status;
}

}  // namespace bivy::cli
