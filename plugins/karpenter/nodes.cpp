// The class, the pool and the placeholder, and what Karpenter launches for them.
//
// A running Karpenter takes its own nodes away. bivy does that itself if Karpenter is not running,
// if the cluster is going too, or once the drain has timed out. The order is then the same as
// Karpenter's: no more launches, no more instances, and only then no more finalizers.

#include "plugins/aws/compute.hpp"
#include "plugins/aws/eks/group_template.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/karpenter/kinds.hpp"
#include "plugins/karpenter/rollout.hpp"

namespace bivy::karpenter {
namespace {

/// With more tags of the user's, those that Karpenter adds to an instance leave no room for the
/// origin.
constexpr std::size_t kMostTagsWithOrigin = 22;

using aws::Session;
using eks::ClusterConnection;
using eks::DestroyContext;
using Objects = std::vector<Json>;

constexpr const char* kNodeFinalizer = "karpenter.sh/termination";
constexpr const char* kClassFinalizer = "karpenter.k8s.aws/termination";
/// For this long after a claim was made, EC2 may not show its instance yet.
constexpr Duration kLaunchLag = 2min;
constexpr const char* kKeptState = "kept";

Time drainEnds(const DestroyRequest& request, const Json& object) {
  const auto timeout = parseDuration(kube::metadataOf(object).annotation(kDrainTimeout));
  return request.since + timeout.value_or(kDefaultDrainTimeout);
}

Result<bool> controllerRuns(const ClusterConnection& connection) {
  return std::ranges::any_of(BIVY_TRY(controllersIn(connection)), isAvailable);
}

/// The claims or nodes of the pool. Karpenter copies the mark to them from the pool's template.
Result<Objects> ofPool(const ClusterConnection& connection, const kube::Type& type,
                       const std::string& uid) {
  return connection.list(
      type, {.labels = fmt::format("{}={},{}={}", aws::kUidTag, uid, kPoolLabel, poolName(uid))});
}

/// Reads the id from `aws:///us-west-2a/i-0123`. It is empty until the instance is launched.
std::string instanceAt(const Json& object, std::string_view pointer) {
  return aws::nameInArn(kube::textAt(object, pointer));
}

/// Returns what Karpenter says is wrong with the object.
std::string complaintOf(const Json& object) {
  eks::Names complaints;
  for (const auto& condition : kube::conditionsOf(object)) {
    if (condition.status == "True" || condition.type == "Ready") continue;
    complaints.push_back(fmt::format("{}: {}", condition.type, condition.message));
  }
  return fmt::to_string(fmt::join(complaints, "; "));
}

Result<> clearFinalizer(const ClusterConnection& connection, const kube::Type& type,
                        const Json& object, const char* finalizer) {
  auto metadata = kube::metadataOf(object);
  if (!metadata.deletionTimestamp || std::erase(metadata.finalizers, finalizer) == 0) return {};
  const JsonObject changes{{"finalizers", toJson(metadata.finalizers)},
                           {"resourceVersion", metadata.resourceVersion}};
  const auto patched =
      connection.client.patch(type, metadata.key(), JsonObject{{"metadata", changes}});
  return patched || patched.error().code == kube::kNotFound ? Result<>() : Failure(patched.error());
}

/// Karpenter knows nothing of `kKeepTag`, and terminates the nodes of a pool that is idle or
/// deleted.
Result<> protectKeptFromKarpenter(const DestroyContext& context) {
  aws::Holders kept;
  const auto instances = BIVY_TRY(aws::markedInstances(context.session, context.request.uid));
  for (const auto& [instance, mark] : instances) {
    if (aws::staysByTag(instance)) {
      kept.push_back({aws::kInstanceKind, instance.text("instanceId")});
    } else if (instance.text("instanceState/name") == "running") {
      BIVY_TRY(aws::spareKeptDisks(context.session, instance));
    }
  }
  if (kept.empty() || !BIVY_TRY(controllerRuns(context.connection))) return {};
  return refuseWhileHeld(
      std::move(kept),
      fmt::format("Karpenter would terminate nodes that have the tag {}; take the tag off, or stop "
                  "Karpenter",
                  aws::kKeepTag));
}

/// Terminates the pool's instances, but for those with `kKeepTag`. Returns the state of each that
/// EC2 showed before, by its id; that of a kept one is `kKeptState`.
Result<StringMap> terminateInstances(Session& session, const std::string& uid) {
  StringMap states;
  aws::Params running;
  for (const auto& [instance, mark] : BIVY_TRY(aws::markedInstances(session, uid))) {
    // Someone else's pool may have borrowed the class, and with it the mark.
    if (aws::valueOf(aws::ec2Tags(instance), kPoolLabel) != poolName(uid)) continue;
    const auto& id = instance.text("instanceId");
    const auto& state = states[id] =
        aws::staysByTag(instance) ? kKeptState : instance.text("instanceState/name");
    if (state == "shutting-down" || state == "terminated" || state == kKeptState) continue;
    BIVY_TRY(aws::spareKeptDisks(session, instance));
    running.emplace(fmt::format("InstanceId.{}", running.size() + 1), id);
  }
  if (!running.empty()) BIVY_TRY(session.client.query(aws::kEc2, "TerminateInstances", running));
  return states;
}

/// The templates that Karpenter has made for the pool of `uid`.
Result<std::vector<aws::MarkedObject>> launchedTemplates(Session& session,
                                                         const aws::UidFilter& uid) {
  auto templates = BIVY_TRY(aws::describeMarked(session, aws::kTemplates, uid));
  std::erase_if(templates, [](const auto& each) { return each.mark.part == kSystemTemplate; });
  return templates;
}

Result<> deleteTemplates(Session& session, const std::string& uid) {
  for (const auto& each : BIVY_TRY(launchedTemplates(session, uid))) {
    if (aws::ec2Tags(each.object).contains(aws::kKeepTag)) continue;
    BIVY_TRY(aws::deleteTemplate(session, each.object.text(aws::kTemplates.idElement)));
  }
  return {};
}

/// All that can be done from outside the cluster. No launch succeeds without the profile.
Result<> takeNodesFromOutside(Session& session, const std::string& uid) {
  const auto profile = BIVY_TRY(aws::getProfile(session, nameOfPart(uid, kNodeProfile)));
  if (session.markIn(aws::iamTags(profile), uid)) BIVY_TRY(aws::deleteProfile(session, profile));
  BIVY_TRY(terminateInstances(session, uid));
  return deleteTemplates(session, uid);
}

/// Whichever of the three is the first to go may have to take the nodes without the cluster's help.
class PoolKind : public eks::ObjectKind {
 protected:
  PoolKind(const char* name, Duration typicalTime, const kube::Type& type)
      : ObjectKind({.name = name, .takesToken = true, .typicalTime = typicalTime}, {type}) {}

