#include "agents/kube/controller/reconciler.hpp"

#include "agents/kube/controller/supervisor.hpp"
#include "core/model/origin.hpp"
#include "core/model/pool.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/deletion.hpp"

namespace bivy::pods {
namespace {

using policy::kTombstoneLife;

Result<> removeAgents(const Context& context, const Index::OwnedObjects& owned) {
  for (const auto& job : owned.jobs) BIVY_TRY(context.client.remove(kube::kJobs, job));
  for (const auto& pod : owned.pods) BIVY_TRY(context.client.remove(kube::kPods, pod));
  return {};
}

/// Removes all objects of a uid except its tombstone, which is emptied of secrets. `thorough` also
/// removes those that the index may not have seen yet.
Result<> cleanUp(const Context& context, const std::string& uid,
                 std::optional<StoredRecord>& tombstone, bool thorough) {
  const auto owned = context.index.objectsOf(uid);
  BIVY_TRY(removeAgents(context, owned));
  for (const auto& key : owned.outputs) {
    // A later Resource of that name may have taken the Secret over.
    const auto secret = BIVY_TRY(context.client.find(kube::kSecrets, key));
    const auto metadata = kube::metadataOf(secret.value_or(Json()));
    if (metadata.label(kUidLabel) != uid) continue;
    BIVY_TRY(
        context.client.remove(kube::kSecrets, key, {.resourceVersion = metadata.resourceVersion}));
  }
  if (!owned.owner && !thorough) return {};

  BIVY_TRY(context.launcher.revoke(uid));
  if (tombstone) {
    BIVY_TRY(amend(context.secrets, *tombstone, [](StoredRecord& draft) {
      auto& spec = draft.requests.document.spec;
      spec = {.provider = spec.provider};
      draft.assignment = {};
      draft.status.outputs.clear();
      draft.status.outputTemplate.clear();
      draft.packedJournal.clear();
    }));
  }
  BIVY_TRY(context.client.remove(kube::kSecrets, copyKeyOf(context.settings, uid)));
  return {};
}

/// Cleans up after a uid that no known Resource has.
Result<> removeOrphaned(const Context& context, const std::string& uid, RequeueAfter& requeue) {
  const auto owned = context.index.objectsOf(uid);
  const auto now = context.runtime.now().wall;
  const bool due = owned.endedAt && *owned.endedAt + kTombstoneLife <= now;
  if (owned.endedAt && !due) requeue.within(*owned.endedAt + kTombstoneLife - now);

  std::optional<StoredRecord> stored;
  if (owned.owner || due || (owned.record && !owned.endedAt)) {
    auto found = context.secrets.find(uid);
    if (!found && found.error().code != kUnreadable) return Failure(found.error());
    stored = found.value_or(std::nullopt);
  }
  const auto owner =
      owned.owner || !stored ? owned.owner : kube::Key{stored->namespaceName(), stored->name()};
  if (owner) {
    // The index is empty while the kind is not served, which proves nothing.
    const auto object = BIVY_TRY(context.client.find(kResources, *owner));
    if (object && ResourceObject(*object).uid == uid) return {};
  }

  const bool orphaned = stored && stored->status.live();
  if (orphaned) {
    BIVY_TRY(amend(context.secrets, *stored, [&](StoredRecord& draft) {
      draft.orphaned = true;
      abandon(draft, "its Resource went without a destroy", now);
    }));
    if (owned.owner) {
      Recorder(context.client, {owner->namespace_, owner->name, uid}, context.secrets.keyOf(uid))
          .forward(*stored, stored->eventCount - 1);
    }
  }
  BIVY_TRY(cleanUp(context, uid, stored, orphaned));
  return due && stored && !orphaned ? context.secrets.remove(*stored) : Result<>();
}

/// One reconciliation of one Resource.
class Reconciliation {
 public:
  Reconciliation(const Context& context, Json object, LastHeartbeat& heartbeat,
                 RequeueAfter& requeue)
      : context_(context),
        object_(std::move(object)),
        resource_(object_),
        neighbours_(context, resource_.key()),
        recorder_(context.client, resource_.metadata, context.secrets.keyOf(resource_.uid)),
        heartbeat_(heartbeat),
        requeue_(requeue),
        now_(context.runtime.now().wall) {}

  const ResourceObject& resource() const { return resource_; }

