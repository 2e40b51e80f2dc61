#include "agents/kube/controller/neighbours.hpp"

#include "core/model/text.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/terms.hpp"

namespace bivy::pods {
namespace {

bool beingCreated(const StoredRecord& stored) {
  return stored.assignment.open && stored.assignment.order.task == Task::Create;
}

}  // namespace

Result<std::optional<StoredRecord>> NeighbourReader::liveRecordOf(const std::string& name) const {
  const auto entry = context_.index.byKey({key_.namespace_, name});
  if (!entry) return std::nullopt;
  auto stored = BIVY_TRY(context_.secrets.find(entry->uid));
  if (!stored && entry->needsDestroy) {
    return refuse(ErrorClass::Conflict, "the record of \"{}\" is missing", name);
  }
  return stored && stored->status.live() ? std::move(stored) : std::nullopt;
}

Result<policy::Neighbours> NeighbourReader::dependencies(const Record& record) const {
  policy::Neighbours neighbours;
  for (const auto& name : record.spec().dependsOn) {
    const auto entry = context_.index.byKey({key_.namespace_, name});
    if (!entry) continue;
    // A record that is lost must not hold up the dependents, so it counts as not started.
    auto stored = BIVY_TRY(context_.secrets.find(entry->uid));
    if (stored && !stored->status.live()) stored.reset();
    auto& dependency = neighbours.dependencies.emplace_back();
    dependency.requests.document.metadata.name = name;
    if (stored) static_cast<Record&>(dependency) = *stored;
    if (!stored && entry->failed) dependency.status.phase = Phase::Failed;
    dependency.beingCreated =
        !entry->failed && (dependency.phase() != Phase::Ready || beingCreated(*stored));
    auto& desired = dependency.requests.desired;
    if (entry->deleted && !desired.deletion) desired = desired.destroyed({});
  }
  return neighbours;
}

Result<std::optional<NeighbourReader::Obstacle>> NeighbourReader::obstacleTo(
    const Resource& document) const {
  const auto below = context_.index.closure(key_.namespace_, document.spec.dependsOn);
  if (std::ranges::count(below, key_, &Index::Entry::key) > 0) {
    return Obstacle{{"Invalid", "spec.dependsOn: through a cycle, it depends on itself"}, true};
  }
  const Record record{.requests = {.document = document}};
  auto neighbours = BIVY_TRY(dependencies(record));
  auto rivals = document.spec.conflictsWith;
  for (const auto& entry : context_.index.referrers(key_)) {
    if (contains(entry.conflictsWith, key_.name)) rivals.push_back(entry.key.name);
  }
  for (const auto& name : rivals) {
    if (const auto rival = BIVY_TRY(liveRecordOf(name))) neighbours.conflicts.push_back(*rival);
  }
  auto objections = policy::checkStart(record, neighbours);
  if (objections.empty()) return std::nullopt;
  auto& reason = objections.front().reason;
  // Objects are applied in any order, so a dependency that is missing may yet come.
  if (reason == policy::Reason::DependencyGone) reason = policy::Reason::WaitingForDependency;
  return Obstacle{toCause(objections.front()), reason == policy::Reason::DependencyFailed};
}

Result<std::vector<Record>> NeighbourReader::dependents() const {
  std::vector<Record> records;
  for (const auto& entry : context_.index.referrers(key_)) {
    auto stored = BIVY_TRY(liveRecordOf(entry.key.name));
    if (!stored) continue;
    const auto& proposal = stored->assignment.proposal;
    if (contains(stored->spec().dependsOn, key_.name) ||
        (beingCreated(*stored) && proposal && contains(proposal->dependsOn, key_.name))) {
      records.push_back(*stored);
    }
  }
  return records;
}

Result<policy::Verdict> NeighbourReader::checkHold(const Record& record) const {
  if (record.requests.wantsHold()) return policy::checkHold(record, BIVY_TRY(dependencies(record)));
  auto others = BIVY_TRY(dependents());
  return policy::checkHold(record, {.dependents = std::move(others)});
}

Uids NeighbourReader::uidsOf(const std::vector<std::string>& dependsOn) const {
  Uids uids;
  for (auto& entry : context_.index.closure(key_.namespace_, dependsOn)) {
    if (entry.key != key_) uids.push_back(std::move(entry.uid));
  }
  return uids;
}

Cause toCause(const policy::Objection& objection) {
  using enum policy::Reason;
  const auto& [reason, message, advice, field, neighbour] = objection;
  const auto* remedy = reason == Protected       ? "; set spec.protected to false to let it go"
                       : reason == HasDependents ? "; delete them too"
                                                 : "";
  return {enumName(reason), (reason == Refused ? field + ": " : "") + message + remedy,
          reason == WaitingForDependency ? Cause::Report::Normal : Cause::Report::Warning};
}

}  // namespace bivy::pods