  Result<Observation> observe(const ClusterConnection& /*connection*/,
                              const Json& object) const override {
    if (kube::isTrue(kube::conditionsOf(object), "Ready")) return Observation{Presence::Ready};
    const auto complaint = complaintOf(object);
    return Observation{.reason = complaint.empty() ? "Karpenter has not seen it yet" : complaint};
  }

 private:
  Error whileUnreachable(Session& session, const DestroyRequest& request, Error error) const final {
    const auto end = drainEnds(request, kube::valueAt(toJson(request.spec), "/object"));
    if (session.client.host().now() < end) {
      error.message += fmt::format("; the nodes may run other people's pods, and stay until {}",
                                   formatTime(end));
      return error;
    }
    const auto taken = takeNodesFromOutside(session, request.uid);
    if (!taken) return taken.error();
    error.message += "; the nodes have been terminated";
    return error;
  }
};

/// A Deployment whose pods each need a node of their own.
class Placeholder final : public PoolKind {
 public:
  Placeholder() : PoolKind(kPlaceholder, 2min, kDeployments) {}

 private:
  Result<std::vector<Found>> listIn(Session& session, const ClusterConnection& connection,
                                    const aws::UidFilter& uid) const override {
    return deploymentsOfKind(kPlaceholder, ObjectKind::listIn(session, connection, uid));
  }

