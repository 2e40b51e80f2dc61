#include "plugins/terraform/review/configuration.hpp"

#include "plugins/terraform/review/object.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace bivy::terraform {
namespace {

bool isModuleFile(std::string_view path) {
  if (path.ends_with(".json")) path.remove_suffix(5);
  return path.ends_with(".tf") || path.ends_with(".tofu");
}

const JsonObject& membersAt(const Json& json, std::string_view path) {
  static const JsonObject kNone;
  const auto found = valuesAt(json, path);
  return found.empty() || !found[0]->is_object() ? kNone : found[0]->get_object();
}

/// Returns the same names for a module of the plan as `Folder::declared` has for a folder.
std::set<std::string> declaredBy(const Json& module) {
  std::set<std::string> names;
  for (const auto* resource : valuesAt(module, "resources")) {
    if (textAt(*resource, "mode") != "managed") continue;
    names.insert(
        fmt::format("resource.{}.{}", textAt(*resource, "type"), textAt(*resource, "name")));
  }
  for (const auto& [type, member] :
       StringMap{{"module", "module_calls"}, {"variable", "variables"}, {"output", "outputs"}}) {
    for (const auto& entry : membersAt(module, member)) {
      names.insert(type + '.' + std::string(entry.key()));
    }
  }
  return names;
}

}  // namespace

std::vector<const hcl::Block*> Module::find(std::string_view type,
                                            const std::vector<std::string>& labels) const {
  std::vector<const hcl::Block*> found;
  std::ranges::copy_if(blocks, std::back_inserter(found), [&](const hcl::Block* block) {
    return block->type == type && block->labels == labels;
  });
  return found;
}

Result<> Configuration::read(const Json& plan, const StringMap& sources) {
  for (const auto& [path, text] : sources) {
    if (!isModuleFile(path)) continue;
    // A file that no module uses may be broken, as a template or a test's fixture is.
    auto file = hcl::parse(path, text);
    if (!file) {
      unreadable_.push_back(fmt::format("{}: {}", path, file.error().message));
      continue;
    }
    auto& folder = folders_[path.substr(0, path.rfind('/') + 1)];
    for (const auto& block : folder.files.emplace_back(*std::move(file)).blocks) {
      const auto& type = block.type;
      if (type == "resource" || type == "module" || type == "variable" || type == "output") {
        folder.declared.insert(fmt::format("{}.{}", type, fmt::join(block.labels, ".")));
      }
    }
  }
  variables_ = membersAt(plan, "variables");
  const auto root = valuesAt(plan, "configuration.root_module");
  return addModule(root.empty() ? Json() : *root[0], {});
}

Result<> Configuration::addModule(const Json& described, Module module) {
  // A plan does not say where a module's files are, so its folder is known by what it declares.
  // If several fit, all count. A folder declares more if the program ignores some of its files.
  const auto declared = declaredBy(described);
  bool found = declared.empty();
  for (const bool exactly : {true, false}) {
    for (const auto& [path, folder] : folders_) {
      if (exactly ? folder.declared != declared
                  : !std::ranges::includes(folder.declared, declared)) {
        continue;
      }
      found = true;
      for (const auto& file : folder.files) {
        for (const auto& block : file.blocks) module.blocks.push_back(&block);
      }
    }
    if (found) break;
  }
  if (!found) {
    return refuse(
        ErrorClass::Invalid, "bivy could not read the files of {}{}{}",
        module.prefix.empty() ? "the module" : module.prefix.substr(0, module.prefix.size() - 1),
        unreadable_.empty() ? "" : "; ", fmt::join(unreadable_, "; "));
  }

  const auto& added = modules_[module.prefix] = module;
  for (const auto* resource : valuesAt(described, "resources")) {
    resources_[added.prefix + textAt(*resource, "address")] = {
        &added, textAt(*resource, "type"), textAt(*resource, "name"),
        textAt(*resource, "provider_config_key")};
  }
  for (const auto& [key, call] : membersAt(described, "module_calls")) {
    const std::string name(key);
    for (const auto* child : valuesAt(call, "module")) {
      BIVY_TRY(addModule(*child, {fmt::format("{}module.{}.", added.prefix, name), name, &added}));
    }
  }
  return {};
}

Declaration Configuration::declarationOf(const std::string& resource) const {
  const auto found = resources_.find(resource);
  if (found == resources_.end()) return {&modules_.at(""), {}, resource};
  const auto& [module, type, name, providerKey] = found->second;
  return {module, module->find("resource", {type, name}), resource};
}

Declaration Configuration::providerOf(const std::string& resource) const {
  // A key is such as `aws`, `aws.east` or `module.network:aws.east`.
  const auto found = resources_.find(resource);
  const auto key = found == resources_.end() ? "" : found->second.providerKey;
  const auto colon = key.rfind(':');
  const auto module = modules_.find(colon == std::string::npos ? "" : key.substr(0, colon) + '.');
  Declaration provider{
      module == modules_.end() ? &modules_.at("") : &module->second, {}, "provider " + key};
  const auto names = split(std::string_view(key).substr(colon + 1), '.');
  if (names.empty()) return provider;
  for (const auto* block : provider.module->find("provider", {std::string(names[0])})) {
    const auto* alias = block->argument("alias");
    const auto own = alias == nullptr || alias->empty() ? "" : alias->front().text;
    if (own == (names.size() > 1 ? names[1] : "")) provider.blocks.push_back(block);
  }
  return provider;
}

}  // namespace bivy::terraform
