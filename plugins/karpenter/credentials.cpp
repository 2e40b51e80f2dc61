// The AWS credentials of the controller's pods.
//
// EKS adds them to a pod only when it admits that pod, and each API server learns of a new identity
// some seconds late. A pod that was admitted too early would crash for ever. So bivy tries a pod in
// a dry run until it gets credentials, and puts those into the Deployment.

#include "plugins/karpenter/decorator.hpp"
#include "plugins/karpenter/kinds.hpp"

namespace bivy::karpenter {
namespace {

using kube::itemsAt;
using kube::textAt;

/// Returns true for the token of Pod Identity or of IRSA.
bool isToken(const Json& volumeOrMount) {
  const auto name = textAt(volumeOrMount, "/name");
  return name == "eks-pod-identity-token" || name == "aws-iam-token";
}

bool isAwsVariable(const Json& variable) { return textAt(variable, "/name").starts_with("AWS_"); }

const Json* namesakeIn(const JsonArray& items, const Json& item) {
  const auto* found = std::ranges::find(items, textAt(item, "/name"),
                                        [](const Json& each) { return textAt(each, "/name"); });
  return found == items.end() ? nullptr : found;
}

/// Adds the `wanted` items of a list in `from` to that list in `to`, unless it has their names.
void copyItems(const Json& from, Json& to, const std::string& list, bool (*wanted)(const Json&)) {
  auto items = itemsAt(to, '/' + list);
  for (const auto& item : itemsAt(from, '/' + list)) {
    if (wanted(item) && namesakeIn(items, item) == nullptr) items.push_back(item);
  }
  to.as_object()[list] = std::move(items);
}

Result<> addCredentials(const eks::ClusterConnection& connection, JsonObject& deployment) {
  auto& pattern = deployment.at("spec").at("template");
  auto pod = pattern.as_object();
  eks::api::setMember(pod, "metadata.generateName", Json("karpenter-"));
  const auto admitted = connection.client.send(
      {.method = "POST",
       .path = pathOf(kube::kPods, {kube::metadataOf(deployment).namespace_}) + kube::kDryRun,
       .body = std::move(pod),
       .action = "try the controller's pod"});
  if (!admitted) {
    // A policy may refuse a pod that has no owner, and still admit those of the Deployment.
    if (!admitted.error().retryable()) return {};
    auto error = admitted.error();
    error.refused = true;
    return Failure(std::move(error));
  }
  const auto& given = kube::valueAt(*admitted, "/spec");
  if (std::ranges::none_of(itemsAt(given, "/volumes"), isToken)) {
    return refuse(ErrorClass::Transient, "EKS does not give the controller's pod its role yet");
  }
  auto& spec = pattern.at("spec");
  copyItems(given, spec, "volumes", isToken);
  for (auto& container : spec.at("containers").as_array()) {
    const auto* changed = namesakeIn(itemsAt(given, "/containers"), container);
    if (changed == nullptr) continue;
    copyItems(*changed, container, "env", isAwsVariable);
    copyItems(*changed, container, "volumeMounts", isToken);
  }
  return {};
}

class ControllerWithCredentials final : public Decorator {
 public:
  using Decorator::Decorator;

 private:
  Result<Observation> decodeAndCreate(aws::Session& session,
                                      const CreateRequest& request) const override {
    auto spec = BIVY_TRY(fromJson<eks::ObjectSpec>(request.spec));
    if (const auto connection = BIVY_TRY(eks::connectTo(session, spec.cluster))) {
      BIVY_TRY(addCredentials(*connection, spec.object));
    }
    auto completed = request;
    completed.spec = sdk::toObject(spec);
    return plain_->decodeAndCreate(session, completed);
  }

  Result<Removal> destroy(aws::Session& session, const DestroyRequest& request) const override {
    return plain_->destroy(session, request);
  }
};

}  // namespace

std::unique_ptr<sdk::Removable<aws::Session>> withCredentials(
    std::unique_ptr<eks::ObjectKind> kind) {
  if (kind->info().name != kController) return kind;
  return std::make_unique<ControllerWithCredentials>(std::move(kind));
}

}  // namespace bivy::karpenter