  eks::Names updatableFields() const override {
    return {"/metadata/annotations", "/spec/replicas", "/spec/template/spec/tolerations"};
  }

  /// A surge pod would get a node of its own, which stays without consolidation.
  void complete(JsonObject& deployment, const Mark& /*mark*/,
                const eks::api::Cluster& /*cluster*/) const override {
    eks::api::setMember(deployment, "spec.strategy.rollingUpdate",
                        JsonObject{{"maxSurge", 0}, {"maxUnavailable", "100%"}});
  }

  Result<UpdateStep> afterUpdate(Session& session, const ClusterConnection& connection,
                                 const sdk::SpecChange<eks::ObjectSpec>& change,
                                 const Json& deployment) const override {
    const auto replicasOf = [](const eks::ObjectSpec& spec) {
      return kube::valueAt(spec.object, "/spec/replicas").as_int64();
    };
    const auto hadMore = [&](const eks::ObjectSpec& from) {
      return replicasOf(from) > replicasOf(change.to);
    };
    if (std::ranges::any_of(change.from, hadMore)) {
      const auto uid = kube::metadataOf(deployment).label(aws::kUidTag);
      const auto claims = BIVY_TRY(ofPool(connection, kNodeClaims, uid));
      if (auto step = BIVY_TRY(removeSpareNodes(session, connection, deployment, claims)))
        return *step;
    }
    return ObjectKind::afterUpdate(session, connection, change, deployment);
  }

  Result<Observation> observe(const ClusterConnection& connection,
                              const Json& deployment) const override {
    const auto uid = kube::metadataOf(deployment).label(aws::kUidTag);
    const auto wanted = BIVY_TRY(fromJson<int>(kube::valueAt(deployment, "/spec/replicas")));
    JsonArray names;
    JsonArray ids;
    for (const auto& node : BIVY_TRY(ofPool(connection, kube::kNodes, uid))) {
      const auto metadata = kube::metadataOf(node);
      if (metadata.deletionTimestamp || !kube::isTrue(kube::conditionsOf(node), "Ready")) continue;
      names.emplace_back(metadata.name);
      ids.emplace_back(instanceAt(node, "/spec/providerID"));
    }
    if (std::ssize(names) >= wanted) {
      return Observation{.state = Presence::Ready, .outputs = {{"nodeNames", names}, {"ids", ids}}};
    }
    auto reason = fmt::format("{} of {} nodes have joined", names.size(), wanted);
    for (const auto& claim : BIVY_TRY(ofPool(connection, kNodeClaims, uid))) {
      if (const auto complaint = complaintOf(claim); !complaint.empty()) {
        return Observation{.reason = fmt::format("{}; {}", reason, complaint)};
      }
    }
    return Observation{.reason = reason};
  }

  Result<Removal> remove(const DestroyContext& context, const kube::Type& type,
                         const std::optional<Json>& deployment) const override {
    if (deployment) BIVY_TRY(protectKeptFromKarpenter(context));
    return ObjectKind::remove(context, type, deployment);
  }
};

/// A pool counts as present until its last claim, node and instance have gone.
class NodePool final : public PoolKind {
 public:
  NodePool() : PoolKind(kNodePool, 1min, kNodePools) {}

 private:
  void complete(JsonObject& pool, const Mark& mark,
                const eks::api::Cluster& /*cluster*/) const override {
    eks::addMark(pool.at("spec").at("template").at("metadata").as_object(), mark);
  }

  eks::Names updatableFields() const override {
    return {"/metadata/annotations",      "/spec/limits",
            "/spec/disruption",           "/spec/template/metadata",
            "/spec/template/spec/taints", "/spec/template/spec/requirements"};
  }

