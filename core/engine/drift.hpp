#pragma once

#include "core/engine/services.hpp"

#include <map>
#include <string>

namespace bivy {

/// What the cloud says now about each part that may exist, by key. It changes nothing and needs no
/// lease. If any part cannot be read, that is the error.
Result<std::map<std::string, Observation>> observeParts(const Services& services,
                                                        const Record& record);

}  // namespace bivy
