#include "core/engine/admission.hpp"

#include "core/engine/config.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/relations.hpp"

namespace bivy {
namespace {

constexpr Duration kTombstoneLife = 30 * 24h;

/// What may not change in one life of a resource, or not without leave.
void checkResume(const Preview& preview, const CreateOptions& options, Time now,
                 Findings& findings) {
  const auto& existing = *preview.existing;
  const auto& name = existing.name();
  if (existing.leaving()) {
    findings.push_back(
        {"metadata.name",
         fmt::format("\"{0}\" is being {1}; finish that with `bivy {2} {0}`, then create it again",
                     name, existing.requests.deletion ? "destroyed" : "released",
                     existing.requests.deletion ? "destroy" : "release")});
    return;
  }
  if (existing.spec().provider != preview.normalised.spec.provider) {
    findings.push_back({"spec.provider", fmt::format("\"{}\" was made by {}; destroy it first",
                                                     name, existing.spec().provider)});
    return;
  }
  const auto& ttl = preview.document.spec.ttl;
  const auto& startedAt = existing.status.startedAt;
  if (ttl && ttl->length && ttl != existing.spec().ttl && startedAt &&
      *startedAt + *ttl->length <= existing.status.cloudTime(now)) {
    findings.push_back(
        {"spec.ttl", fmt::format("\"{}\" started at {}, so this ttl is over already; "
                                 "use `bivy extend`, which counts from now",
                                 name, formatTime(*startedAt))});
  }
  const auto stored = existing.status.scope.value_or(Scope{}).identity;
  for (const auto& [key, value] : preview.access) {
    if (!stored.contains(key) || stored.at(key) == value) continue;
    findings.push_back({memberPath(kConfigPath, key),
                        fmt::format("\"{}\" lives in {}, and cannot move; destroy it first", name,
                                    stored.at(key))});
  }
  if (options.replace || !preview.changes) return;
  if (const auto allowed = refuseDestructive(*preview.changes); !allowed) {
    findings.push_back({kConfigPath, allowed.error().message});
  }
}

Record toRecord(const Services& services, const Preview& preview, const CreateOptions& options) {
  auto document = preview.document;
  auto& spec = document.spec;
  spec.ttl = ttlOf(spec, preview.existing ? preview.existing->spec().ttl : options.defaultTtl);
  auto record = preview.existing ? *preview.existing : Record{randomHex(services.random(), 32)};
  auto& requests = record.requests;

  // What a command has changed since stays so, unless the document has changed too.
  if (spec.protected_ != record.spec().protected_) requests.protect = spec.protected_;
  if (record.status.startedAt && spec.ttl != record.spec().ttl) {
    requests.changeExpiry(expiryAfter(*record.status.startedAt, spec.ttl));
  }
  for (const auto& finalizer : document.metadata.finalizers) {
    if (contains(requests.document.metadata.finalizers, finalizer)) continue;
    if (!contains(requests.finalizers, finalizer)) requests.finalizers.push_back(finalizer);
  }

  requests.document = document;
  requests.vars = preview.manifest->vars;
  requests.flags = preview.flags;
  requests.secretFields = preview.secretFields;
  requests.directory = options.directory;
  requests.replace = options.replace;
  requests.keepOnFailure = options.keepOnFailure || spec.onFailure == OnFailure::Keep;
  requests.rollsBack = !requests.keepOnFailure && !record.status.wasReady;
  if (options.startsRun) {
    requests.run = services.store.self();
    requests.runLockId = services.store.lockId();
  } else if (options.joinsRunOf) {
    const auto member = services.store.get(*options.joinsRunOf).value().requests;
    requests.run = member.run;
    requests.runLockId = member.runLockId;
  }
  if (options.heartbeat) {
    requests.heartbeat = options.heartbeat;
    requests.heartbeatExpires = expiryAfter(cloudNow(services, record), *options.heartbeat);
  }
  return record;
}

/// Runs with the whole batch stored, so that its members see each other.
void checkPeers(Store& store, const Record& record, const CreateOptions& options,
                Findings& findings) {
  for (const auto& other : liveConflicts(store, record)) {
    findings.push_back(
        {"spec.conflictsWith",
         fmt::format("\"{}\" conflicts with \"{}\", and they may never be alive together{}",
                     record.name(), other.name(),
                     other.requests.batch == record.requests.batch ? "" : "; destroy that first")});
  }
  for (const auto& name : record.spec().dependsOn) {
    const auto dependency = store.findLive(record.namespaceName(), name).value();
    const bool coming =
        dependency.phase() == Phase::Ready || dependency.requests.batch == record.requests.batch ||
        store.heldByOther(dependency.uid) || (options.underWay && options.underWay(dependency.uid));
    if (!coming || dependency.leaving()) {
      findings.push_back(
          {"spec.dependsOn", fmt::format("\"{}\" is {}; create it first, or add its file", name,
                                         enumName(dependency.phase()))});
    }
    if (record.requests.wantsHold() && !dependency.requests.wantsHold()) {
      findings.push_back(
          {"spec", fmt::format("it can be protected or kept for ever only while \"{}\", "
                               "which it depends on, is too",
                               name)});
    }
  }
  if (record.requests.wantsHold()) return;
  for (const auto& dependent : liveDependents(store, record)) {
    if (!dependent.requests.wantsHold() || dependent.requests.batch == record.requests.batch)
      continue;
    findings.push_back({"spec", fmt::format("it must stay protected while \"{}\", which depends on "
                                            "it, is",
                                            dependent.name())});
  }
}

void findObstacles(const Services& services, const std::vector<Manifest>& manifests,
                   Admission& admission) {
  for (const auto& manifest : manifests) {
    const auto& metadata = manifest.resource.metadata;
    const auto existing = services.store.findLive(metadata.namespace_, metadata.name);
    if (!existing) continue;
    const auto& deletion = existing->requests.deletion;
    if (deletion && deletion->cause == DeletionCause::Requested) continue;
    if (services.store.heldByOther(existing->uid)) {
      admission.busy.push_back(*existing);
    } else if (deletion || existing->status.overdue(services.runtime.now().wall)) {
      admission.leftovers.push_back(*existing);
    }
  }
  if (!admission.busy.empty()) admission.leftovers.clear();
}

}  // namespace

Result<> checkRunGoesOn(Store& store, const Record& member) {
  const auto state = runStateOf(store, member);
  if (state == RunState::Alive || state == RunState::Unknown) return {};
  return refuse(ErrorClass::Conflict,
                "the run in the namespace {} has ended, and would not destroy this; unset BIVY_RUN "
                "and BIVY_NAMESPACE to create it by itself",
                member.namespaceName());
}

Admission admit(const Services& services, const std::vector<Manifest>& manifests,
                const CreateOptions& options) {
  auto& store = services.store;
  Admission admission;
  const auto check = [&](const Preview& preview, const auto& rule) {
    Findings findings;
    rule(findings);
    for (const auto& each : findings) admission.problems.push_back(preview.manifest->problem(each));
  };
  const auto goOn = [&]() -> Result<> {
    if (admission.problems.empty() && admission.busy.empty() && admission.leftovers.empty())
      return {};
    return refuse(ErrorClass::Conflict, "not admitted");
  };

  std::ignore = store.atomically([&]() -> Result<> {
    if (options.joinsRunOf) {
      const auto going = checkRunGoesOn(store, store.get(*options.joinsRunOf).value());
      if (!going)
        admission.problems.push_back({.file = "BIVY_RUN", .message = going.error().message});
      BIVY_TRY(goOn());
    }
    findObstacles(services, manifests, admission);
    BIVY_TRY(goOn());
    const auto previews = preview(services, manifests, admission.problems);
    for (const auto& each : previews) {
      if (each.existing)
        check(each,
              [&](Findings& out) { checkResume(each, options, services.runtime.now().wall, out); });
    }
    BIVY_TRY(goOn());

    const auto batch = randomHex(services.random(), 16);
    std::vector<Record> records;
    for (const auto& each : previews) {
      records.push_back(toRecord(services, each, options));
      records.back().requests.batch = batch;
      store.saveRequests(records.back());
    }
    for (std::size_t i = 0; i < records.size(); ++i) {
      check(previews[i], [&](Findings& out) { checkPeers(store, records[i], options, out); });
    }
    BIVY_TRY(goOn());

    for (const auto& record : records)
      admission.uids.push_back(store.acquire(record.uid).value().uid);
    store.dropTombstonesBefore(services.runtime.now().wall - kTombstoneLife);
    return {};
  });
  return admission;
}

}  // namespace bivy
