#include "core/engine/admission.hpp"

#include "core/engine/config.hpp"
#include "core/engine/drift.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/deletion.hpp"

namespace bivy {
namespace {

class Admitter {
 public:
  Admitter(const Services& services, const CreateOptions& options)
      : services_(services), store_(services.store), options_(options) {}

  Admission run(const std::vector<Manifest>& manifests) {
    std::ignore = store_.atomically([&] {
      admission_ = {};
      return admitAll(manifests);
    });
    return std::move(admission_);
  }

 private:
  Result<> admitAll(const std::vector<Manifest>& manifests) {
    const Owner self{store_.self(), store_.lockId()};
    auto batch = options_.batch;
    batch.owner = self;
    const auto& space = manifests.front().resource.metadata.namespace_;
    if (options_.runRole == RunRole::Owner) {
      store_.saveGroup({runIdOf(space), self, options_.heartbeat}, {});
    } else if (options_.runRole == RunRole::Command) {
      if (const auto run = liveRunOf(store_, space); !run) {
        admission_.problems.push_back({.file = "BIVY_RUN", .message = run.error().message});
        return goOn();
      }
    }
    if (store_.remote()) checkOneNamespace(manifests);
    findObstacles(manifests);
    BIVY_TRY(goOn());

    const auto previews = preview(services_, manifests, admission_.problems);
    if (batch.id.empty()) batch.id = randomHex(services_.random(), 16);
    std::vector<Record> records;
    records.reserve(previews.size());
    for (const auto& each : previews) records.push_back(toRecord(each, batch.id));
    BIVY_TRY(goOn());

    // The whole batch is stored first, so that its members see each other.
    for (const auto& record : records) store_.saveRequests(record);
    for (std::size_t i = 0; i < records.size(); ++i) checkNeighbours(previews[i], records[i]);
    BIVY_TRY(goOn());

    store_.saveGroup(batch, uidsOf(records));
    for (const auto& record : records) {
      const auto& run = record.requests.run;
      if (!run.empty()) store_.saveGroup(store_.group(run).value(), {record.uid});
      std::ignore = store_.acquire(record.uid).value();
    }
    // A remote store would have to list them all, which is left to `resume`.
    if (!store_.remote()) store_.dropTombstonesBefore(now_ - policy::kTombstoneLife);
    admission_.admitted = std::move(records);
    return {};
  }

  /// Fails, which undoes the transaction, once anything stands in the way.
  Result<> goOn() const {
    const auto& [admitted, problems, busy, leftovers] = admission_;
    if (problems.empty() && busy.empty() && leftovers.empty()) return {};
    return refuse(ErrorClass::Conflict, "not admitted");
  }

  void reject(const Preview& preview, const policy::Verdict& objection) {
    if (!objection) return;
    admission_.problems.push_back(preview.manifest->problem({objection->field, objection->text()}));
  }

  /// A bucket commits one namespace at a time, and so could store half of such a batch.
  void checkOneNamespace(const std::vector<Manifest>& manifests) {
    const auto& first = manifests.front().resource.metadata.namespace_;
    for (const auto& manifest : manifests) {
      if (manifest.resource.metadata.namespace_ == first) continue;
      admission_.problems.push_back(manifest.problem(
          {"metadata.namespace", fmt::format("a bucket takes one namespace in a command, and this "
                                             "one began with {}; create this by itself",
                                             first)}));
    }
  }

  void findObstacles(const std::vector<Manifest>& manifests) {
    for (const auto& manifest : manifests) {
      const auto& metadata = manifest.resource.metadata;
      const auto existing = store_.findLive(metadata.namespace_, metadata.name);
      if (!existing || existing->deletedFor(DeletionCause::Requested)) continue;
      if (store_.heldByOther(existing->uid)) {
        admission_.busy.push_back(*existing);
      } else if (existing->deletion() || existing->status.overdue(now_)) {
        admission_.leftovers.push_back(*existing);
      }
    }
    if (!admission_.busy.empty()) admission_.leftovers.clear();
  }

