#pragma once

// Calls about a log group of CloudWatch, whoever made it.

#include "plugins/aws/session.hpp"

namespace bivy::eks {

std::string logGroupArn(const aws::Session& session, const std::string& name);

/// Returns the log group's tags, or nothing if the group is gone.
Result<std::optional<aws::Tags>> logGroupTags(aws::Session& session, const std::string& name);

}  // namespace bivy::eks
