#include "agents/kube/controller/reconciler.hpp"

#include "agents/kube/controller/supervisor.hpp"
#include "core/model/text.hpp"
#include "core/policy/admission.hpp"
#include "core/policy/deletion.hpp"

namespace bivy::pods {
namespace {

using policy::kTombstoneLife;

Result<> removeAll(const Context& context, const kube::Type& type,
                   const std::vector<kube::Key>& keys) {
  for (const auto& key : keys) BIVY_TRY(context.client.remove(type, key));
  return {};
}

Result<> removeAgents(const Context& context, const Index::Traces& traces) {
  BIVY_TRY(removeAll(context, kube::kJobs, traces.jobs));
  return removeAll(context, kube::kPods, traces.pods);
}

/// Removes all that was made for a uid, but for its tombstone, which is emptied of secrets.
/// `thorough` also takes what may have been made a moment ago.
Result<> clearAway(const Context& context, const std::string& uid,
                   std::optional<Dossier>& tombstone, bool thorough) {
  const auto traces = context.index.tracesOf(uid);
  BIVY_TRY(removeAgents(context, traces));
  for (const auto& key : traces.outputs) {
    // The next life of that name may have taken it over.
    const auto secret = BIVY_TRY(context.client.find(kube::kSecrets, key));
    const auto metadata = kube::metadataOf(secret.value_or(Json()));
    if (metadata.label(kUidLabel) != uid) continue;
    BIVY_TRY(
        context.client.remove(kube::kSecrets, key, {.resourceVersion = metadata.resourceVersion}));
  }
  if (!traces.owner && !thorough) return {};

  BIVY_TRY(context.launcher.revoke(uid));
  if (tombstone) {
    BIVY_TRY(amend(context.dossiers, *tombstone, [](Dossier& draft) {
      auto& spec = draft.requests.document.spec;
      spec = {.provider = spec.provider};
      draft.assignment = {};
      draft.status.outputs.clear();
      draft.status.outputTemplate.clear();
      draft.packedJournal.clear();
    }));
  }
  return removeAll(context, kube::kSecrets, {copyKeyOf(context.settings, uid)});
}

/// For a uid that no known Resource has.
Result<> bury(const Context& context, const std::string& uid, Reminder& reminder) {
  const auto traces = context.index.tracesOf(uid);
  const auto now = context.runtime.now().wall;
  const bool due = traces.endedAt && *traces.endedAt + kTombstoneLife <= now;
  if (traces.endedAt && !due) reminder.within(*traces.endedAt + kTombstoneLife - now);

  std::optional<Dossier> dossier;
  if (traces.owner || due || (traces.dossier && !traces.endedAt)) {
    auto found = context.dossiers.find(uid);
    if (!found && found.error().code != kUnreadable) return Failure(found.error());
    dossier = found.value_or(std::nullopt);
  }
  const auto owner = traces.owner || !dossier
                         ? traces.owner
                         : kube::Key{dossier->namespaceName(), dossier->name()};
  if (owner) {
    // The index is empty while the kind is not served, which proves nothing.
    const auto object = BIVY_TRY(context.client.find(kResources, *owner));
    if (object && Subject(*object).uid == uid) return {};
  }

  const bool orphaned = dossier && dossier->status.live();
  if (orphaned) {
    BIVY_TRY(amend(context.dossiers, *dossier, [&](Dossier& draft) {
      draft.orphaned = true;
      abandon(draft, "its Resource went without a destroy", now);
    }));
    if (traces.owner) {
      Recorder(context.client, {owner->namespace_, owner->name, uid}, context.dossiers.keyOf(uid))
          .forward(*dossier, dossier->eventCount - 1);
    }
  }
  BIVY_TRY(clearAway(context, uid, dossier, orphaned));
  return due && dossier && !orphaned ? context.dossiers.remove(*dossier) : Result<>();
}

/// One look at one Resource.
class Pass {
 public:
  Pass(const Context& context, Json object, Pulse& pulse, Reminder& reminder)
      : context_(context),
        object_(std::move(object)),
        subject_(object_),
        neighbours_(context, subject_.key()),
        recorder_(context.client, subject_.metadata, context.dossiers.keyOf(subject_.uid)),
        pulse_(pulse),
        reminder_(reminder),
        now_(context.runtime.now().wall) {}

  const Subject& subject() const { return subject_; }

