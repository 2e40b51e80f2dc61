#include "agents/cli/report.hpp"

#include "agents/cli/amounts.hpp"
#include "core/engine/config.hpp"
#include "core/engine/drift.hpp"

namespace bivy::cli {
namespace {

struct PartView {
  std::string key;
  std::string kind;
  std::string id;
  PartState state{};
  std::optional<Presence> observed;
  std::optional<std::string> reason;
  std::optional<std::vector<std::string>> drift;
};
BOOST_DESCRIBE_STRUCT(PartView, (), (key, kind, id, state, observed, reason, drift))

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
  if (!showsDrift(journal.at(key), seen)) return std::nullopt;
  if (seen.state == Presence::Ready) return join(seen.drift, "; ");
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
    if (!seen.drift.empty()) shown.drift = seen.drift;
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
  if (!kept.empty()) app.summary.left.emplace_back(countOf(kept.size(), "object") + " with data");
  return std::ranges::any_of(kept, &Kept::undecided);
}

std::optional<Record> reportExpiries(App& app, const Uids& uids) {
  std::vector<Record> staying;
  for (const auto& uid : uids) {
    auto record = app.stored(uid);
    if (record.status.live() && record.status.startedAt) staying.push_back(std::move(record));
  }
  if (staying.empty()) return std::nullopt;
  const auto expiryOf = [](const Record& each) {
    return each.status.expiry().value_or(Time::max());
  };
  const auto describe = [&](const Record& record) -> std::string {
    const auto expiry = record.status.expiry();
    if (!expiry) return record.status.terms.hold ? "never, since it is held" : "never";
    const auto left = *expiry - app.backend().cloudNow(record);
    return fmt::format("{}, {}", formatTime(*expiry),
                       left < 0s ? "which has passed" : "in " + describeAge(left));
  };
  const auto& first = *std::ranges::min_element(staying, {}, expiryOf);
  bool differ = false;
  for (const auto& record : staying) {
    const auto expiry = record.status.expiry();
    const bool cut =
        expiry && expiry != record.requests.expires && expiry != record.requests.heartbeatExpires;
    // Resources of one ttl start a little after each other.
    const bool later = expiryOf(record) - expiryOf(first) >= 1h;
    differ |= later;
    if (!cut && !later) continue;
    app.console.notice(fmt::format("{} expires: {}{}", record.name(), describe(record),
                                   cut ? ", with what it depends on" : ""));
  }
  app.summary.expires = describe(first) + (differ ? fmt::format(", for {}", first.name()) : "");
  return first.status.expiry() ? std::optional(first) : std::nullopt;
}

bool reportRemains(App& app, const Uids& uids) {
  Uids remaining;
  bool undecided = false;
  app.summary.leftIsKnown |= !uids.empty();
  for (const auto& uid : std::set(uids.begin(), uids.end())) {
    const auto record = app.stored(uid);
    undecided |= reportKept(app, record.status.kept);
    if (record.phase() == Phase::Released)
      app.summary.left.emplace_back(record.name() + ", which is released");
    if (!record.status.live()) continue;
    if (!record.status.startedAt) {
      const auto line =
          fmt::format("{} was not started: {}", record.name(), whyItRemains(app, record));
      app.console.noteCause(line);
      app.console.notice(line);
      // A server starts it unasked, once nothing is in its way.
      if (app.args.usesServer && !record.leaving()) {
        remaining.push_back(uid);
        app.summary.left.emplace_back(record.name() + ", which the server will start");
      }
      continue;
    }
    remaining.push_back(uid);
    const auto& blockers = record.status.blockers;
    app.console.noteCause(
        fmt::format("{}: {}", record.name(),
                    blockers.empty() ? whyItRemains(app, record) : describe(blockers.front())));
    app.console.error(fmt::format("{} ({}, uid {}) may still exist: {}", record.name(),
                                  enumName(record.phase()), uid, whyItRemains(app, record)));
    const auto journal = app.backend().journal(uid);
    for (const auto& blocker : blockers) app.console.notice("  " + describe(blocker));
    for (const auto& part : partsLeft(journal, blockers)) app.console.notice("  " + part);
    const auto parts = partsLeft(journal).size();
    app.summary.left.emplace_back(
        parts == 0 ? record.name()
                   : fmt::format("{} of {}", countOf(parts, "part"), record.name()));
  }
  if (remaining.empty()) return undecided;
  reportExpiries(app, remaining);
  auto& next = app.summary.next;
  next.insert(next.begin(), {app.destroyCommandFor(remaining), "to remove what is left"});
  return true;
}

}  // namespace bivy::cli
