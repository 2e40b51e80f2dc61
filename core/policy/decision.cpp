#include "core/policy/decision.hpp"

#include "core/policy/admission.hpp"
#include "core/policy/deletion.hpp"
#include "core/policy/terms.hpp"

namespace bivy::policy {
namespace {

/// Returns the deletion of a dependency that takes `record` along, if there is one.
std::optional<Deletion> inheritedDeletion(const Record& record, const Neighbours& neighbours) {
  for (const auto& dependency : neighbours.dependencies) {
    const auto& deletion = dependency.deletion();
    if (!deletion) continue;
    if (!record.status.startedAt) return deletion;
    // An expiry cannot be refused. The dependency's destroy waits for a protected dependent.
    if (deletion->cause != DeletionCause::Expiry || checkUnprotected(record)) continue;
    if (std::ranges::count(record.requests.outdatedLimits, deletion->expiry) == 0) return deletion;
  }
  return std::nullopt;
}

/// Decides about one member of a group that has ended. It goes if it may, and otherwise leaves the
/// group: what has been spared once must not go later, when its protection or its dependent does.
class GroupEnd {
 public:
  GroupEnd(const Record& record, const Neighbours& neighbours, Time now)
      : record_(record), dependents_(neighbours.dependents), now_(now) {}

  std::optional<Requests> rollBack() const {
    if (!record_.requests.rollsBack || record_.deletion()) return std::nullopt;
    if (awaitsDependent([this](const Requests& other) {
          return other.rollsBack && other.batch == record_.requests.batch;
        })) {
      return std::nullopt;
    }
    auto requests = deleteIfAllowed(DeletionCause::Rollback);
    requests.rollsBack = false;
    return requests;
  }

  std::optional<Requests> endRun(GroupOutcome outcome) const {
    if (record_.requests.run.empty()) return std::nullopt;
    if (awaitsDependent(
            [this](const Requests& other) { return other.run == record_.requests.run; })) {
      return std::nullopt;
    }
    const bool kept =
        (outcome == GroupOutcome::CreateFailed && record_.requests.keepOnFailure) ||
        keptByTest(record_.spec().destructionPolicy, outcome != GroupOutcome::TestFailed);
    const auto cause =
        outcome == GroupOutcome::OwnerDied ? DeletionCause::RunDied : DeletionCause::Requested;
    auto requests = kept ? record_.requests : deleteIfAllowed(cause);
    // A member that goes stays in the run, whose heartbeat its destroy keeps up.
    if (requests.desired.deletion) {
      return requests.desired != record_.requests.desired ? std::optional(requests) : std::nullopt;
    }
    requests.run.clear();
    requests.heartbeatExpires.reset();
    return requests;
  }

 private:
  /// Dependents in the same group are decided first, since one that stays saves its dependencies.
  template <class InGroup>
  bool awaitsDependent(InGroup inGroup) const {
    return std::ranges::any_of(dependents_, [&](const Record& dependent) {
      return inGroup(dependent.requests) && !dependent.leaving();
    });
  }

  Requests deleteIfAllowed(DeletionCause cause) const {
    auto requests = record_.requests;
    if (record_.goal() != Goal::Released && !checkDeletion(record_, dependents_)) {
      requests.desired = afterDeletion(record_, {cause, now_});
    }
    return requests;
  }

  const Record& record_;
  const std::vector<Record>& dependents_;
  Time now_;
};

}  // namespace

Work workFor(const Record& record, const Neighbours& neighbours, Time now) {
  if (!record.status.live()) return Work::None;
  if (record.leaving()) return Work::Remove;
  // A create that never started goes on once the dependency that stopped it is mended.
  const auto passes = [](const Objection& each) {
    return each.reason == Reason::WaitingForDependency;
  };
  if (record.createPending() ||
      (!record.status.startedAt && std::ranges::all_of(checkStart(record, neighbours), passes))) {
    return Work::Create;
  }
  return marksOutdated(record, neighbours, now) ? Work::RewriteMarks : Work::None;
}

std::optional<GroupOutcome> runOutcome(const Neighbours& neighbours) {
  if (!neighbours.run) return std::nullopt;
  if (neighbours.run->outcome || neighbours.runOwner != Liveness::Dead) {
    return neighbours.run->outcome;
  }
  return GroupOutcome::OwnerDied;
}

bool endsWith(const Record& other, const Neighbours& neighbours) {
  const auto& batch = neighbours.batch;
  return (batch && batch->outcome && other.requests.batch == batch->id) ||
         (runOutcome(neighbours) && other.requests.run == neighbours.run->id);
}

Decision decide(const Record& record, const Neighbours& neighbours, Time now,
                std::optional<Time> cloudNow) {
  Decision decision;
  if (!record.deletion()) {
    auto desired = record.requests.desired;
    const auto expiry = record.status.expiry();
    if (expiry) decision.requeueAfter = *expiry - cloudNow.value_or(record.status.cloudTime(now));
    if (expiry && decision.requeueAfter <= 0s) {
      // The deletion is forced, since a protection that never reached the marks came too late.
      desired = afterDeletion(record, {DeletionCause::Expiry, now, expiry}, true);
      decision.requeueAfter.reset();
    } else if (const auto inherited = inheritedDeletion(record, neighbours)) {
      desired = afterDeletion(record, {inherited->cause, now, inherited->expiry});
    }
    if (desired != record.requests.desired) {
      decision.requests.emplace(record.requests).desired = desired;
      return decision;
    }
  }
  const GroupEnd end(record, neighbours, now);
  if (neighbours.batch && neighbours.batch->outcome) decision.requests = end.rollBack();
  if (const auto outcome = runOutcome(neighbours); outcome && !decision.requests) {
    decision.requests = end.endRun(*outcome);
  }
  return decision;
}

}  // namespace bivy::policy
