#pragma once

// Where a running program finds the rest of bivy.

#include <filesystem>
#include <string>
#include <vector>

namespace bivy {

std::filesystem::path ownExecutable();

/// `first`, then those of `BIVY_PLUGIN_PATH`, then the one that came with this program.
std::vector<std::filesystem::path> pluginPath(const std::vector<std::string>& first);

/// `PATH` for a hook or a test. A kubeconfig calls `bivy token`, which must work even if this
/// program was started by its path.
std::string commandPath();

}  // namespace bivy