  Result<UpdateStep> afterUpdate(Session& session, const ClusterConnection& connection,
                                 const sdk::SpecChange<eks::ObjectSpec>& change,
                                 const Json& pool) const override {
    const auto uid = kube::metadataOf(pool).label(aws::kUidTag);
    const auto claims = BIVY_TRY(ofPool(connection, kNodeClaims, uid));
    if (auto step = BIVY_TRY(replaceOutdatedNodes(session, connection, change, claims)))
      return *step;
    return ObjectKind::afterUpdate(session, connection, change, pool);
  }

  Result<std::vector<Found>> listIn(Session& session, const ClusterConnection& connection,
                                    const aws::UidFilter& uid) const override {
    std::vector<Found> pools;
    for (const auto& type : {kNodePools, kNodeClaims, kube::kNodes}) {
      for (auto& found : BIVY_TRY(listOfType(session, connection, uid, type))) {
        found.id = eks::objectId(connection, kNodePools, {.name = poolName(found.mark.uid)});
        if (std::ranges::count(pools, found.id, &Found::id) == 0) pools.push_back(std::move(found));
      }
    }
    return pools;
  }

  Result<Removal> remove(const DestroyContext& context, const kube::Type& type,
                         const std::optional<Json>& pool) const override {
    const auto& [session, request, connection, clusterGoing] = context;
    const auto claims = BIVY_TRY(ofPool(connection, kNodeClaims, request.uid));
    const auto nodes = BIVY_TRY(ofPool(connection, kube::kNodes, request.uid));
    const auto end = drainEnds(request, pool.value_or(nodes.empty() ? firstOf(claims) : nodes[0]));
    const bool late = session.client.host().now() >= end;
    const bool drains = !clusterGoing && !late;
    const bool running = BIVY_TRY(controllerRuns(connection));

    const bool launches = pool && !isDeleted(*pool);
    if (drains && (launches || !running)) BIVY_TRY(refuseWhileOthersRun(context, nodes, end));
    if (launches) {
      BIVY_TRY(protectKeptFromKarpenter(context));
      return eks::deleteObject(connection, type, *pool);
    }
    // The garbage collector would do it too, but learns of a new kind only after half a minute.
    if (BIVY_TRY(deleteAll(connection, kNodeClaims, claims))) return sdk::removing();
    if (drains && running && !claims.empty()) return sdk::removing("Karpenter drains the nodes");

    const auto states = BIVY_TRY(terminateInstances(session, request.uid));
    const auto isGoing = [](const auto& each) {
      return each.second != "terminated" && each.second != kKeptState;
    };
    if (std::ranges::any_of(states, isGoing)) {
      return sdk::removing("its instances are shutting down");
    }
    for (const auto& claim : claims) {
      if (mayStillShow(context, claim, states, running && !late)) continue;
      BIVY_TRY(clearFinalizer(connection, kNodeClaims, claim, kNodeFinalizer));
    }
    BIVY_TRY(deleteAll(connection, kube::kNodes, nodes));
    for (const auto& node : nodes) {
      BIVY_TRY(clearFinalizer(connection, kube::kNodes, node, kNodeFinalizer));
    }
    if (!claims.empty() || !nodes.empty()) return sdk::removing("its claims and nodes are going");
    return ObjectKind::remove(context, type, pool);
  }

  static Json firstOf(const Objects& objects) { return objects.empty() ? Json() : objects[0]; }

  static bool isDeleted(const Json& object) {
    return kube::metadataOf(object).deletionTimestamp.has_value();
  }

  /// Returns true if any object was left to delete.
  static Result<bool> deleteAll(const ClusterConnection& connection, const kube::Type& type,
                                const Objects& objects) {
    for (const auto& object : objects) BIVY_TRY(eks::deleteObject(connection, type, object));
    return !std::ranges::all_of(objects, isDeleted);
  }

