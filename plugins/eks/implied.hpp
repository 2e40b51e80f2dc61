#pragma once

#include "plugins/aws/session.hpp"
#include "plugins/eks/config.hpp"

namespace bivy::eks {

/// Returns the config with all that its fields imply written out: the preset's values, what
/// Windows, IPv6 and Auto Mode need, and the types that selectors match. With no session a new
/// selector gets a stand-in.
Result<Config> withImplied(Config config, const PlanRequest& request, aws::Session* session);

}  // namespace bivy::eks
