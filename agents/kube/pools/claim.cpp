#include "agents/kube/pools/claim.hpp"

#include "agents/kube/controller/status.hpp"
#include "core/manifest/names.hpp"
#include "core/policy/claims.hpp"

namespace bivy::pods {
namespace {

using Condition = policy::Sighting::Condition;

/// Secrets that are not bivy's are not watched here, so one that is in the way is polled.
constexpr Duration kSecretPoll = 2s;

Result<ClaimSpec> readSpec(const Json& object) {
  auto spec = BIVY_TRY(fromJson<ClaimSpec>(kube::valueAt(object, "/spec")));
  if (spec.ttl && spec.ttl->length == 0s) {
    return refuse(ErrorClass::Invalid, "spec.ttl: must be longer than 0s, or never");
  }
  for (const auto& [key, value] : spec.labels) BIVY_TRY(checkLabel(key, value));
  return spec;
}

Cause expiredAt(Time time) { return {kExpired, "it expired at " + formatTime(time)}; }

DestructionPolicy policyOf(const std::map<std::string, StoredRecord>& records) {
  using enum DestructionPolicy;
  for (const auto wanted : {OnTestSuccess, OnTestCompletion}) {
    for (const auto& [name, record] : records) {
      if (record.spec().destructionPolicy == wanted) return wanted;
    }
  }
  return OnDeletion;
}

}  // namespace

ClaimObject::ClaimObject(const PoolContext& context, Json object)
    : context_(context),
      object_(std::move(object)),
      metadata_(kube::metadataOf(object_)),
      id_(metadata_.uid),
      spec_(readSpec(object_)),
      status_(readAt<ClaimStatus>(object_, "/status")),
      now_(context.runtime.now().wall) {
  std::erase(id_, '-');
}

Claim ClaimObject::request() const {
  return {id(), spec_->owner.empty() ? metadata_.name : spec_->owner, spec_->labels, spec_->ttl};
}

bool ClaimObject::ended() const {
  return status_.phase == ClaimPhase::Failed ||
         (metadata_.deletionTimestamp && usersOf(metadata_).empty());
}

std::optional<Time> ClaimObject::deadline() const {
  if (!spec_ || !spec_->timeout) return std::nullopt;
  return metadata_.creationTimestamp.value_or(now_) + *spec_->timeout;
}

Result<> ClaimObject::wait(const Cause& cause) {
  return publish(status_, cause, metadata_.generation);
}

Result<> ClaimObject::fail(const Cause& cause) {
  auto status = status_;
  status.phase = ClaimPhase::Failed;
  status.secrets.clear();
  return publish(std::move(status), cause, metadata_.generation);
}

Result<bool> ClaimObject::serve(const Member& member, const MemberResources& resources) {
  // A claim that cannot be handed over would otherwise use up one member after another.
  if (const auto end = served() ? std::nullopt : expiryAfter(member.claim->at, member.claim->ttl)) {
    if (*end <= now_) return fail(expiredAt(*end)).map([] { return true; });
    recheckAt_ = end;
  }
  const bool expired = status_.expires && *status_.expires <= now_;
  if (const auto sighting = sight(member, resources); sighting.condition > Condition::Ready) {
    if (!served()) return false;
    const auto why = sighting.failure ? sighting.failure->message : "a Resource of it was deleted";
    BIVY_TRY(fail(expired ? expiredAt(*status_.expires) : Cause{"MemberLost", why}));
    return true;
  }
  if (!metadata_.deletionTimestamp) BIVY_TRY(setFinalizer(true));
  BIVY_TRY(annotate(context_.client, resources, kClaimAnnotation, serialize(toJson(member.claim))));
  const bool upToDate = served() && !expired && readyGeneration() == metadata_.generation;
  if (!upToDate && !BIVY_TRY(handOver(member, resources))) return false;
  if (status_.expires > now_) recheckAt_ = earliest(recheckAt_, status_.expires);
  return true;
}

/// The records have the outputs and the marks, so a claim waits for no other reconciliation.
Result<bool> ClaimObject::handOver(const Member& member, const MemberResources& resources) {
  const auto& claim = member.claim.value();
  std::map<std::string, StoredRecord> records;
  for (const auto& [name, resource] : resources) {
    auto stored = BIVY_TRY(context_.secrets.find(resource.uid));
    // A lost record soon shows in its Resource's status.
    if (!stored || (stored->drift && !served())) return served();
    records.emplace(name, *std::move(stored));
  }

  auto status = status_;
  status.expires = expiryAfter(claim.at, claim.ttl);
  bool outlasts = false;
  std::vector<Record> taken;
  for (const auto& [name, stored] : records) {
    auto& record = taken.emplace_back(stored);
    takeClaim(record, claim);
    if (!policy::outlastsMarks(record)) continue;
    outlasts = true;
    const auto cloudOffset = record.status.cloudTime(now_) - now_;
    status.expires = earliest(status.expires, record.status.expiry().value() - cloudOffset);
  }
  const auto condition = policy::assess(taken, false).condition;
  if (!served() && condition > Condition::Ready) return false;
  if (served() && status.expires && *status.expires <= now_) {
    BIVY_TRY(fail(expiredAt(*status.expires)));
    return true;
  }
  if (!served() && (outlasts || condition < Condition::Ready)) {
    BIVY_TRY(wait({"RewritingMarks",
                   fmt::format("the marks of {} must last as long as the claim", member.name)}));
    return true;
  }

  status.resources.clear();
  status.secrets.clear();
  for (const auto& [name, record] : records) {
    const auto secret = secretFor(name);
    status.resources.push_back(resources.at(name).metadata.name);
    status.secrets.push_back(secret.name);
    const auto written = writeOutputs(context_.client, secret, record.status.outputs);
    if (written) continue;
    if (written.error().retryable() || lostRace(written.error())) return Failure(written.error());
    if (served()) continue;
    recheckAt_ = now_ + kSecretPoll;
    BIVY_TRY(wait({"OutputsBlocked", written.error().summary()}));
    return true;
  }
  status.phase = ClaimPhase::Ready;
  status.member = member.name;
  status.destructionPolicy = policyOf(records);
  // Ready keeps its old generation until a longer ttl is in the marks, so `kubectl wait` waits.
  BIVY_TRY(
      publish(std::move(status), {"Ready"}, outlasts ? readyGeneration() : metadata_.generation));
  return true;
}

kube::Metadata ClaimObject::secretFor(const std::string& resource) const {
  return {.namespace_ = metadata_.namespace_,
          .name = outputsNameOf(metadata_.name + '-' + resource),
          .labels = {{kManagedByLabel, "bivy"}, {kUidLabel, id_}},
          .annotations = {{kClaimAnnotation, metadata_.name}}};
}

Result<> ClaimObject::cleanUp() {
  if (!metadata_.hasFinalizer(kFinalizer)) return {};
  const kube::Query query{.namespace_ = metadata_.namespace_,
                          .labels = fmt::format("{}={}", kUidLabel, id()),
                          .metadataOnly = true};
  for (const auto& item : BIVY_TRY(context_.client.list(kube::kSecrets, query))) {
    // Someone's copy of the Secret has its label too, but another name.
    const auto secret = kube::metadataOf(item);
    if (!secret.name.starts_with(metadata_.name + '-') ||
        !secret.name.ends_with(outputsNameOf(""))) {
      continue;
    }
    BIVY_TRY(context_.client.remove(kube::kSecrets, secret.key(), {secret.uid}));
  }
  return setFinalizer(false);
}

Result<> ClaimObject::publish(ClaimStatus status, const Cause& cause, std::int64_t generation) {
  for (const auto phase : {ClaimPhase::Ready, ClaimPhase::Failed}) {
    kube::setCondition(status.conditions,
                       {enumName(phase), status.phase == phase ? "True" : "False", cause.reason,
                        cause.message, std::nullopt, generation},
                       now_);
  }
  if (status == status_) return {};
  object_.as_object()["status"] = toJson(status);
  object_ = BIVY_TRY(context_.client.update(kClaims, object_, kube::Section::Status));
  metadata_ = kube::metadataOf(object_);
  status_ = std::move(status);
  return {};
}

Result<> ClaimObject::setFinalizer(bool present) {
  auto current =
      BIVY_TRY(bivy::setFinalizer(context_.client, kClaims, metadata_, kFinalizer, present));
  if (current) object_ = *std::move(current);
  metadata_ = kube::metadataOf(object_);
  return {};
}

std::int64_t ClaimObject::readyGeneration() const {
  const auto* ready = kube::findCondition(status_.conditions, "Ready");
  return ready != nullptr ? ready->observedGeneration.value_or(0) : 0;
}

}  // namespace bivy::pods
