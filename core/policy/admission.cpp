#include "core/policy/admission.hpp"

#include "core/model/origin.hpp"
#include "core/model/pool.hpp"
#include "core/policy/terms.hpp"

namespace bivy::policy {
namespace {

/// `dependency` is null if no resource of that name is alive.
std::optional<Reason> obstacleIn(const Dependency* dependency) {
  if (dependency == nullptr) return Reason::DependencyGone;
  if (dependency->leaving()) {
    const bool asked = !dependency->deletion() || dependency->deletedFor(DeletionCause::Requested);
    return asked ? Reason::DependencyGone : Reason::DependencyFailed;
  }
  // A resume may be about to change even one that is ready.
  if (dependency->beingCreated) return Reason::WaitingForDependency;
  if (dependency->phase() != Phase::Ready) return Reason::DependencyFailed;
  return std::nullopt;
}

std::string stateOf(const Dependency* dependency) {
  if (dependency == nullptr) return "does not exist";
  if (dependency->leaving() && !dependency->deletion()) return "is being released";
  if (dependency->beingCreated && !dependency->leaving()) return "is not ready yet";
  return "is " + enumName(dependency->phase());
}

}  // namespace

std::vector<Objection> checkStart(const Record& record, const Neighbours& neighbours) {
  std::vector<Objection> objections;
  for (const auto& name : record.spec().dependsOn) {
    const auto found = std::ranges::find(neighbours.dependencies, name, &Record::name);
    const auto* dependency = found == neighbours.dependencies.end() ? nullptr : &*found;
    if (const auto reason = obstacleIn(dependency)) {
      objections.push_back(
          {*reason, fmt::format("\"{}\", which it depends on, {}", name, stateOf(dependency)),
           "create it first, or add its file", "spec.dependsOn", name});
    }
  }
  for (const auto& other : neighbours.conflicts) {
    objections.push_back(
        {Reason::Conflict,
         fmt::format("\"{}\" conflicts with \"{}\", and they may never be alive together",
                     record.name(), other.name()),
         other.requests.batch == record.requests.batch ? "" : "destroy that first",
         "spec.conflictsWith", other.name()});
  }
  return objections;
}

Verdict checkProvider(const Record& record, const std::string& provider) {
  if (provider == record.spec().provider) return std::nullopt;
  return Objection{
      .message = fmt::format("\"{}\" was made by {}", record.name(), record.spec().provider),
      .advice = "destroy it first",
      .field = "spec.provider"};
}

Verdict checkPlace(const Record& record, const StringMap& access) {
  const auto identity = record.status.scope.value_or(Scope{}).identity;
  for (const auto& [key, value] : access) {
    if (!identity.contains(key) || identity.at(key) == value) continue;
    return Objection{.message = fmt::format("\"{}\" lives in {}, and cannot move", record.name(),
                                            identity.at(key)),
                     .advice = "destroy it first",
                     .field = "spec.config." + key};
  }
  return std::nullopt;
}

void editProtection(Record& record, const Spec& spec) {
  auto& requests = record.requests;
  auto& stored = requests.document.spec;
  if (std::exchange(stored.protected_, spec.protected_) != spec.protected_) {
    requests.desired = requests.desired.withProtection(spec.protected_);
  }
  stored.destructionPolicy = spec.destructionPolicy;
}

Verdict editTtl(Record& record, const Spec& spec, Time now) {
  auto& stored = record.requests.document.spec;
  // `editProtection` may have been refused, so the stored policy counts.
  const auto ttl =
      spec.ttl || stored.destructionPolicy == DestructionPolicy::Never ? spec.ttl : stored.ttl;
  if (const auto& startedAt = record.status.startedAt; startedAt && ttl != stored.ttl) {
    if (ttl && ttl->length && *startedAt + *ttl->length <= record.status.cloudTime(now)) {
      return Objection{.message = fmt::format("\"{}\" started at {}, so this ttl is over already",
                                              record.name(), formatTime(*startedAt)),
                       .advice = "use `bivy extend`, which counts from now",
                       .field = "spec.ttl"};
    }
    record.requests.changeExpiry(expiryAfter(*startedAt, ttl));
  }
  stored.ttl = ttl;
  return std::nullopt;
}

void start(Record& record, const Neighbours& neighbours, Time now) {
  record.status.startedAt = now;
  record.requests.expires = expiryAfter(now, record.spec().ttl);
  record.status.terms = wantedTerms(record, peersOf(neighbours, now));
}

void setOnFailure(Record& record, bool keepAll) {
  record.requests.keepOnFailure = keepAll || record.spec().onFailure == OnFailure::Keep;
  record.requests.rollsBack = !record.requests.keepOnFailure && !record.status.wasReady;
}

std::optional<Origin> firstOrigin(const Resource& document, std::optional<Origin> caller) {
  const auto pool = valueOf(document.metadata.labels, kPoolLabel);
  if (pool.empty()) return caller;
  return makeOrigin("pool/" + pool);
}

}  // namespace bivy::policy
