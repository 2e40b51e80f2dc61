#include "plugins/karpenter/rollout.hpp"

#include "plugins/aws/compute.hpp"

namespace bivy::karpenter {
namespace {

StringMap labelsOf(const eks::ObjectSpec& pool) {
  return fromJson<StringMap>(kube::valueAt(pool.object, "/spec/template/metadata/labels"))
      .value_or(StringMap{});
}

Json taintsOf(const eks::ObjectSpec& pool) {
  return kube::itemsAt(pool.object, "/spec/template/spec/taints");
}

Json requirementsOf(const eks::ObjectSpec& pool) {
  return kube::itemsAt(pool.object, "/spec/template/spec/requirements");
}

int countAt(const Json& object, const char* pointer) {
  return fromJson<int>(kube::valueAt(object, pointer)).value_or(0);
}

bool isGoing(const Json& claim) { return kube::metadataOf(claim).deletionTimestamp.has_value(); }

/// Only what the config has changed counts.
bool fits(const Json& claim, const sdk::SpecChange<eks::ObjectSpec>& change) {
  const auto labels = kube::metadataOf(claim).labels;
  // A claim gets the labels of its type and capacity when it is launched.
  const auto isMet = [&](const Json& requirement) {
    const auto label = labels.find(kube::textAt(requirement, "/key"));
    return label == labels.end() ||
           std::ranges::count(kube::itemsAt(requirement, "/values"), Json(label->second)) > 0;
  };
  return (!change.touches(requirementsOf) ||
          std::ranges::all_of(requirementsOf(change.to).as_array(), isMet)) &&
         (!change.touches(taintsOf) ||
          eks::covers(kube::itemsAt(claim, "/spec/taints"), taintsOf(change.to))) &&
         aws::changeOfMap(change, labelsOf, labels).empty();
}

/// Whether the nodes that were deleted before have been made up for. If the new settings launch
/// nothing, the rest then stay.
Result<bool> hasRecovered(const eks::ClusterConnection& connection,
                          const sdk::SpecChange<eks::ObjectSpec>& change,
                          const std::vector<Json>& claims) {
  const auto isStarting = [&](const Json& claim) {
    return fits(claim, change) && !kube::isTrue(kube::conditionsOf(claim), "Ready");
  };
  if (std::ranges::any_of(claims, isStarting)) return false;
  // The placeholder learns of new taints only after the pool.
  if (change.touches(taintsOf)) return true;
  const auto name = kube::metadataOf(change.to.object).name;
  const auto placeholder = BIVY_TRY(connection.find(kDeployments, {eks::kSystemNamespace, name}));
  return std::ssize(claims) >= countAt(placeholder.value_or(Json()), "/spec/replicas");
}

Result<> refuseIfKept(aws::Session& session, const Json& claim) {
  const auto id = aws::nameInArn(kube::textAt(claim, "/status/providerID"));
  if (id.empty()) return {};
  for (const auto& instance : BIVY_TRY(aws::describeInstances(session, "instance-id", id))) {
    if (aws::staysByTag(instance)) {
      return refuse(ErrorClass::Conflict, "the node {} has the tag {}; take that off to let it go",
                    id, aws::kKeepTag);
    }
    BIVY_TRY(aws::spareKeptDisks(session, instance));
  }
  return {};
}

Result<std::set<std::string>> busyNodes(const eks::ClusterConnection& connection) {
  std::set<std::string> names;
  BIVY_TRY(
      connection.client.forEach(kube::kPods, {.fields = kUnfinishedPods}, [&](const Json& pod) {
        if (isWorkload(kube::metadataOf(pod))) names.insert(kube::textAt(pod, "/spec/nodeName"));
      }));
  return names;
}

}  // namespace

Result<std::optional<UpdateStep>> replaceOutdatedNodes(
    aws::Session& session, const eks::ClusterConnection& connection,
    const sdk::SpecChange<eks::ObjectSpec>& change, const std::vector<Json>& claims) {
  auto outdated = claims;
  std::erase_if(outdated, [&](const Json& claim) { return fits(claim, change); });
  if (outdated.empty()) return std::nullopt;
  if (std::ranges::none_of(outdated, isGoing) &&
      BIVY_TRY(hasRecovered(connection, change, claims))) {
    BIVY_TRY(refuseIfKept(session, outdated.front()));
    BIVY_TRY(eks::deleteObject(connection, kNodeClaims, outdated.front()));
  }
  return sdk::updating(fmt::format("{} of its nodes are still to be replaced", outdated.size()));
}

Result<std::optional<UpdateStep>> removeSpareNodes(aws::Session& session,
                                                   const eks::ClusterConnection& connection,
                                                   const Json& placeholder,
                                                   const std::vector<Json>& claims) {
  const int wanted = countAt(placeholder, "/spec/replicas");
  if (countAt(placeholder, "/status/observedGeneration") <
          countAt(placeholder, "/metadata/generation") ||
      countAt(placeholder, "/status/replicas") > wanted) {
    return sdk::updating("its surplus pods are still there");
  }
  const auto busy = BIVY_TRY(busyNodes(connection));
  auto idle = claims;
  // A claim that has no node yet may be for a pod that is waiting.
  std::erase_if(idle, [&](const Json& claim) {
    const auto node = kube::textAt(claim, "/status/nodeName");
    return node.empty() || busy.contains(node);
  });
  const auto staying = std::ranges::count_if(claims, std::not_fn(isGoing));
  const auto spare = std::ranges::find_if_not(idle, isGoing);
  if (spare != idle.end() && staying > wanted) {
    BIVY_TRY(refuseIfKept(session, *spare));
    BIVY_TRY(eks::deleteObject(connection, kNodeClaims, *spare));
  } else if (std::ranges::none_of(idle, isGoing)) {
    return std::nullopt;
  }
  return sdk::updating("its spare nodes are being removed");
}

bool isWorkload(const kube::Metadata& pod) {
  return !pod.deletionTimestamp && std::ranges::none_of(pod.ownerReferences, [](const auto& owner) {
    return owner.kind == "DaemonSet" || owner.kind == "Node";
  });
}

}  // namespace bivy::karpenter
