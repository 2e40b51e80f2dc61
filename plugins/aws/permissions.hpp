#pragma once

// For `bivy doctor`: tries the reads that a destroy makes only once something exists.

#include "plugins/aws/session.hpp"

namespace bivy::aws {

/// Nothing has this name, so a read of it that is allowed answers "not found".
inline constexpr const char* kUnusedName = "bivy-doctor";

/// One result for all of `outcomes` if none is a failure, and else one for each failure.
std::vector<CheckResult> judgeReads(const std::string& service,
                                    const std::vector<Result<>>& outcomes);

/// The reads of roles and instance profiles.
std::vector<CheckResult> checkIamReads(Session& session);

}  // namespace bivy::aws
