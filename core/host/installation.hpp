#pragma once

// Where a running program finds the rest of bivy.

#include <filesystem>
#include <string>
#include <vector>

namespace bivy {

/// Returns an environment variable, or `fallback` if it is unset or empty.
std::string variable(const char* name, const char* fallback = "");

std::filesystem::path ownExecutable();

/// Returns the plugin directories: `first`, those of `BIVY_PLUGIN_PATH`, and this program's own.
std::vector<std::filesystem::path> pluginPath(const std::vector<std::string>& first);

/// Returns the `PATH` for a hook or a test. It includes the directory of `bivy`, because a
/// kubeconfig calls `bivy token`.
std::string commandPath(const std::filesystem::path& programs = ownExecutable().parent_path());

}  // namespace bivy
