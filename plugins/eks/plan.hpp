#pragma once

#include "plugins/aws/session.hpp"
#include "plugins/eks/config.hpp"

namespace bivy::eks {

/// The parts that a config comes to. With a session it picks zones by EC2's offerings, and refuses
/// what AWS would. With none it asks AWS nothing, and so takes a cluster that `ifNotExists` has not
/// found before to be missing.
Result<Plan> makePlan(const Config& written, const PlanRequest& request,
                      aws::Session* session = nullptr);

/// Whether the quotas have room for a cluster with the default network and one default node group.
std::vector<CheckResult> quotaFindings(aws::Session& session);

}  // namespace bivy::eks