  Result<> run() {
    auto advanced = advance();
    if (!advanced && (advanced.error().retryable() || lostRace(advanced.error()))) return advanced;
    if (!advanced) {
      conditions_.settled = false;
      conditions_.waiting = {"Error", advanced.error().summary()};
      if (resource_.deleted() || (stored_ && stored_->leaving()))
        conditions_.blocked = conditions_.waiting;
    }
    // No destroy is due without a record, or if it is unreadable and the user has abandoned it.
    const bool unstarted = advanced && !stored_ && !resource_.status.record;
    const bool abandoned = !advanced && !stored_ && !resource_.protected_ && resource_.abandoned();
    if (abandoned) recorder_.warn({"Released", advanced.error().summary()}, now_);
    if (resource_.deleted() && (unstarted || abandoned)) return removeFinalizer();

    BIVY_TRY(publish());
    return resource_.status.endedAt && (!stored_ || !stored_->status.live()) ? removeFinalizer()
                                                                             : advanced;
  }

 private:
  Result<> advance() {
    stored_ = BIVY_TRY(context_.secrets.find(resource_.uid));
    if (stored_ ? !stored_->status.live() : resource_.status.endedAt.has_value()) return {};
    if (!stored_ && resource_.status.record) BIVY_TRY(rebuild());
    if (!resource_.status.record) {
      conditions_.settled = false;
      return admit();
    }
    if (!resource_.deleted()) BIVY_TRY(setFinalizer(true));
    BIVY_TRY(Supervisor(context_, resource_, *stored_, heartbeat_, requeue_, conditions_).run());

    auto earlier = context_.index.objectsOf(resource_.uid);
    const auto latest = context_.launcher.keyOf(resource_, stored_->assignment);
    std::erase(earlier.jobs, latest);
    std::erase(earlier.pods, latest);
    return removeAgents(context_, earlier);
  }

  /// Returns whether the create may start. If not, `conditions_` says why.
  Result<bool> admissible() {
    const auto refuseAs = [](std::optional<Cause>& slot, Cause cause) {
      slot = std::move(cause);
      return false;
    };
    if (resource_.deleted()) return false;
    const auto valid = resource_.document.and_then(
        [this](const Resource&) { return checkAgent(context_.settings, resource_); });
    if (!valid) return refuseAs(conditions_.failed, {"Invalid", valid.error().message});

    if (auto obstacle = BIVY_TRY(neighbours_.obstacleTo(*resource_.document))) {
      return refuseAs(obstacle->fatal ? conditions_.failed : conditions_.waiting, obstacle->cause);
    }
    if (!resource_.protected_ && !resource_.neverDestroyed) return true;
    const auto objection = BIVY_TRY(neighbours_.checkHold(firstRecord(kDefaultTtl)));
    return !objection || refuseAs(conditions_.waiting, toCause(*objection));
  }

  /// Writes the credentials' copy, the finalizer and the record. Then it checks the neighbours
  /// again, in case a deposed leader is still writing. The first Job waits for a later
  /// reconciliation, which sees the record in the status.
  Result<> admit() {
    if (!stored_) {
      if (!BIVY_TRY(admissible())) return {};
      const auto credentials =
          BIVY_TRY(syncCredentials(context_.client, context_.settings, resource_));
      if (const auto& error = credentials.unusable) {
        conditions_.waiting = {"WaitingForSecret", error->message};
        return {};
      }
      BIVY_TRY(setFinalizer(true));
      auto stored = firstRecord(kDefaultTtl);
      policy::start(stored, BIVY_TRY(neighbours_.dependencies(stored)), now_);
      BIVY_TRY(context_.secrets.write(stored));
      stored_ = std::move(stored);
    }
    if (stored_->assignment.number > 0) return {};
    // The record stays out of the status until the second check has passed.
    auto unconfirmed = std::exchange(stored_, std::nullopt);
    if (!BIVY_TRY(admissible())) return context_.secrets.remove(*unconfirmed);
    stored_ = std::move(unconfirmed);
    return {};
  }

  StoredRecord firstRecord(const std::optional<Ttl>& defaultTtl) const {
    const auto& document = *resource_.document;
    StoredRecord stored{{resource_.uid, {.document = document}, {Phase::Creating}}};
    stored.requests.desired = Desired().withProtection(document.spec.protected_);
    stored.requests.document.spec.ttl = defaultTtl;
    // The API server does not record who made an object.
    const auto& annotations = resource_.metadata.annotations;
    const auto owner = valueOf(annotations, kOwnerLabel);
    stored.requests.origin = policy::firstOrigin(
        document, makeOrigin(owner.empty() ? "namespace/" + resource_.metadata.namespace_ : owner,
                             valueOf(annotations, "bivy.dev/job")));
    policy::editTtl(stored, document.spec, now_);
    return stored;
  }

