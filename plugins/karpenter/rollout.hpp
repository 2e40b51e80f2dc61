#pragma once

#include "plugins/karpenter/kinds.hpp"

namespace bivy::karpenter {

/// Deletes the claims that do not fit the updated pool, each once the one before has been replaced,
/// and Karpenter drains their nodes. It would not replace them by itself, as its budget is zero
/// without consolidation. Returns nothing once all of `claims` fit.
Result<std::optional<UpdateStep>> replaceOutdatedNodes(
    aws::Session& session, const eks::ClusterConnection& connection,
    const sdk::SpecChange<eks::ObjectSpec>& change, const std::vector<Json>& claims);

}  // namespace bivy::karpenter
