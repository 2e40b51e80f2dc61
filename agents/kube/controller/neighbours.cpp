#include "agents/kube/controller/neighbours.hpp"

#include "core/model/text.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/terms.hpp"

namespace bivy::pods {
namespace {

bool beingCreated(const Dossier& dossier) {
  return dossier.assignment.open && dossier.assignment.order.task == Task::Create;
}

}  // namespace

Result<std::optional<Dossier>> NeighbourReader::liveDossierOf(const std::string& name) const {
  const auto entry = context_.index.byKey({key_.namespace_, name});
  if (!entry) return std::nullopt;
  auto dossier = BIVY_TRY(context_.dossiers.find(entry->uid));
  if (!dossier && entry->owed) {
    return refuse(ErrorClass::Conflict, "the record of \"{}\" is missing", name);
  }
  return dossier && dossier->status.live() ? std::move(dossier) : std::nullopt;
}

Result<policy::Neighbours> NeighbourReader::dependencies(const Record& record) const {
  policy::Neighbours neighbours;
  for (const auto& name : record.spec().dependsOn) {
    const auto entry = context_.index.byKey({key_.namespace_, name});
    if (!entry) continue;
    const auto dossier = BIVY_TRY(liveDossierOf(name));
    // A Resource has no record before its marker, and no live one after its end.
    auto& dependency = neighbours.dependencies.emplace_back();
    dependency.requests.document.metadata.name = name;
    if (dossier) static_cast<Record&>(dependency) = *dossier;
    if (!dossier && entry->failed) dependency.status.phase = Phase::Failed;
    dependency.beingCreated =
        !entry->failed && (dependency.phase() != Phase::Ready || beingCreated(*dossier));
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
    if (const auto rival = BIVY_TRY(liveDossierOf(name))) neighbours.conflicts.push_back(*rival);
  }
  auto objections = policy::checkStart(record, neighbours);
  if (objections.empty()) return std::nullopt;
  auto& reason = objections.front().reason;
  // Objects are applied in any order, so a dependency that is missing may yet come.
  if (reason == policy::Reason::DependencyGone) reason = policy::Reason::WaitingForDependency;
  return Obstacle{toRemark(objections.front()), reason == policy::Reason::DependencyFailed};
}

Result<std::vector<Record>> NeighbourReader::dependents() const {
  std::vector<Record> dossiers;
  for (const auto& entry : context_.index.referrers(key_)) {
    auto dossier = BIVY_TRY(liveDossierOf(entry.key.name));
    if (!dossier) continue;
    const auto& proposal = dossier->assignment.proposal;
    if (contains(dossier->spec().dependsOn, key_.name) ||
        (beingCreated(*dossier) && proposal && contains(proposal->dependsOn, key_.name))) {
      dossiers.push_back(*dossier);
    }
  }
  return dossiers;
}

Result<policy::Verdict> NeighbourReader::checkHold(const Record& record) const {
  if (record.requests.wantsHold()) return policy::checkHold(record, BIVY_TRY(dependencies(record)));
  return policy::checkHold(record, {.dependents = BIVY_TRY(dependents())});
}

Uids NeighbourReader::uidsOf(const std::vector<std::string>& dependsOn) const {
  Uids uids;
  for (auto& entry : context_.index.closure(key_.namespace_, dependsOn)) {
    if (entry.key != key_) uids.push_back(std::move(entry.uid));
  }
  return uids;
}

Remark toRemark(const policy::Objection& objection) {
  using enum policy::Reason;
  const auto& [reason, message, advice, field, neighbour] = objection;
  const auto* remedy = reason == Protected       ? "; set spec.protected to false to let it go"
                       : reason == HasDependents ? "; delete them too"
                                                 : "";
  return {enumName(reason), (reason == Refused ? field + ": " : "") + message + remedy};
}

}  // namespace bivy::pods
