#pragma once

#include "agents/cli/app.hpp"

#include <bivy/file.hpp>

#include <string>

namespace bivy::cli {

/// Starts a detached `bivy guard`, and returns a pipe to it. The guardian destroys the namespace
/// once every process has closed that pipe, which SIGKILL cannot hide. Throws a Refusal.
Fd startGuardian(App& app, const std::string& namespaceName);

/// Has the guardian exit, and destroy nothing.
void dismissGuardian(const Fd& pipe);

}  // namespace bivy::cli
