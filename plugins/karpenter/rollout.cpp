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
  const auto count = [&](const char* pointer) {
    return fromJson<int>(kube::valueAt(placeholder.value_or(Json()), pointer)).value_or(0);
  };
  return std::ssize(claims) >= count("/spec/replicas");
}

Result<> refuseIfKept(aws::Session& session, const Json& claim) {
  const auto id = aws::nameInArn(kube::textAt(claim, "/status/providerID"));
  if (id.empty()) return {};
  for (const auto& instance : BIVY_TRY(aws::describeInstances(session, "instance-id", id))) {
    if (aws::staysByTag(instance)) {
      return refuse(ErrorClass::Conflict, "the node {} has the tag {}; take that off to replace it",
                    id, aws::kKeepTag);
    }
    BIVY_TRY(aws::spareKeptDisks(session, instance));
  }
  return {};
}

}  // namespace

Result<std::optional<UpdateStep>> replaceOutdatedNodes(
    aws::Session& session, const eks::ClusterConnection& connection,
    const sdk::SpecChange<eks::ObjectSpec>& change, const std::vector<Json>& claims) {
  auto outdated = claims;
  std::erase_if(outdated, [&](const Json& claim) { return fits(claim, change); });
  if (outdated.empty()) return std::nullopt;
  const auto isGoing = [](const Json& claim) {
    return kube::metadataOf(claim).deletionTimestamp.has_value();
  };
  if (std::ranges::none_of(outdated, isGoing) &&
      BIVY_TRY(hasRecovered(connection, change, claims))) {
    BIVY_TRY(refuseIfKept(session, outdated.front()));
    BIVY_TRY(eks::deleteObject(connection, kNodeClaims, outdated.front()));
  }
  return sdk::updating(fmt::format("{} of its nodes are still to be replaced", outdated.size()));
}

}  // namespace bivy::karpenter
