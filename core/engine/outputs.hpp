#pragma once

#include "core/host/provider.hpp"
#include "core/model/journal.hpp"
#include "core/model/record.hpp"

#include <string>
#include <vector>

namespace bivy {

/// Returns the environment variables of a resource's outputs: one for each output, and one for each
/// single value inside a list or a mapping.
StringMap outputVariables(const std::string& resource, const JsonObject& outputs);

/// Returns the names of the outputs that the provider's schema, or their part, says are secret.
std::vector<std::string> secretOutputsOf(const Status& status, const Journal& journal,
                                         const Provider& provider);

/// Keeps the secret outputs out of the logs from now on.
void keepOutputsSecret(const Status& status);

}  // namespace bivy
