#include "core/policy/terms.hpp"

namespace bivy::policy {

Time Peers::Expiry::onCalendarOf(const Status& status) const {
  if (!clockOffsetSeconds) return status.cloudTime(time);
  return status.clockOffsetSeconds ? time : time - std::chrono::seconds(*clockOffsetSeconds);
}

Peers peersOf(const Neighbours& neighbours, Time now) {
  Peers peers{.heartbeat = neighbours.run ? neighbours.run->heartbeat : std::nullopt};
  for (const auto& dependent : neighbours.dependents) {
    if (!dependent.status.startedAt) continue;
    peers.dependents.push_back(dependent.name());
    peers.dependentStays |= !dependent.leaving();
  }
  for (const auto& dependency : neighbours.dependencies) {
    if (dependency.goal() == Goal::Destroyed) peers.dependenciesGoing.push_back(dependency.name());
    const auto& status = dependency.status;
    const auto& terms = status.terms;
    // An expiry that a hold has outlasted limits nothing.
    if (!terms.expires || (terms.hold && *terms.expires <= status.cloudTime(now))) continue;
    peers.expiries.push_back({*terms.expires, status.clockOffsetSeconds});
  }
  return peers;
}

Terms wantedTerms(const Record& record, const Peers& peers) {
  const auto& requests = record.requests;
  Terms terms{.hold = requests.wantsHold(), .labels = requests.document.metadata.labels};
  terms.expires = earliest(requests.expires, requests.heartbeatExpires);
  for (const auto& expiry : peers.expiries) {
    if (std::ranges::count(requests.outdatedLimits, expiry.time) > 0) continue;
    terms.expires = earliest(terms.expires, expiry.onCalendarOf(record.status));
  }
  return terms;
}

bool marksOutdated(const Record& record, const Neighbours& neighbours, Time now) {
  return record.status.startedAt &&
         record.status.terms != wantedTerms(record, peersOf(neighbours, now));
}

Verdict checkHold(const Record& record, const Neighbours& neighbours) {
  const bool held = record.requests.wantsHold();
  for (const auto& dependency : neighbours.dependencies) {
    if (!held || dependency.requests.wantsHold()) continue;
    return Objection{Reason::DependencyNotHeld,
                     fmt::format("\"{}\" can be protected, released or kept for ever only while "
                                 "\"{}\", which it depends on, is too",
                                 record.name(), dependency.name()),
                     "protect or release that first", "spec"};
  }
  for (const auto& dependent : neighbours.dependents) {
    const bool going = dependent.goal() == Goal::Destroyed || dependent.goal() == Goal::Abandoned;
    if (held || going || !dependent.requests.wantsHold()) continue;
    return Objection{Reason::DependentHeld,
                     fmt::format("\"{}\" must stay protected while \"{}\", which depends on it, is "
                                 "held",
                                 record.name(), dependent.name()),
                     "unprotect or destroy that first", "spec"};
  }
  return std::nullopt;
}

}  // namespace bivy::policy
