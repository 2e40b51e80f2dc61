#pragma once

#include "plugins/karpenter/kinds.hpp"

namespace bivy::karpenter {

inline constexpr const char* kUnfinishedPods = "status.phase!=Succeeded,status.phase!=Failed";

/// Deletes the claims that do not fit the updated pool, each once the one before has been replaced,
/// and Karpenter drains their nodes. It would not replace them by itself, as its budget is zero
/// without consolidation. Returns nothing once all of `claims` fit.
Result<std::optional<UpdateStep>> replaceOutdatedNodes(
    aws::Session& session, const eks::ClusterConnection& connection,
    const sdk::SpecChange<eks::ObjectSpec>& change, const std::vector<Json>& claims);

/// After `placeholder` has been scaled down, deletes the surplus claims whose nodes run no
/// workload, which Karpenter would keep without consolidation. Returns nothing once those have
/// gone.
Result<std::optional<UpdateStep>> removeSpareNodes(aws::Session& session,
                                                   const eks::ClusterConnection& connection,
                                                   const Json& placeholder,
                                                   const std::vector<Json>& claims);

/// Whether the pod would have to move if its node went, as a DaemonSet's or a static one need not.
bool isWorkload(const kube::Metadata& pod);

}  // namespace bivy::karpenter
