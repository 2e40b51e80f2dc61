#include "core/policy/deletion.hpp"

#include "core/model/text.hpp"

namespace bivy::policy {

Desired afterDeletion(const Record& record, const Deletion& deletion, bool forced) {
  const auto& desired = record.requests.desired;
  if (desired.goal == Goal::Abandoned) return desired;
  if (desired.deletion) {
    // A deletion that someone asks for takes the place of one that the marks could still withdraw.
    const bool confirms =
        record.deletionProvisional() && deletion.cause == DeletionCause::Requested;
    return confirms ? desired.destroyed(deletion) : desired;
  }
  const bool kept =
      record.spec().destructionPolicy == DestructionPolicy::Never && record.status.wasReady;
  return kept && !forced ? desired.released() : desired.destroyed(deletion);
}

Verdict checkUnprotected(const Record& record) {
  const bool going = record.goal() == Goal::Destroyed || record.goal() == Goal::Abandoned;
  if (going || !record.requests.desired.isProtected() || !record.status.startedAt) {
    return std::nullopt;
  }
  return Objection{Reason::Protected, fmt::format("\"{}\" is protected", record.name()),
                   fmt::format("run `bivy unprotect {}` first", record.name())};
}

bool isInTheWay(const Record& dependent, Goal base) {
  // A dependent with no marker has made nothing, and could now never start.
  if (!dependent.status.startedAt) return false;
  // If both stay in the cloud, the dependent only has its release to finish.
  return dependent.goal() == Goal::Released ? base != Goal::Released : !dependent.leaving();
}

Verdict checkDependents(const Record& record, Goal goal, const std::vector<Record>& dependents) {
  std::vector<std::string> names;
  for (const auto& dependent : dependents) {
    if (isInTheWay(dependent, goal)) names.push_back(dependent.name());
  }
  if (names.empty()) return std::nullopt;
  return Objection{Reason::HasDependents,
                   fmt::format("\"{}\" has live dependents: {}", record.name(), join(names)),
                   "destroy them first, or use `bivy destroy --cascade`"};
}

Verdict checkDeletion(const Record& record, const std::vector<Record>& dependents) {
  auto objection = checkUnprotected(record);
  return objection ? objection
                   : checkDependents(record, afterDeletion(record, {}).goal, dependents);
}

}  // namespace bivy::policy
