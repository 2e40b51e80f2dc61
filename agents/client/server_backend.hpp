#pragma once

#include "agents/cli/app.hpp"

namespace bivy::client {

/// Returns the backend that has a bivyd do the work. Throws a Refusal.
std::unique_ptr<cli::Backend> makeServerBackend(cli::App& app);

}  // namespace bivy::client
