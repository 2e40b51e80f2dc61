#include "core/engine/environment.hpp"

#include "core/engine/outputs.hpp"
#include "core/model/text.hpp"

#include <unistd.h>

#include <filesystem>
#include <set>

namespace bivy {
namespace {

/// Linux starts no program that has a longer variable, counted with its `=` and its end.
constexpr std::size_t kLongestVariable = (128 << 10) - 1;

std::string kubeconfigPath(const std::string& directory, const std::string& uid) {
  return fmt::format("{}/{}.kubeconfig", directory, uid);
}

}  // namespace

std::string artifactsFolder(const std::string& directory, const std::string& name) {
  return fmt::format("{}/{}.artifacts", directory, name);
}

Result<> makeArtifactsFolder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) return {};
  return refuse(ErrorClass::Fatal, "cannot make {} for artifacts: {}", folder, error.message());
}

Result<> CommandEnvironment::add(const Record& record) {
  variables_["BIVY_NAMESPACE"] = record.namespaceName();
  // What a program prints may be quoted in an event.
  keepOutputsSecret(record.status);
  for (auto& [name, text] : outputVariables(record.name(), record.status.outputs)) {
    if (name.size() + text.size() < kLongestVariable) variables_[name] = std::move(text);
  }
  for (const auto& [name, value] : record.status.outputs) {
    const auto text = plainText(value);
    if (name != kKubeconfigOutput || text.empty()) continue;
    const auto path = kubeconfigPath(directory_, record.uid);
    if (!contains(kubeconfigs_, path)) kubeconfigs_.push_back(path);
    BIVY_TRY(writePrivately(path, text));
    variables_["KUBECONFIG"] = join(kubeconfigs_, ":");
  }
  return {};
}

Result<> CommandEnvironment::addWithDependencies(const Record& record, const FindLive& findLive) {
  std::vector<Record> queue{record};
  std::set<std::string> seen;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const auto current = std::move(queue[next]);
    BIVY_TRY(add(current));
    for (const auto& name : current.spec().dependsOn) {
      if (!seen.insert(name).second) continue;
      if (auto dependency = findLive(name)) {
        queue.push_back(std::move(*dependency));
      }
    }
  }
  return {};
}

void CommandEnvironment::removeFiles(const std::string& directory, const std::string& uid) {
  ::unlink(kubeconfigPath(directory, uid).c_str());
  ::rmdir(artifactsFolder(directory, uid).c_str());
}

}  // namespace bivy
