#include "agents/kube/controller/kueue.hpp"

namespace bivy::pods {
namespace {

constexpr const char* kParentAnnotation = "kueue.x-k8s.io/pod-suspending-parent";

Result<bool> isInstalled(const kube::Client& client) {
  for (const char* version : {"kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1"}) {
    if (BIVY_TRY(client.discover(version, "Workload"))) return true;
  }
  return false;
}

bool isKueueGate(const Json& gate) {
  return kube::textAt(gate, "/name").starts_with("kueue.x-k8s.io/");
}

bool isSuspended(const Json& jobOrPod) {
  return kube::valueAt(jobOrPod, "/spec/suspend") == true ||
         std::ranges::any_of(kube::itemsAt(jobOrPod, "/spec/schedulingGates"), isKueueGate);
}

Json podOf(const Json& job, const kube::Metadata& metadata) {
  return {{"metadata", toJson(metadata)}, {"spec", kube::valueAt(job, "/spec/template/spec")}};
}

/// Asks with a dry run. If the API server refuses the object, the real create will report that.
Result<bool> wouldBeSuspended(const kube::Client& client, const kube::Type& type,
                              const Json& object) {
  const auto key = kube::metadataOf(object).key();
  const auto admitted = client.send({.method = "POST",
                                     .path = pathOf(type, {key.namespace_}) + kube::kDryRun,
                                     .body = object,
                                     .action = fmt::format("try {} {}", type.kind, key.text())});
  if (!admitted && admitted.error().retryable()) return Failure(admitted.error());
  return admitted && isSuspended(*admitted);
}

}  // namespace

Result<bool> wouldBeQueued(const kube::Client& client, const Json& job) {
  if (!BIVY_TRY(isInstalled(client))) return false;
  if (BIVY_TRY(wouldBeSuspended(client, kube::kJobs, job))) return true;
  // Kueue may be set to manage pods and not Jobs.
  return wouldBeSuspended(client, kube::kPods, podOf(job, kube::metadataOf(job)));
}

Result<bool> isQueued(const kube::Client& client, const Json& jobOrPod) {
  return isSuspended(jobOrPod) ? isInstalled(client) : false;
}

Result<> startStandalone(const kube::Client& client, const Json& job) {
  auto metadata = kube::metadataOf(job);
  metadata.labels[kStandaloneLabel] = "true";
  metadata.annotations[kParentAnnotation] = "bivy.dev";
  // Only a pod that was made just now is let through, as anyone could make one with its name.
  const auto pod = BIVY_TRY(client.create(kube::kPods, podOf(job, metadata)));
  if (!isSuspended(pod)) return {};
  JsonArray others;
  std::ranges::remove_copy_if(kube::itemsAt(pod, "/spec/schedulingGates"),
                              std::back_inserter(others), isKueueGate);
  auto made = kube::metadataOf(pod);
  // Older versions of Kueue add this finalizer to a pod, and never remove it.
  std::erase(made.finalizers, "kueue.x-k8s.io/managed");
  const JsonObject changes{
      {"metadata", JsonObject{{"uid", made.uid}, {"finalizers", toJson(made.finalizers)}}},
      {"spec", JsonObject{{"schedulingGates", others}}}};
  BIVY_TRY(client.patch(kube::kPods, made.key(), changes));
  return {};
}

}  // namespace bivy::pods
