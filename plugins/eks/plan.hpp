#pragma once

#include "plugins/aws/session.hpp"
#include "plugins/eks/config.hpp"

namespace bivy::eks {

/// The parts that a config comes to. With no session it asks AWS nothing, and so takes a cluster
/// that `ifNotExists` has not found before to be missing.
Result<Plan> makePlan(const Config& config, const PlanRequest& request,
                      aws::Session* session = nullptr);

}  // namespace bivy::eks
