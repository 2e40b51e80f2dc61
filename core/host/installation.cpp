#include "core/host/installation.hpp"

#include <ranges>

namespace bivy {

namespace fs = std::filesystem;

std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? fallback : value;
}

fs::path ownExecutable() { return fs::read_symlink("/proc/self/exe"); }

std::vector<fs::path> pluginPath(const std::vector<std::string>& first) {
  std::vector<fs::path> directories(first.begin(), first.end());
  const auto path = variable("BIVY_PLUGIN_PATH");
  for (const auto entry : std::views::split(path, ':')) {
    if (!entry.empty()) directories.emplace_back(entry.begin(), entry.end());
  }
  directories.push_back(ownExecutable().parent_path().parent_path() / "lib/bivy/plugins");
  return directories;
}

std::string commandPath(const fs::path& programs) {
  return variable("PATH", "/usr/bin:/bin") + ':' + programs.string();
}

}  // namespace bivy