  /// Returns true if the claim's instance is not among `states`, but may still appear.
  static bool mayStillShow(const DestroyContext& context, const Json& claim,
                           const StringMap& states, bool mayBeLaunching) {
    const auto instance = instanceAt(claim, "/status/providerID");
    if (instance.empty()) return mayBeLaunching;
    const auto made = kube::metadataOf(claim).creationTimestamp.value_or(Time{});
    return !states.contains(instance) && context.session.client.host().now() < made + kLaunchLag;
  }

  static Result<> refuseWhileOthersRun(const DestroyContext& context, const Objects& nodes,
                                       Time end) {
    if (nodes.empty()) return {};
    std::set<std::string> names;
    for (const auto& node : nodes) names.insert(kube::metadataOf(node).name);
    aws::Holders pods;
    const auto addIfOthers = [&](const Json& pod) {
      if (!names.contains(kube::textAt(pod, "/spec/nodeName"))) return;
      const auto metadata = kube::metadataOf(pod);
      const bool isOurs = metadata.label(aws::kUidTag) == context.request.uid &&
                          metadata.label(aws::kProviderTag) == context.session.provider;
      if (isOurs || !isWorkload(metadata)) return;
      pods.push_back({"pod", metadata.key().text()});
    };
    BIVY_TRY(
        context.connection.client.forEach(kube::kPods, {.fields = kUnfinishedPods}, addIfOthers));
    return refuseWhileHeld(
        std::move(pods),
        fmt::format("its nodes run other people's pods, and stay until {}", formatTime(end)));
  }
};

class NodeClass final : public PoolKind {
 public:
  NodeClass() : PoolKind(kNodeClass, 10s, kNodeClasses) {}

 private:
  eks::Names updatableFields() const override { return {"/metadata/annotations", "/spec/tags"}; }

  void complete(JsonObject& nodeClass, const Mark& mark,
                const eks::api::Cluster& cluster) const override {
    auto& spec = nodeClass.at("spec");
    const auto defaultTo = [&](const char* selector, const eks::Names& ids) {
      if (auto& terms = spec.at(selector); terms.as_array().empty()) terms = termsOf("id", ids);
    };
    defaultTo("subnetSelectorTerms", cluster.resourcesVpcConfig.subnetIds);
    defaultTo("securityGroupSelectorTerms", {cluster.resourcesVpcConfig.clusterSecurityGroupId});

    // Karpenter replaces its nodes when these tags change, so they are never rewritten. A hold
    // could then never be lifted, and is left out.
    auto passedOn = mark;
    if (passedOn.terms) passedOn.terms->hold = false;
    auto& tags = spec.at("tags").as_object();
    if (tags.size() > kMostTagsWithOrigin) passedOn.origin.reset();
    for (const auto& [key, value] : aws::tagsOf(passedOn)) tags[key] = value;
  }

  Result<Removal> remove(const DestroyContext& context, const kube::Type& type,
                         const std::optional<Json>& nodeClass) const override {
    if (!nodeClass) return sdk::notFound();
    const auto& [session, request, connection, clusterGoing] = context;
    auto users = BIVY_TRY(usersOfClass(connection, poolName(request.uid)));
    BIVY_TRY(refuseWhileHeld(std::move(users), "other people's pools use it"));
    const bool mayDrain =
        !clusterGoing && session.client.host().now() < drainEnds(request, *nodeClass);
    if (kube::metadataOf(*nodeClass).deletionTimestamp &&
        !(mayDrain && BIVY_TRY(controllerRuns(connection)))) {
      BIVY_TRY(deleteTemplates(session, request.uid));
      BIVY_TRY(clearFinalizer(connection, type, *nodeClass, kClassFinalizer));
    }
    return eks::deleteObject(connection, type, *nodeClass);
  }
};

class Instance final : public sdk::Removable<Session> {
  KindInfo info() const override { return {.name = aws::kInstanceKind, .typicalTime = 1min}; }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    auto found = BIVY_TRY(aws::listInstances(session, uid));
    for (const auto& [instance, mark] : BIVY_TRY(aws::markedInstances(session, uid))) {
      if (!aws::staysByTag(instance)) continue;
      const auto& id = instance.text("instanceId");
      std::erase_if(found, [&](const Found& each) { return each.id == id; });
      session.notices.push_back(aws::keepNotice(aws::kInstanceKind, id));
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    if (aws::staysByTag(BIVY_TRY(aws::describeInstance(session, request.id)))) {
      return aws::keptByTag();
    }
    return aws::terminateInstance(session, request.id);
  }
};

class LaunchTemplate final : public sdk::Removable<Session> {
  KindInfo info() const override { return {eks::kLaunchTemplate}; }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (auto& [object, mark] : BIVY_TRY(launchedTemplates(session, uid))) {
      const auto& id = object.text(aws::kTemplates.idElement);
      if (aws::ec2Tags(object).contains(aws::kKeepTag)) {
        session.notices.push_back(aws::keepNotice(eks::kLaunchTemplate, id));
      } else {
        found.push_back({eks::kLaunchTemplate, id, mark});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto shown = BIVY_TRY(aws::describeTemplate(session, request.id));
    if (aws::ec2Tags(shown).contains(aws::kKeepTag)) return aws::keptByTag();
    return aws::deleteTemplate(session, request.id);
  }
};

class SystemTemplate final : public eks::GroupTemplate<aws::TagsSpec> {
 public:
  SystemTemplate() : GroupTemplate(kSystemTemplate, {}) {}

