#include "plugins/karpenter/rollout.hpp"

#include "plugins/aws/compute.hpp"

namespace bivy::karpenter {
namespace {

StringMap labelsOf(const eks::ObjectSpec& pool) {
  return fromJson<StringMap>(kube::valueAt(pool.object, "/spec/template/metadata/labels"))
      .value_or(StringMap{});
}

bool fits(const Json& claim, const sdk::SpecChange<eks::ObjectSpec>& change) {
  const Json pool = change.to.object;
  const auto labels = kube::metadataOf(claim).labels;
  // A claim gets the labels of its type and capacity when it is launched.
  const auto isMet = [&](const Json& requirement) {
    const auto label = labels.find(kube::textAt(requirement, "/key"));
    return label == labels.end() ||
           std::ranges::count(kube::itemsAt(requirement, "/values"), Json(label->second)) > 0;
  };
  return std::ranges::all_of(kube::itemsAt(pool, "/spec/template/spec/requirements"), isMet) &&
         kube::itemsAt(claim, "/spec/taints") ==
             kube::itemsAt(pool, "/spec/template/spec/taints") &&
         aws::changeOfMap(change, labelsOf, labels).empty();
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
  if (std::ranges::none_of(outdated, isGoing)) {
    BIVY_TRY(refuseIfKept(session, outdated.front()));
    BIVY_TRY(eks::deleteObject(connection, kNodeClaims, outdated.front()));
  }
  return sdk::updating(fmt::format("{} of its nodes are still to be replaced", outdated.size()));
}

}  // namespace bivy::karpenter
