#pragma once

#include "agents/client/settings.hpp"

namespace bivy::client {

/// Makes each kubeconfig among the outputs that calls `bivy token` call it with `flags`, so that
/// the server signs the token.
void addTokenFlags(JsonObject& outputs, const Words& flags);

}  // namespace bivy::client