  Result<> run() {
    auto advanced = advance();
    if (!advanced && (advanced.error().retryable() || lostRace(advanced.error()))) return advanced;
    if (!advanced) {
      remarks_.settled = false;
      remarks_.waiting = {"Error", advanced.error().summary()};
      if (subject_.deleted() || (dossier_ && dossier_->leaving()))
        remarks_.blocked = remarks_.waiting;
    }
    // With no marker, or none that can be read and the word to give up, nothing is owed.
    const bool unstarted = advanced && !dossier_ && !subject_.shown.record;
    const bool givenUp = !advanced && !dossier_ && !subject_.protected_ && subject_.abandoned();
    if (givenUp) recorder_.warn({"Released", advanced.error().summary()}, now_);
    if (subject_.deleted() && (unstarted || givenUp)) return letGo();

    BIVY_TRY(publish());
    return subject_.shown.endedAt && (!dossier_ || !dossier_->status.live()) ? letGo() : advanced;
  }

 private:
  Result<> advance() {
    dossier_ = BIVY_TRY(context_.dossiers.find(subject_.uid));
    if (dossier_ ? !dossier_->status.live() : subject_.shown.endedAt.has_value()) return {};
    if (!dossier_ && subject_.shown.record) BIVY_TRY(rebuild());
    if (!subject_.shown.record) {
      remarks_.settled = false;
      return admit();
    }
    if (!subject_.deleted()) BIVY_TRY(setFinalizer(true));
    BIVY_TRY(Supervisor(context_, subject_, *dossier_, pulse_, reminder_, remarks_).run());

    auto earlier = context_.index.tracesOf(subject_.uid);
    const auto latest = context_.launcher.keyOf(subject_, dossier_->assignment);
    std::erase(earlier.jobs, latest);
    std::erase(earlier.pods, latest);
    return removeAgents(context_, earlier);
  }

  /// Whether it may start. If not, the remarks say why.
  Result<bool> admissible() {
    const auto refuseAs = [](std::optional<Remark>& slot, Remark remark) {
      slot = std::move(remark);
      return false;
    };
    if (subject_.deleted()) return false;
    const auto valid = subject_.document.and_then(
        [this](const Resource&) { return checkAgent(context_.settings, subject_); });
    if (!valid) return refuseAs(remarks_.failed, {"Invalid", valid.error().message});

    if (auto obstacle = BIVY_TRY(neighbours_.obstacleTo(*subject_.document))) {
      return refuseAs(obstacle->fatal ? remarks_.failed : remarks_.waiting, obstacle->remark);
    }
    if (!subject_.protected_ && !subject_.keptForEver) return true;
    const auto objection = BIVY_TRY(neighbours_.checkHold(firstDossier(kDefaultTtl)));
    return !objection || refuseAs(remarks_.waiting, toRemark(*objection));
  }

  /// Copy, finalizer, dossier; then the neighbours again, in case another leader has not yet heard
  /// that it is deposed. The first Job waits for a later pass, which sees the dossier in the
  /// status.
  Result<> admit() {
    if (!dossier_) {
      if (!BIVY_TRY(admissible())) return {};
      const auto credentials =
          BIVY_TRY(keepCredentials(context_.client, context_.settings, subject_));
      if (const auto& error = credentials.unusable) {
        remarks_.waiting = {"WaitingForSecret", error->message};
        return {};
      }
      BIVY_TRY(setFinalizer(true));
      auto dossier = firstDossier(kDefaultTtl);
      policy::start(dossier, BIVY_TRY(neighbours_.dependencies(dossier)), now_);
      BIVY_TRY(context_.dossiers.write(dossier));
      dossier_ = std::move(dossier);
    }
    if (dossier_->assignment.number > 0) return {};
    // Until this is known, the dossier is not shown.
    auto unconfirmed = std::exchange(dossier_, std::nullopt);
    if (!BIVY_TRY(admissible())) return context_.dossiers.remove(*unconfirmed);
    dossier_ = std::move(unconfirmed);
    return {};
  }

  Dossier firstDossier(const std::optional<Ttl>& defaultTtl) const {
    const auto& document = *subject_.document;
    Dossier dossier{{subject_.uid, {.document = document}, {Phase::Creating}}};
    dossier.requests.desired = Desired().withProtection(document.spec.protected_);
    dossier.requests.document.spec.ttl = defaultTtl;
    policy::editTtl(dossier, document.spec, now_);
    return dossier;
  }