  /// Rebuilds a lost record from the status, which has the scope that a destroy needs.
  Result<> rebuild() {
    const auto& published = resource_.status;
    const Error lost{ErrorClass::Fatal,
                     fmt::format("the Secret {} was lost, so it can only be destroyed",
                                 context_.secrets.keyOf(resource_.uid).text())};
    if (!resource_.document) {
      return refuse(ErrorClass::Invalid, "{}; {}", lost.message,
                    resource_.document.error().message);
    }
    auto stored = firstRecord(std::nullopt);
    policy::start(stored, {}, published.startedAt.value_or(now_));
    if (!resource_.document->spec.ttl) stored.requests.expires = published.expires;
    stored.rebuilt = true;
    stored.holding = {.epoch = now_.time_since_epoch().count(), .fenced = true};
    stored.requests.document.spec.dependsOn = published.dependsOn;
    auto& status = stored.status;
    status.wasReady = published.phase == Phase::Ready;
    status.phase = Phase::Failed;
    status.failure = lost;
    status.scope = published.scope;
    status.terms = {published.expires, !published.expires && stored.requests.wantsHold()};
    if (published.phase == Phase::Destroying)
      stored.requests.desired = stored.requests.desired.destroyed({.time = now_});
    stored.eventCount = published.eventCount;
    stored.note({now_, EventType::Failed, stored.name(), "", lost.message});
    // With no journal every part is in doubt for one settle window, as after an unanswered call.
    stored.setJournal(
        Journal({{"lost", {.state = PartState::Gone, .creates = {.inFlight = true}}}}));
    BIVY_TRY(context_.secrets.write(stored));
    stored_ = std::move(stored);
    return {};
  }

  Result<> publish() {
    const auto* status = stored_ ? &stored_->status : nullptr;
    if (status != nullptr && status->live() && !stored_->leaving() &&
        (status->phase == Phase::Ready || !status->outputs.empty())) {
      const kube::Key secret{resource_.metadata.namespace_, outputsNameOf(resource_.metadata.name)};
      const auto written =
          writeOutputs(context_.client, resource_.childMetadata(secret), status->outputs);
      if (!written && (written.error().retryable() || lostRace(written.error()))) return written;
      conditions_.outputsBlocked = !written;
      if (!written) conditions_.waiting = {"OutputsBlocked", written.error().summary()};
    }
    const auto published = statusOf(resource_, stored_ ? &*stored_ : nullptr, conditions_, now_);
    if (published == resource_.status || (!stored_ && published.endedAt)) return {};

    if (stored_) recorder_.forward(*stored_, resource_.status.eventCount);
    for (const auto& cause :
         {conditions_.failed, conditions_.blocked, conditions_.refused, conditions_.waiting}) {
      const auto reported = [&](const kube::Condition& each) {
        return each.message == cause->message;
      };
      if (!cause || cause->report == Cause::Report::None) continue;
      if (std::ranges::none_of(resource_.status.conditions, reported)) recorder_.warn(*cause, now_);
    }
    if (resource_.deleted() && resource_.asksToBeAbandoned() && !published.mayBeAbandoned) {
      recorder_.warn({"AbandonIgnored",
                      fmt::format("{} counts only if it is set after the deletion; to give up, "
                                  "remove it and set it again",
                                  kAbandonAnnotation)},
                     now_);
    }
    object_.as_object()["status"] = toJson(published);
    object_ = BIVY_TRY(context_.client.update(kResources, object_, kube::Section::Status));
    resource_.status = published;
    return {};
  }

  Result<> removeFinalizer() {
    BIVY_TRY(
        cleanUp(context_, resource_.uid, stored_, resource_.metadata.hasFinalizer(kFinalizer)));
    return setFinalizer(false);
  }

  Result<> setFinalizer(bool present) {
    auto current = BIVY_TRY(bivy::setFinalizer(context_.client, kResources,
                                               kube::metadataOf(object_), kFinalizer, present));
    if (current) object_ = std::move(*current);
    resource_.metadata.finalizers = kube::metadataOf(object_).finalizers;
    return {};
  }

  const Context& context_;
  Json object_;
  ResourceObject resource_;
  NeighbourReader neighbours_;
  Recorder recorder_;
  LastHeartbeat& heartbeat_;
  RequeueAfter& requeue_;
  Time now_;
  std::optional<StoredRecord> stored_;
  Conditions conditions_;
};

}  // namespace

Result<> reconcile(const Context& context, const std::string& uid, LastHeartbeat& heartbeat,
                   RequeueAfter& requeue) {
  const auto entry = context.index.byUid(uid);
  if (!entry) return removeOrphaned(context, uid, requeue);
  auto object = BIVY_TRY(context.client.find(kResources, entry->key));
  if (!object) return {};

  // Neighbours must find this version in the index first. A stale index will requeue the uid.
  Reconciliation reconciliation(context, std::move(*object), heartbeat, requeue);
  const auto& resource = reconciliation.resource();
  if (resource.uid != uid || resource.metadata.generation != entry->generation) return {};
  return reconciliation.run();
}

}  // namespace bivy::pods