  /// Checks what may not change in one life of a resource, or only with `--replace`.
  policy::Verdict checkResume(const Preview& preview) const {
    const auto& existing = *preview.existing;
    if (existing.leaving()) {
      return policy::Objection{
          .message = fmt::format("\"{}\" is being {}", existing.name(),
                                 existing.deletion() ? "destroyed" : "released"),
          .advice = fmt::format("finish that with `bivy {} {}`, then create it again",
                                existing.deletion() ? "destroy" : "release", existing.name()),
          .field = "metadata.name"};
    }
    auto objection = policy::checkProvider(existing, preview.normalised.spec.provider);
    if (!objection) objection = policy::checkPlace(existing, preview.access);
    if (objection || options_.replace || !preview.changes) return objection;
    const auto allowed = refuseDestructive(*preview.changes);
    if (allowed) return std::nullopt;
    return policy::Objection{.message = allowed.error().message, .field = kConfigPath};
  }

  Record toRecord(const Preview& preview, const std::string& batch) {
    auto record = preview.existing ? *preview.existing : Record{randomHex(services_.random(), 32)};
    auto& requests = record.requests;
    auto document = preview.document;
    if (preview.existing) reject(preview, checkResume(preview));
    if (!preview.existing) {
      requests.document.spec.ttl = options_.defaultTtl;
      requests.origin = policy::firstOrigin(document, options_.origin);
    }
    policy::editProtection(record, document.spec);
    reject(preview, policy::editTtl(record, document.spec, now_));
    document.spec.ttl = record.spec().ttl;
    // A finalizer that a command has removed stays removed, unless the document adds it anew.
    for (const auto& finalizer : document.metadata.finalizers) {
      if (contains(requests.document.metadata.finalizers, finalizer)) continue;
      if (!contains(requests.finalizers, finalizer)) requests.finalizers.push_back(finalizer);
    }

    ++requests.generation;
    requests.document = std::move(document);
    requests.vars = preview.manifest->vars;
    requests.flags = preview.flags;
    requests.secretFields = preview.secretFields;
    requests.directory = options_.directory;
    requests.manifestDirectory = preview.manifest->directory;
    requests.replace = options_.replace;
    requests.batch = batch;
    policy::setOnFailure(record, options_.keepOnFailure);
    // A run that may be dead beats for nobody, so only its own command joins it.
    if (const auto run = liveRunOf(store_, record.namespaceName());
        run && (options_.runRole != RunRole::None || store_.alive(run->owner.worker))) {
      requests.run = run->id;
      if (run->heartbeat) {
        requests.heartbeatExpires = expiryAfter(cloudNow(services_, record), *run->heartbeat);
      }
    }
    return record;
  }

  void checkNeighbours(const Preview& preview, const Record& record) {
    const auto inBatch = [&](const Record& other) {
      return other.requests.batch == record.requests.batch;
    };
    auto neighbours = neighboursOf(store_, record, [&](const Record& other) {
      return inBatch(other) || (options_.createsHere && options_.createsHere(other));
    });
    for (const auto& objection : policy::checkStart(record, neighbours)) {
      if (objection.reason != policy::Reason::WaitingForDependency) reject(preview, objection);
    }
    // A dependent in the batch reports the same mistake from its own side.
    std::erase_if(neighbours.dependents, inBatch);
    reject(preview, policy::checkHold(record, neighbours));
  }

  const Services& services_;
  Store& store_;
  const CreateOptions& options_;
  Time now_ = services_.runtime.now().wall;
  Admission admission_;
};

}  // namespace

Result<Group> liveRunOf(Store& store, const std::string& namespaceName) {
  const auto run = store.group(runIdOf(namespaceName));
  if (run && !policy::runOutcome({.run = run, .runOwner = livenessOf(store, run->owner)}))
    return *run;
  return refuse(ErrorClass::Conflict,
                "the run in the namespace {} has ended, and would not destroy this; unset BIVY_RUN "
                "and BIVY_NAMESPACE to create it by itself",
                namespaceName);
}

Admission admit(const Services& services, const std::vector<Manifest>& manifests,
                const CreateOptions& options) {
  return Admitter(services, options).run(manifests);
}

}  // namespace bivy