  /// The status says where it lives, which is all that a destroy needs.
  Result<> rebuild() {
    const auto& shown = subject_.shown;
    const Error lost{ErrorClass::Fatal,
                     fmt::format("the Secret {} was lost, so it can only be destroyed",
                                 context_.dossiers.keyOf(subject_.uid).text())};
    if (!subject_.document) {
      return refuse(ErrorClass::Invalid, "{}; {}", lost.message, subject_.document.error().message);
    }
    auto dossier = firstDossier(std::nullopt);
    policy::start(dossier, {}, shown.startedAt.value_or(now_));
    if (!subject_.document->spec.ttl) dossier.requests.expires = shown.expires;
    dossier.rebuilt = true;
    dossier.holding = {.epoch = now_.time_since_epoch().count(), .fenced = true};
    dossier.requests.document.spec.dependsOn = shown.dependsOn;
    auto& status = dossier.status;
    status.wasReady = shown.phase == Phase::Ready;
    status.phase = Phase::Failed;
    status.failure = lost;
    status.scope = shown.scope;
    status.terms = {shown.expires, !shown.expires && dossier.requests.wantsHold()};
    if (shown.phase == Phase::Destroying)
      dossier.requests.desired = dossier.requests.desired.destroyed({.time = now_});
    dossier.eventCount = shown.eventCount;
    dossier.note({now_, EventType::Failed, dossier.name(), "", lost.message});
    // With no journal everything is in doubt for one settle, as it is after a call with no answer.
    dossier.setJournal(
        Journal({{"lost", {.state = PartState::Gone, .creates = {.inFlight = true}}}}));
    BIVY_TRY(context_.dossiers.write(dossier));
    dossier_ = std::move(dossier);
    return {};
  }

  Result<> publish() {
    const auto* status = dossier_ ? &dossier_->status : nullptr;
    if (status != nullptr && status->live() && !dossier_->leaving() &&
        (status->phase == Phase::Ready || !status->outputs.empty())) {
      const auto written = writeOutputs(context_.client, subject_, status->outputs);
      if (!written && (written.error().retryable() || lostRace(written.error()))) return written;
      if (!written) remarks_.waiting = {"OutputsBlocked", written.error().summary()};
    }
    const auto shown = statusOf(subject_, dossier_ ? &*dossier_ : nullptr, remarks_, now_);
    if (shown == subject_.shown || (!dossier_ && shown.endedAt)) return {};

    if (dossier_) recorder_.forward(*dossier_, subject_.shown.eventCount);
    for (const auto& remark :
         {remarks_.failed, remarks_.blocked, remarks_.refused, remarks_.waiting}) {
      const auto said = [&](const kube::Condition& each) {
        return each.message == remark->message;
      };
      if (!remark || remark->reason == "Retrying") continue;
      if (std::ranges::none_of(subject_.shown.conditions, said)) recorder_.warn(*remark, now_);
    }
    if (subject_.deleted() && subject_.asksToBeAbandoned() && !shown.mayBeAbandoned) {
      recorder_.warn({"AbandonIgnored",
                      fmt::format("{} counts only if it is set after the deletion; to give up, "
                                  "remove it and set it again",
                                  kAbandonAnnotation)},
                     now_);
    }
    object_.as_object()["status"] = toJson(shown);
    object_ = BIVY_TRY(context_.client.update(kResources, object_, kube::Section::Status));
    subject_.shown = shown;
    return {};
  }

  Result<> letGo() {
    BIVY_TRY(
        clearAway(context_, subject_.uid, dossier_, subject_.metadata.hasFinalizer(kFinalizer)));
    return setFinalizer(false);
  }

  Result<> setFinalizer(bool present) {
    auto stored = BIVY_TRY(bivy::setFinalizer(context_.client, kResources,
                                              kube::metadataOf(object_), kFinalizer, present));
    if (stored) object_ = std::move(*stored);
    subject_.metadata.finalizers = kube::metadataOf(object_).finalizers;
    return {};
  }

  const Context& context_;
  Json object_;
  Subject subject_;
  NeighbourReader neighbours_;
  Recorder recorder_;
  Pulse& pulse_;
  Reminder& reminder_;
  Time now_;
  std::optional<Dossier> dossier_;
  Remarks remarks_;
};

}  // namespace

Result<> reconcile(const Context& context, const std::string& uid, Pulse& pulse,
                   Reminder& reminder) {
  const auto entry = context.index.byUid(uid);
  if (!entry) return bury(context, uid, reminder);
  auto object = BIVY_TRY(context.client.find(kResources, entry->key));
  if (!object) return {};

  // If the index is behind, its news is on the way. Neighbours must find this one there first.
  Pass pass(context, std::move(*object), pulse, reminder);
  const auto& subject = pass.subject();
  return subject.uid == uid && subject.metadata.generation == entry->generation ? pass.run()
                                                                                : Result<>();
}

}  // namespace bivy::pods
