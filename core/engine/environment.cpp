#include "core/engine/environment.hpp"

#include "core/model/text.hpp"

#include <unistd.h>

#include <cstring>
#include <set>

namespace bivy {
namespace {

std::string kubeconfigPath(const std::string& directory, const std::string& uid) {
  return fmt::format("{}/{}.kubeconfig", directory, uid);
}

}  // namespace

Result<> writePrivately(const std::string& path, std::string_view text) {
  std::string draft = path + ".XXXXXX";
  const int descriptor = ::mkstemp(draft.data());
  const bool written = descriptor >= 0 &&
                       ::write(descriptor, text.data(), text.size()) == std::ssize(text) &&
                       ::rename(draft.c_str(), path.c_str()) == 0;
  const int error = errno;
  if (descriptor >= 0) ::close(descriptor);
  if (written) return {};
  ::unlink(draft.c_str());
  return refuse(ErrorClass::Fatal, "cannot write {}: {}", path, std::strerror(error));
}

Result<> CommandEnvironment::add(const Record& record) {
  variables_["BIVY_NAMESPACE"] = record.namespaceName();
  for (const auto& [name, value] : record.status.outputs) {
    const auto text = plainText(value);
    variables_[variableName(record.name(), name)] = text;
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
}

}  // namespace bivy
