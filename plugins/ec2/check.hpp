#pragma once

#include "plugins/ec2/config.hpp"

namespace bivy::ec2 {

/// Refuses a plan whose launches EC2 is certain to refuse, and adds warnings to any other. It only
/// reads.
Result<Plan> checkInCloud(const aws::Session& session, const Config& config,
                          const PlanRequest& request, Plan plan);

}  // namespace bivy::ec2
