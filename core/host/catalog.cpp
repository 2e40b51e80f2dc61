#include "core/host/catalog.hpp"

#include "core/host/plugin.hpp"
#include "core/model/text.hpp"

namespace bivy {

std::map<std::string, std::filesystem::path> Catalog::files() const {
  std::map<std::string, std::filesystem::path> files;
  for (const auto& directory : directories_) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(directory, unreadable)) {
      if (entry.path().extension() == ".so") files.emplace(entry.path().stem(), entry.path());
    }
  }
  return files;
}

Result<Provider*> Catalog::find(const std::string& name) {
  auto entry = loaded_.find(name);
  if (entry == loaded_.end()) entry = loaded_.emplace(name, load(name)).first;
  if (!entry->second) return Failure(entry->second.error());
  return entry->second->get();
}

Result<std::unique_ptr<Provider>> Catalog::load(const std::string& name) const {
  const auto known = files();
  const auto file = known.find(name);
  if (file == known.end()) {
    const auto hint = didYouMean(name, keysOf(known));
    return refuse(ErrorClass::Invalid,
                  "no plugin for the provider \"{0}\": {0}.so is not in {1}{2}", name,
                  join({directories_.begin(), directories_.end()}, " or "),
                  hint.empty() ? "; add its directory with --plugin-dir" : hint);
  }
  auto plugin = loadPlugin(file->second, http_, clock_);
  if (plugin && (*plugin)->description().name == name) return plugin;
  return refuse(ErrorClass::Invalid, "cannot use the plugin {}: {}", file->second.string(),
                plugin ? fmt::format("it calls itself \"{0}\", so its file must be {0}.so",
                                     (*plugin)->description().name)
                       : plugin.error().text());
}

}  // namespace bivy