 private:
  Result<aws::Params> data(Session& /*session*/, const aws::TagsSpec& /*spec*/,
                           const PartRequest& /*request*/) const override {
    return eks::metadataOptions(false);
  }
};

/// Karpenter makes one for a class that names a role. It is ours if that role is, and if Karpenter
/// has tagged it for our cluster. Any other profile only loses the role.
class KarpentersProfile final : public sdk::Removable<Session> {
  KindInfo info() const override { return {kKarpentersProfile}; }

  static bool isKarpenters(const aws::Tags& tags, const std::string& cluster) {
    return tags.contains("karpenter.k8s.aws/ec2nodeclass") &&
           aws::valueOf(tags, "kubernetes.io/cluster/" + cluster) == "owned";
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& [role, mark] : BIVY_TRY(aws::markedRoles(session, uid))) {
      const auto cluster = aws::valueOf(aws::iamTags(role), eks::kClusterNameTag);
      for (const auto& entry : BIVY_TRY(aws::profilesOfRole(session, role.text("RoleName")))) {
        const auto profile = BIVY_TRY(aws::getProfile(session, entry.text("InstanceProfileName")));
        if (!isKarpenters(aws::iamTags(profile), cluster)) continue;
        if (aws::iamTags(profile).contains(aws::kKeepTag)) {
          session.notices.push_back(aws::keepNotice(kKarpentersProfile, aws::profileId(profile)));
          continue;
        }
        found.push_back(
            {kKarpentersProfile, aws::profileId(profile), eks::withoutTerms(mark), true});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto profile = BIVY_TRY(aws::getProfile(session, aws::splitId(request.id).first));
    const auto& role = profile.text("Roles/member/RoleName");
    const bool isReused = !role.empty() && !role.starts_with(nameOfPart(request.uid, ""));
    if (aws::profileId(profile) != request.id || isReused) return sdk::notFound();
    if (aws::iamTags(profile).contains(aws::kKeepTag)) return aws::keptByTag();
    return aws::deleteProfile(session, profile);
  }
};

}  // namespace

eks::ObjectKinds poolKinds() {
  eks::ObjectKinds kinds;
  kinds.push_back(std::make_unique<Placeholder>());
  kinds.push_back(std::make_unique<NodePool>());
  kinds.push_back(std::make_unique<NodeClass>());
  return kinds;
}

aws::Kinds launchedKinds() {
  auto kinds = aws::makeKinds<Instance, LaunchTemplate, SystemTemplate, KarpentersProfile>();
  std::ranges::move(aws::attachmentKinds(), std::back_inserter(kinds));
  return kinds;
}

}  // namespace bivy::karpenter
