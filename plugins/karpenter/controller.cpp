// The controller that bivy installs. It stays for as long as anyone's nodes depend on it.

#include "plugins/aws/compute.hpp"
#include "plugins/karpenter/decorator.hpp"
#include "plugins/karpenter/kinds.hpp"
#include "plugins/kubernetes/common/objects.hpp"

namespace bivy::karpenter {
namespace {

using aws::Session;
using eks::ClusterConnection;
using eks::DestroyContext;

Result<> addHolders(aws::Holders& holders, const ClusterConnection& connection,
                    const kube::Type& type) {
  for (const auto& object : BIVY_TRY(connection.list(type, {.metadataOnly = true}))) {
    holders.push_back({type.kind, kube::metadataOf(object).key().text()});
  }
  return {};
}

bool runsKarpenter(const Json& deployment) {
  for (const auto& container : kube::itemsAt(deployment, "/spec/template/spec/containers")) {
    for (const auto& variable : kube::itemsAt(container, "/env")) {
      if (kube::textAt(variable, "/name") == "KARPENTER_SERVICE") return true;
    }
  }
  return false;
}

/// The other resources on the cluster that have no controller of their own, by their roles and
/// profiles. One with `pool: false`, or whose create is under way, shows in nothing else.
Result<> addBorrowers(aws::Holders& holders, const DestroyContext& context) {
  StringMap names;
  std::set<std::string> installers{context.request.uid};
  for (const auto marked : {aws::markedRoles, aws::markedProfiles}) {
    for (const auto& [object, mark] : BIVY_TRY(marked(context.session, std::nullopt))) {
      const auto cluster = aws::valueOf(aws::iamTags(object), eks::kClusterNameTag);
      if (cluster != context.connection.cluster.name) continue;
      names[mark.uid] = mark.name;
      if (mark.part == kControllerRole) installers.insert(mark.uid);
    }
  }
  for (const auto& [uid, name] : names) {
    if (!installers.contains(uid))
      holders.push_back({"resource", fmt::format("{} ({})", name, uid)});
  }
  return {};
}

/// A Karpenter that was installed after ours had gone uses the definitions and the Lease it found.
Result<> refuseWhileAnotherRuns(const DestroyContext& context) {
  aws::Holders holders;
  for (const auto& deployment : BIVY_TRY(controllersIn(context.connection))) {
    const auto metadata = kube::metadataOf(deployment);
    if (context.session.markIn(metadata.annotations, context.request.uid)) continue;
    holders.push_back({kDeployments.kind, metadata.key().text()});
  }
  return refuseWhileHeld(std::move(holders), "another Karpenter uses it");
}

class Controller final : public eks::ObjectKind {
 public:
  Controller() : ObjectKind({kController, true, false, 1min}, {kDeployments}) {}

 private:
  Result<std::vector<Found>> listIn(Session& session, const ClusterConnection& connection,
                                    const aws::UidFilter& uid) const override {
    return deploymentsOfKind(kController, ObjectKind::listIn(session, connection, uid));
  }

  Result<Observation> observe(const ClusterConnection& /*connection*/,
                              const Json& deployment) const override {
    if (isAvailable(deployment)) return Observation{Presence::Ready};
    return Observation{.reason = "no pod of the Deployment is available yet"};
  }

  Result<Removal> remove(const DestroyContext& context, const kube::Type& type,
                         const std::optional<Json>& deployment) const override {
    if (!deployment) return sdk::notFound();
    // Ours went first, so any that is left is someone else's.
    auto holders = BIVY_TRY(usersOfClass(context.connection));
    BIVY_TRY(addHolders(holders, context.connection, kNodeClasses));
    if (!context.clusterGoing) BIVY_TRY(addBorrowers(holders, context));
    BIVY_TRY(refuseWhileHeld(std::move(holders), "other people's pools depend on this Karpenter"));
    return eks::deleteObject(context.connection, type, *deployment);
  }
};

class ChartObject final : public eks::ObjectKind {
 public:
  ChartObject() : ObjectKind({.name = eks::kObject, .takesToken = true}, chartTypes()) {}

 private:
  Result<Observation> observe(const ClusterConnection& /*connection*/,
                              const Json& object) const override {
    return kubernetes::readinessOf(object);
  }

  Result<Removal> remove(const DestroyContext& context, const kube::Type& type,
                         const std::optional<Json>& object) const override {
    if (!object) return sdk::notFound();
    const bool stays = !kube::metadataOf(*object).deletionTimestamp;
    if (stays && !context.clusterGoing &&
        (type.kind == kDefinitions.kind || type.kind == kube::kLeases.kind)) {
      BIVY_TRY(refuseWhileAnotherRuns(context));
    }
    if (stays && type.kind == kDefinitions.kind) {
      aws::Holders holders;
      BIVY_TRY(addHolders(holders, context.connection, kubernetes::definedBy(*object)));
      BIVY_TRY(refuseWhileHeld(std::move(holders), "other people's objects would go with it"));
    }
    return eks::deleteObject(context.connection, type, *object);
  }
};

/// Karpenter validates a class by launches whose pool tag is empty, and IAM's `Null` takes an empty
/// value for none. So each tag that a statement requires is matched with `StringLike: *`.
void acceptEmptyTags(Json& policy) {
  for (auto& statement : policy.at("Statement").as_array()) {
    const auto required = fromJson<StringMap>(kube::valueAt(statement, "/Condition/Null"));
    if (!required || required->empty()) continue;
    auto& condition = statement.at("Condition").as_object();
    condition.erase("Null");
    auto& patterns = condition.emplace("StringLike", JsonObject()).first->value().as_object();
    for (const auto& tag : *required) patterns[tag.first] = "*";
  }
}

/// The first of the controller's parts in AWS to go, and the rest wait for it. If the cluster
/// cannot be entered, nothing else has looked for other people's pools; their instances show them.
class GuardedPolicy final : public Decorator {
 public:
  using Decorator::Decorator;

