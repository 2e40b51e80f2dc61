#include "agents/kube/controller/neighbours.hpp"

#include "core/engine/relations.hpp"
#include "core/model/text.hpp"

namespace bivy::pods {
namespace {

bool beingCreated(const Dossier& dossier) {
  return dossier.assignment.open && dossier.assignment.order.task == Task::Create;
}

}  // namespace

Result<std::optional<Dossier>> Neighbours::liveDossierOf(const std::string& name) const {
  const auto entry = context_.index.byKey({key_.namespace_, name});
  if (!entry) return std::nullopt;
  auto dossier = BIVY_TRY(context_.dossiers.find(entry->uid));
  if (!dossier && entry->owed) {
    return refuse(ErrorClass::Conflict, "the record of \"{}\" is missing", name);
  }
  return dossier && dossier->status.live() ? std::move(dossier) : std::nullopt;
}

Result<std::optional<Neighbours::Obstacle>> Neighbours::obstacleTo(const Revision& revision) const {
  const auto obstacle = [](const char* reason, std::string message, bool fatal = false) {
    return Obstacle{{reason, std::move(message)}, fatal};
  };
  const auto& index = context_.index;
  const auto below = index.closure(key_.namespace_, revision.dependsOn);
  if (std::ranges::count(below, key_, &Index::Entry::key) > 0) {
    return obstacle("Invalid", "spec.dependsOn: through a cycle, it depends on itself", true);
  }
  for (const auto& name : revision.dependsOn) {
    const auto entry = index.byKey({key_.namespace_, name});
    const auto about = fmt::format("\"{}\", which it depends on,", name);
    if (!entry) return obstacle("WaitingForDependency", about + " does not exist");
    if (entry->failed) return obstacle("DependencyFailed", about + " has failed", true);
    const auto dossier = BIVY_TRY(liveDossierOf(name));
    if (entry->deleted || !dossier || dossier->phase() != Phase::Ready || beingCreated(*dossier)) {
      return obstacle("WaitingForDependency",
                      about + (entry->deleted ? " is being deleted" : " is not ready"));
    }
  }
  auto rivals = revision.conflictsWith;
  for (const auto& entry : index.referrers(key_)) {
    if (contains(entry.conflictsWith, key_.name)) rivals.push_back(entry.key.name);
  }
  for (const auto& name : rivals) {
    if (!BIVY_TRY(liveDossierOf(name))) continue;
    return obstacle("Conflict", fmt::format("it conflicts with \"{}\", which is alive", name));
  }
  return std::nullopt;
}

Result<std::vector<Dossier>> Neighbours::dependents() const {
  std::vector<Dossier> dossiers;
  for (const auto& entry : context_.index.referrers(key_)) {
    auto dossier = BIVY_TRY(liveDossierOf(entry.key.name));
    if (!dossier) continue;
    const auto& proposal = dossier->assignment.proposal;
    if (contains(dossier->spec().dependsOn, key_.name) ||
        (beingCreated(*dossier) && proposal && contains(proposal->dependsOn, key_.name))) {
      dossiers.push_back(std::move(*dossier));
    }
  }
  return dossiers;
}

Result<std::optional<Remark>> Neighbours::objectionTo(
    bool hold, const std::vector<std::string>& dependsOn) const {
  for (const auto& name : hold ? dependsOn : std::vector<std::string>()) {
    const auto dossier = BIVY_TRY(liveDossierOf(name));
    if (!dossier || dossier->requests.wantsHold()) continue;
    return Remark{"DependencyNotHeld",
                  fmt::format("it can be protected or kept for ever only while \"{}\", which it "
                              "depends on, is too",
                              name)};
  }
  if (hold) return std::nullopt;
  for (const auto& dependent : BIVY_TRY(dependents())) {
    if (!dependent.requests.wantsHold() || dependent.leaving()) continue;
    return Remark{
        "DependentHeld",
        fmt::format("it stays held while \"{}\", which depends on it, is", dependent.name())};
  }
  return std::nullopt;
}

Result<Terms> Neighbours::termsFor(const Record& record, Time now) const try {
  KubeStore store(context_.dossiers, context_.runtime,
                  {.uids = uidsOf(record.spec().dependsOn), .patience = {}});
  return store.transact([&]() -> Result<Terms> {
    auto peers = peersOf(store, record, now);
    // Its marks do not show an expiry that was brought forward into the past.
    for (const auto& below : store.listLive(key_.namespace_)) {
      const auto& deletion = below.requests.deletion;
      if (deletion && deletion->cause == DeletionCause::Expiry && !below.deletionProvisional())
        peers.expiries.push_back({now});
    }
    return wantedTerms(record, peers);
  });
} catch (const StoreError& error) {
  return refuse(ErrorClass::Transient, "{}", error.what());
}

std::vector<std::string> Neighbours::uidsOf(const std::vector<std::string>& dependsOn) const {
  std::vector<std::string> uids;
  for (auto& entry : context_.index.closure(key_.namespace_, dependsOn)) {
    if (entry.key != key_) uids.push_back(std::move(entry.uid));
  }
  return uids;
}

}  // namespace bivy::pods
