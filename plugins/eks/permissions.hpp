#pragma once

#include "plugins/aws/session.hpp"

namespace bivy::eks {

/// Tries the reads of clusters, their members and their log groups that a destroy or sweep makes.
std::vector<CheckResult> checkReads(aws::Session& session);

}  // namespace bivy::eks
