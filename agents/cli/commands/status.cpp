#include "agents/cli/commands/commands.hpp"
#include "agents/cli/report.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/outputs.hpp"

namespace bivy::cli {
namespace {

std::string phaseOf(const Record& record) {
  return enumName(record.phase()) + (record.status.blockers.empty() ? "" : " (Blocked)");
}

void printDetail(const Snapshot& snapshot) {
  const auto& [record, journal, observed] = snapshot;
  const auto& status = record.status;
  std::vector<Row> facts{{"name", record.qualifiedName()},
                         {"uid", record.uid},
                         {"provider", record.spec().provider},
                         {"phase", phaseOf(record)}};
  if (status.live() && status.startedAt) facts.push_back({"expires", describeExpiry(status.terms)});
  for (const auto& [key, value] : status.scope.value_or(Scope{}).identity)
    facts.push_back({key, value});
  for (const auto& name : record.requests.finalizers) facts.push_back({"finalizer", name});
  if (status.failure) facts.push_back({"failure", status.failure->text()});
  for (const auto& blocker : status.blockers) facts.push_back({"blocked", describe(blocker)});
  for (const auto& each : status.kept) facts.push_back({"kept", describe(toBlocker(each))});
  printTable(facts);
  if (journal.parts().empty()) return;

  std::vector<Row> parts{{"PART", "KIND", "STATE", "ID", observed ? "DRIFT" : ""}};
  for (const auto& [key, part] : journal.parts()) {
    parts.push_back({key, part.plan.kind, enumName(part.state), part.id,
                     snapshot.driftOf(key).value_or(observed ? "-" : "")});
  }
  printLine("");
  printTable(parts);
}

void printList(App& app, const std::vector<Snapshot>& snapshots) {
  if (snapshots.empty()) return app.console.notice("no resources");
  std::vector<Row> rows{
      {"NAME", "PROVIDER", "PHASE", "PARTS", "EXPIRES", app.args.refresh ? "DRIFT" : ""}};
  for (const auto& snapshot : snapshots) {
    const auto& [record, journal, observed] = snapshot;
    std::vector<std::string> drifted;
    int ready = 0;
    for (const auto& [key, part] : journal.parts()) {
      ready += part.state == PartState::Ready ? 1 : 0;
      if (snapshot.driftOf(key)) drifted.push_back(key);
    }
    rows.push_back({app.args.allNamespaces ? record.qualifiedName() : record.name(),
                    record.spec().provider, phaseOf(record),
                    fmt::format("{}/{}", ready, journal.parts().size()),
                    record.status.startedAt ? describeExpiry(record.status.terms) : "-",
                    observed && drifted.empty() ? "-" : join(drifted)});
  }
  printTable(rows);
}

}  // namespace

int statusCommand(App& app) {
  auto& backend = app.open(StoreAccess::Read);
  const bool one = !app.args.name.empty();
  int status = kDone;
  std::vector<Snapshot> snapshots;
  for (auto& record : one ? std::vector{app.require(app.args.name)}
                          : backend.list({.namespaceName = app.namespaceFilter().value_or(""),
                                          .labels = app.args.labels})) {
    auto& snapshot = snapshots.emplace_back(record, backend.journal(record.uid));
    if (!app.args.refresh) continue;
    if (auto observed = backend.observe(record)) {
      snapshot.observed = std::move(*observed);
      snapshot.record = asObserved(record, snapshot.journal, *snapshot.observed);
      if (snapshot.record.phase() == record.phase()) continue;
      app.console.error(
          fmt::format("{}: {}", record.name(), snapshot.record.status.failure->text()));
      status = std::max(status, kFailedClean);
    } else {
      app.console.error(
          fmt::format("cannot refresh {}: {}", record.name(), observed.error().text()));
      status = kMayRemain;
    }
  }

  if (app.args.format == Format::Text) {
    one ? printDetail(snapshots.front()) : printList(app, snapshots);
    return status;
  }
  JsonArray documents;
  for (const auto& snapshot : snapshots) documents.push_back(snapshot.document());
  printJson(one ? documents.front() : documents);
  return status;
}

int outputsCommand(App& app) {
  auto& backend = app.open(StoreAccess::Read);
  auto record = app.requireLive(app.args.name);
  if (app.args.showSecrets) record = backend.withSecrets(std::move(record));
  if (record.phase() != Phase::Ready) {
    app.console.notice(fmt::format("{} is {}, so outputs may be missing", record.name(),
                                   enumName(record.phase())));
  }
  const auto& wanted = app.args.key;
  JsonObject outputs;
  for (const auto& [name, value] : record.status.outputs) {
    if (!wanted.empty() && name != wanted) continue;
    if (app.args.showSecrets || !contains(record.status.secretOutputs, name)) {
      outputs[name] = value;
      continue;
    }
    const auto message = fmt::format("{} is secret; pass --show-secrets", std::string_view(name));
    if (!wanted.empty()) throw Refusal{{message}};
    app.console.notice(message);
  }
  if (!wanted.empty() && outputs.empty()) {
    throw refusal("\"{}\" has no output \"{}\"{}", record.name(), wanted,
                  didYouMean(wanted, keysOf(record.status.outputs)));
  }

  std::vector<Row> rows;
  for (const auto& [name, value] : outputs) rows.push_back({name, plainText(value)});
  if (app.args.format == Format::Env) {
    for (const auto& [name, text] : outputVariables(record.name(), outputs)) {
      printLine(fmt::format("export {}={}", name, shellQuote(text)));
    }
  }
  if (app.args.format == Format::JsonText) printJson(wanted.empty() ? outputs : outputs.at(wanted));
  if (app.args.format != Format::Text) return kDone;
  if (!wanted.empty()) {
    printLine(rows[0][1]);
  } else if (printValues(rows)) {
    app.console.notice(
        "To print a whole value, run: " + app.commandLine({"outputs", app.args.name}) + " OUTPUT");
  }
  return kDone;
}

int eventsCommand(App& app) {
  auto& backend = app.open(StoreAccess::Read);
  const auto events = backend.events(app.require(app.args.name).uid);
  if (app.args.format == Format::JsonText) {
    printJson(toJson(events));
    return kDone;
  }
  std::vector<Row> rows;
  rows.reserve(events.size());
  for (const auto& event : events) rows.push_back({formatTime(event.time), describe(event)});
  printTable(rows);
  return kDone;
}

}  // namespace bivy::cli