 private:
  /// The planned document stays as it is: a change there would replace every running controller.
  Result<Observation> decodeAndCreate(Session& session,
                                      const CreateRequest& request) const override {
    auto completed = request;
    if (request.mark.part == kControllerPolicy) acceptEmptyTags(completed.spec.at("document"));
    return plain_->decodeAndCreate(session, completed);
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& [role, owner] : BIVY_TRY(aws::markedRoles(session, uid))) {
      if (owner.part != kControllerRole) continue;
      if (const auto id = BIVY_TRY(aws::inlinePolicyOf(session, role.text("RoleName")))) {
        found.push_back({.kind = aws::kInlinePolicy,
                         .id = *id,
                         .mark = {owner.uid, owner.name, owner.provider, kControllerPolicy},
                         .unmarked = true});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    if (aws::splitId(request.id).first == nameOfPart(request.uid, kControllerRole)) {
      for (const auto& cluster : BIVY_TRY(eks::borrowedClusters(session, request.uid))) {
        const auto connection = BIVY_TRY(eks::connectTo(session, cluster));
        if (!connection || connection->probe()) continue;
        auto nodes = BIVY_TRY(othersNodes(session, cluster, request.uid));
        BIVY_TRY(refuseWhileHeld(std::move(nodes),
                                 "the nodes of other people's pools depend on this Karpenter"));
      }
    }
    return plain_->destroy(session, request);
  }

  static Result<aws::Holders> othersNodes(Session& session, const std::string& cluster,
                                          const std::string& uid) {
    aws::Holders holders;
    const auto filter = fmt::format("tag:{}", kClusterTag);
    for (const auto& instance : BIVY_TRY(aws::describeInstances(session, filter, cluster))) {
      const auto tags = aws::ec2Tags(instance);
      if (aws::valueOf(tags, kClusterTag) != cluster || !tags.contains(kPoolLabel) ||
          session.markIn(tags, uid) || instance.text("instanceState/name") == "terminated") {
        continue;
      }
      holders.push_back({aws::kInstanceKind, instance.text("instanceId")});
    }
    return holders;
  }
};

}  // namespace

const std::vector<kube::Type>& chartTypes() {
  constexpr const char* kRbac = "rbac.authorization.k8s.io/v1";
  static const std::vector<kube::Type> kTypes{
      kDefinitions,
      eks::kServiceAccounts,
      eks::kClusterRoleBindings,
      {kRbac, "ClusterRole", "clusterroles", false},
      {kRbac, "Role", "roles"},
      {kRbac, "RoleBinding", "rolebindings"},
      {"v1", "Service", "services"},
      {"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"},
      kube::kConfigMaps,
      kube::kSecrets,
      kube::kLeases};
  return kTypes;
}

Result<std::vector<Json>> controllersIn(const ClusterConnection& connection) {
  auto found =
      BIVY_TRY(connection.list(kDeployments, {.labels = "app.kubernetes.io/name=karpenter"}));
  if (!found.empty()) return found;
  // The chart's nameOverride changes that label.
  BIVY_TRY(connection.client.forEach(kDeployments, {}, [&](Json deployment) {
    if (runsKarpenter(deployment)) found.push_back(std::move(deployment));
  }));
  return found;
}

Result<aws::Holders> usersOfClass(const ClusterConnection& connection, const std::string& name) {
  aws::Holders users;
  for (const auto& [type, pointer] : {std::pair{kNodePools, "/spec/template/spec/nodeClassRef"},
                                      std::pair{kNodeClaims, "/spec/nodeClassRef"}}) {
    for (const auto& object : BIVY_TRY(connection.list(type))) {
      const auto& reference = kube::valueAt(object, pointer);
      if (kube::textAt(reference, "/kind") != kNodeClasses.kind) continue;
      if (!name.empty() && kube::textAt(reference, "/name") != name) continue;
      users.push_back({type.kind, kube::metadataOf(object).name});
    }
  }
  return users;
}

Result<> refuseWhileHeld(aws::Holders holders, std::string message) {
  if (holders.empty()) return {};
  return Failure(Error{.class_ = ErrorClass::InUse,
                       .message = std::move(message),
                       .refused = true,
                       .holders = std::move(holders)});
}

eks::ObjectKinds controllerKinds() {
  eks::ObjectKinds kinds;
  kinds.push_back(std::make_unique<Controller>());
  kinds.push_back(std::make_unique<ChartObject>());
  return kinds;
}

aws::Kinds guardedIamKinds() {
  auto kinds = aws::iamKinds();
  for (auto& kind : kinds) {
    if (kind->info().name != aws::kInlinePolicy) continue;
    kind = std::make_unique<GuardedPolicy>(std::move(kind));
  }
  return kinds;
}

}  // namespace bivy::karpenter
