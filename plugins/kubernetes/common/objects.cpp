#include "plugins/kubernetes/common/objects.hpp"

#include <bivy/sdk/kind.hpp>

namespace bivy::kubernetes {
namespace {

/// No stored object has this version. So an apply that names it makes an object, and never changes
/// one that someone else has made in the meantime.
constexpr const char* kNoSuchVersion = "1";

template <class T>
Result<T> emptyIfNotServed(Result<T> result, const kube::Client& client, const kube::Type& type) {
  if (result || result.error().code != kube::kNotServed) return result;
  if (BIVY_TRY(client.discover(type.apiVersion, type.kind))) return result;
  return T{};
}

std::int64_t numberAt(const Json& object, std::string_view pointer) {
  const auto* number = kube::valueAt(object, pointer).if_int64();
  return number == nullptr ? 0 : *number;
}

Observation readyIf(bool ready, std::string reason) {
  return ready ? Observation{Presence::Ready} : Observation{.reason = std::move(reason)};
}

Observation failed(const kube::Condition& condition) {
  return {.state = Presence::Failed,
          .reason = fmt::format("{}: {}", condition.reason, condition.message)};
}

Observation rolloutOf(const Json& workload, std::string_view wantedAt, std::string_view readyAt) {
  if (numberAt(workload, "/status/observedGeneration") <
      numberAt(workload, "/metadata/generation")) {
    return {.reason = "its rollout has not begun"};
  }
  const auto conditions = kube::conditionsOf(workload);
  const auto* progress = kube::findCondition(conditions, "Progressing");
  if (progress != nullptr && progress->reason == "ProgressDeadlineExceeded") {
    return failed(*progress);
  }
  const auto wanted = numberAt(workload, wantedAt);
  const auto ready = numberAt(workload, readyAt);
  const auto* refusal = kube::findCondition(conditions, "ReplicaFailure");
  return readyIf(ready >= wanted, fmt::format("{} of {} pods are ready{}", ready, wanted,
                                              refusal == nullptr ? "" : ": " + refusal->message));
}

}  // namespace

JsonObject& mappingIn(JsonObject& object, std::string_view member) {
  auto& value = object[member];
  return value.is_object() ? value.get_object() : value.emplace_object();
}

void addMark(JsonObject& metadata, const Mark& mark) {
  // The order is fixed, since the result may be part of a stored spec.
  const StringMap annotations{{kUidKey, mark.uid},
                              {kNameKey, mark.name},
                              {kProviderKey, mark.provider},
                              {kPartKey, mark.part},
                              {kAttemptKey, std::to_string(mark.attempt)}};
  for (const auto& [key, value] : annotations) mappingIn(metadata, "annotations")[key] = value;
  mappingIn(metadata, "labels")[kUidKey] = mark.uid;
  mappingIn(metadata, "labels")[kProviderKey] = mark.provider;
}

Result<Json> createMarked(const kube::Client& client, const kube::Type& type, JsonObject object,
                          const Mark& mark) {
  auto& metadata = mappingIn(object, "metadata");
  addMark(metadata, mark);
  metadata["resourceVersion"] = kNoSuchVersion;
  return client.apply(type, std::move(object));
}

bool isNameClash(const Error& error) {
  return error.code == kube::kConflict || error.code == kube::kAlreadyExists;
}

Result<Removal> deleteObject(const kube::Client& client, const kube::Type& type, const Json& object,
                             kube::Propagation propagation) {
  const auto metadata = kube::metadataOf(object);
  if (!metadata.deletionTimestamp) {
    BIVY_TRY(
        client.remove(type, metadata.key(), {.uid = metadata.uid, .propagation = propagation}));
    return sdk::removing();
  }
  if (metadata.finalizers.empty()) return sdk::removing();
  return sdk::removing(
      fmt::format("held by the finalizer {}", fmt::join(metadata.finalizers, ", ")));
}

Result<std::vector<Json>> listIfServed(const kube::Client& client, const kube::Type& type,
                                       const kube::Query& query) {
  return emptyIfNotServed(client.list(type, query), client, type);
}

Result<std::optional<Json>> findIfServed(const kube::Client& client, const kube::Type& type,
                                         const kube::Key& key) {
  return emptyIfNotServed(client.find(type, key), client, type);
}

kube::Type definedBy(const Json& definition) {
  const auto text = [&](std::string_view pointer) { return kube::textAt(definition, pointer); };
  // Every served version shows all objects, and the stored one need not be served.
  auto version = text("/status/storedVersions/0");
  for (const auto& each : kube::itemsAt(definition, "/spec/versions")) {
    if (kube::valueAt(each, "/served") != true) continue;
    version = kube::textAt(each, "/name");
    if (kube::valueAt(each, "/storage") == true) break;
  }
  return {text("/spec/group") + '/' + version, text("/spec/names/kind"), text("/spec/names/plural"),
          text("/spec/scope") == "Namespaced"};
}

Observation readinessOf(const Json& object) {
  const auto type = kube::textAt(object, "/apiVersion") + ' ' + kube::textAt(object, "/kind");
  const auto conditions = kube::conditionsOf(object);
  if (type == "apiextensions.k8s.io/v1 CustomResourceDefinition") {
    return readyIf(kube::isTrue(conditions, "Established"), "");
  }
  if (type == "apps/v1 Deployment" || type == "apps/v1 StatefulSet" ||
      type == "apps/v1 ReplicaSet") {
    return rolloutOf(object, "/spec/replicas", "/status/availableReplicas");
  }
  if (type == "apps/v1 DaemonSet") {
    return rolloutOf(object, "/status/desiredNumberScheduled", "/status/numberAvailable");
  }
  if (type == "batch/v1 Job") {
    if (kube::isTrue(conditions, "Failed"))
      return failed(*kube::findCondition(conditions, "Failed"));
    return readyIf(
        kube::isTrue(conditions, "Complete") || kube::valueAt(object, "/spec/suspend") == true,
        "the Job has not completed");
  }
  if (type == "v1 Pod") {
    const auto phase = kube::textAt(object, "/status/phase");
    if (phase == "Failed") return {.state = Presence::Failed, .reason = "the pod has failed"};
    return readyIf(phase == "Succeeded" || kube::isTrue(conditions, "Ready"),
                   "the pod is not ready");
  }
  const auto* ready = kube::findCondition(conditions, "Ready");
  if (ready == nullptr) return {Presence::Ready};
  return readyIf(ready->status == "True", "it is not ready: " + ready->message);
}

}  // namespace bivy::kubernetes
