#include "agents/cli/kubeconfig_file.hpp"

#include "core/engine/environment.hpp"

#include <bivy/yaml.hpp>
#include <bivy/yaml_writer.hpp>

#include <boost/algorithm/string.hpp>

#include <fcntl.h>
#include <sys/file.h>

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array kLists{"clusters", "contexts", "users"};
constexpr std::array kBooleans{"/cluster/insecure-skip-tls-verify", "/cluster/disable-compression",
                               "/user/exec/provideClusterInfo"};

JsonObject asKubeconfig(Json root, const std::string& source) {
  if (root.is_null()) return {{"apiVersion", "v1"}, {"kind", "Config"}};
  const auto kind = textAt(root, "/kind");
  const auto isList = [&](const char* key) {
    const auto& list = valueAt(root, std::string("/") + key);
    return list.is_null() || list.is_array();
  };
  if (!root.is_object() || (!kind.empty() && kind != "Config") ||
      !std::ranges::all_of(kLists, isList)) {
    throw refusal("{} is not a kubeconfig, so nothing was written", source);
  }
  return std::move(root.get_object());
}

/// kubectl reads `yes` as a boolean, and would refuse it in the quotes that it would get here.
void restoreBooleans(Json& entry) {
  for (const char* pointer : kBooleans) {
    boost::json::error_code missing;
    auto* value = entry.find_pointer(pointer, missing);
    if (const auto flag = value != nullptr ? asFlag(plainText(*value)) : std::nullopt)
      *value = *flag;
  }
}

}  // namespace

std::string kubeconfigText(App& app, Record record) {
  if (contains(record.status.secretOutputs, kKubeconfigOutput)) {
    record = app.backend().withSecrets(std::move(record));
  }
  auto text = textAt(record.status.outputs, std::string("/") + kKubeconfigOutput);
  if (!text.empty()) return text;
  throw refusal("\"{}\" has no kubeconfig{}", record.name(),
                record.phase() == Phase::Ready ? "" : "; it is " + enumName(record.phase()));
}

JsonObject kubeconfigOf(App& app, const Record& record) {
  const auto source = fmt::format("the output {} of \"{}\"", kKubeconfigOutput, record.name());
  const auto documents = readYaml(source, kubeconfigText(app, record));
  return asKubeconfig(documents && documents->size() == 1 ? documents->front().root : Json(false),
                      source);
}

std::vector<fs::path> kubectlFiles() {
  std::vector<std::string> listed;
  boost::split(listed, variable("KUBECONFIG"), boost::is_any_of(":"));
  std::erase(listed, "");
  if (listed.empty() && !variable("HOME").empty())
    listed.push_back(variable("HOME") + "/.kube/config");
  return {listed.begin(), listed.end()};
}

fs::path fileToMerge(const std::string& given) {
  const auto files = given.empty() ? kubectlFiles() : std::vector<fs::path>{given};
  if (files.empty()) throw refusal("HOME is not set; name the kubeconfig file");
  const auto existing =
      std::ranges::find_if(files, [](const fs::path& each) { return fs::exists(each); });
  return fs::weakly_canonical(fs::absolute(existing == files.end() ? files.front() : *existing));
}

void mergeKubeconfig(JsonObject& config, JsonObject added) {
  for (const char* key : kLists) {
    auto& entries = config[key].is_array() ? config[key].get_array() : config[key].emplace_array();
    for (const auto& entry : added[key].is_array() ? added[key].get_array() : JsonArray()) {
      const auto same = std::ranges::find(entries, textAt(entry, "/name"),
                                          [](const Json& each) { return textAt(each, "/name"); });
      (same == entries.end() ? entries.emplace_back(nullptr) : *same) = entry;
    }
  }
  if (added["current-context"].is_string()) config["current-context"] = added["current-context"];
}

void editKubeconfig(const fs::path& file, const std::function<void(JsonObject&)>& edit) {
  fs::create_directories(file.parent_path());
  // The file is replaced, so edits that run at once take turns at its folder.
  const Fd folder(::open(file.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  ::flock(folder.get(), LOCK_EX);
  auto config = asKubeconfig(fs::exists(file) ? orRefuse(readLoginFile(file)).root : Json(), file);
  edit(config);
  for (const char* key : kLists) {
    if (config[key].is_array()) std::ranges::for_each(config[key].get_array(), restoreBooleans);
  }
  orRefuse(writePrivately(file, writeYaml(JsonArray(1, config))));
}

}  // namespace bivy::cli
