#include "agents/cli/report.hpp"

#include "core/engine/config.hpp"

namespace bivy::cli {
namespace {

struct PartView {
  std::string key;
  std::string kind;
  std::string id;
  PartState state{};
  std::optional<Presence> observed;
  std::optional<std::string> reason;
};
BOOST_DESCRIBE_STRUCT(PartView, (), (key, kind, id, state, observed, reason))

struct Condition {
  std::string type;
  std::string status;
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Condition, (), (type, status, message))

struct StatusView {
  Phase phase{};
  std::optional<Time> startedAt;
  std::optional<Time> endedAt;
  std::optional<Time> expires;
  bool held = false;
  std::optional<StringMap> scope;
  std::optional<Error> failure;
  std::vector<Condition> conditions;
  std::vector<Blocker> blockers;
  std::vector<KeptObject> kept;
  std::vector<PartView> parts;
  /// Keys of ready parts that the cloud shows otherwise.
  std::optional<std::vector<std::string>> drift;
};
BOOST_DESCRIBE_STRUCT(StatusView, (),
                      (phase, startedAt, endedAt, expires, held, scope, failure, conditions,
                       blockers, kept, parts, drift))

std::string whyItRemains(App& app, const Record& record) {
  if (const auto error = app.outcomeOf(record.uid).error) return error->text();
  if (record.requests.desired.isProtected()) return "it is protected";
  return record.status.failure ? record.status.failure->text() : "it was kept";
}

}  // namespace

std::string describe(const Blocker& blocker) {
  return fmt::format("{}{}{}: {}{}{}", blocker.kind, blocker.id.empty() ? "" : " ", blocker.id,
                     blocker.reason, blocker.advice.empty() ? "" : " -> ", blocker.advice);
}

std::string describeExpiry(const Terms& terms) {
  return (terms.expires ? formatTime(*terms.expires) : "never") + (terms.hold ? " (held)" : "");
}

std::vector<std::string> partsLeft(const Journal& journal, const std::vector<Blocker>& named) {
  std::vector<std::string> parts;
  for (const auto& [key, part] : journal.parts()) {
    const auto isPart = [&known = part](const Blocker& each) {
      return !each.id.empty() && each.kind == known.plan.kind && each.id == known.id;
    };
    if (!part.mayExist() || std::ranges::any_of(named, isPart)) continue;
    parts.push_back(fmt::format("{} {}", part.plan.kind,
                                part.id.empty() ? fmt::format("({}, no id yet)", key) : part.id));
  }
  return parts;
}

std::optional<std::string> Snapshot::driftOf(const std::string& key) const {
  if (!observed || !observed->contains(key)) return std::nullopt;
  const auto& seen = observed->at(key);
  if (!journal.at(key).ready() || seen.state == Presence::Ready) return std::nullopt;
  return enumName(seen.state) + (seen.reason.empty() ? "" : ": " + seen.reason);
}

Json Snapshot::document() const {
  const auto& status = record.status;
  StatusView view{record.phase(), status.startedAt, status.endedAt, status.terms.expires,
                  status.terms.hold};
  if (status.scope) view.scope = status.scope->identity;
  view.failure = status.failure;
  view.blockers = status.blockers;
  view.kept = status.kept;
  view.conditions.push_back({"Ready", view.phase == Phase::Ready ? "True" : "False",
                             status.failure ? status.failure->text() : ""});
  if (!status.blockers.empty()) {
    view.conditions.push_back({"Blocked", "True", describe(status.blockers.front())});
  }

  if (observed) view.drift.emplace();
  for (const auto& [key, part] : journal.parts()) {
    auto& shown = view.parts.emplace_back(key, part.plan.kind, part.id, part.state);
    if (!observed || !observed->contains(key)) continue;
    const auto& seen = observed->at(key);
    shown.observed = seen.state;
    if (!seen.reason.empty()) shown.reason = seen.reason;
    if (driftOf(key)) view.drift->push_back(key);
  }

  auto document = toJson(maskedDocument(record));
  document.at("metadata").as_object()["uid"] = record.uid;
  document.as_object()["status"] = toJson(view);
  return document;
}

void printDocuments(App& app, const Uids& uids) {
  if (app.args.format != Format::JsonText) return;
  JsonArray documents;
  for (const auto& uid : uids) {
    documents.push_back(Snapshot{app.stored(uid), app.backend().journal(uid)}.document());
  }
  printJson(documents);
}

bool reportKept(App& app, const std::vector<KeptObject>& kept) {
  for (const auto& each : kept) {
    const auto line = "kept " + describe(toBlocker(each));
    each.undecided ? app.console.error(line) : app.console.notice(line);
  }
  return std::ranges::any_of(kept, &Kept::undecided);
}

bool reportRemains(App& app, const Uids& uids) {
  Uids remaining;
  bool undecided = false;
  for (const auto& uid : std::set(uids.begin(), uids.end())) {
    const auto record = app.stored(uid);
    undecided |= reportKept(app, record.status.kept);
    if (!record.status.live()) continue;
    if (!record.status.startedAt) {
      app.console.notice(
          fmt::format("{} was not started: {}", record.name(), whyItRemains(app, record)));
      // A server starts it unasked, once nothing is in its way.
      if (app.args.usesServer && !record.leaving()) remaining.push_back(uid);
      continue;
    }
    remaining.push_back(uid);
    app.console.error(fmt::format("{} ({}, uid {}) may still exist: {}", record.name(),
                                  enumName(record.phase()), uid, whyItRemains(app, record)));
    const auto& blockers = record.status.blockers;
    for (const auto& blocker : blockers) app.console.notice("  " + describe(blocker));
    for (const auto& part : partsLeft(app.backend().journal(uid), blockers))
      app.console.notice("  " + part);
  }
  if (remaining.empty()) return undecided;
  app.console.notice("To remove what is left, run: " + app.destroyCommandFor(remaining));
  return true;
}

}  // namespace bivy::cli
