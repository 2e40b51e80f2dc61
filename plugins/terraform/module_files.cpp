#include "plugins/terraform/module_files.hpp"

#include <bivy/encoding.hpp>
#include <bivy/file.hpp>

#include <algorithm>
#include <array>
#include <regex>
#include <set>

namespace bivy::terraform {
namespace {

namespace fs = std::filesystem;

/// The files beside the code go into the record, which in Kubernetes has room for 1 MiB in all.
constexpr std::uintmax_t kMostExtraBytes = 256 << 10;
constexpr int kDeepestExtra = 2;
constexpr std::uintmax_t kMostCopiedBytes = 64 << 20;
constexpr std::uintmax_t kBlockBytes = 4096;

bool isCode(const std::string& name) {
  constexpr std::array kEndings{".tf",        ".tf.json", ".tofu",
                                ".tofu.json", ".tfvars",  ".tfvars.json"};
  return !name.starts_with('.') &&
         std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

/// The module's own state and providers belong to whoever runs it by hand.
bool isOfAnotherRun(const std::string& name) {
  return name == ".terraform" || name.starts_with("terraform.tfstate") ||
         name == ".terraform.tfstate.lock.info";
}

std::vector<fs::directory_entry> entriesOf(const fs::path& folder) {
  std::error_code unreadable;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, unreadable), {});
  std::sort(entries.begin(), entries.end());
  return entries;
}

/// A match in a comment only adds a folder that is not needed.
std::vector<std::string> localSourcesIn(const std::string& code) {
  static const std::regex kSource(R"re(source"?\s{0,99}[=:]\s{0,99}"(\.\.?/[^"\n]{0,999})")re");
  std::vector<std::string> sources;
  for (std::sregex_iterator match(code.begin(), code.end(), kSource), end; match != end; ++match) {
    sources.push_back((*match)[1]);
  }
  return sources;
}

/// Adds the text files under `folder / path` whose names occur in `code`, as a template's does.
void addNamedFiles(StringMap& files, const fs::path& folder, const fs::path& path, int depth,
                   const std::string& code, std::uintmax_t& room) {
  for (const auto& entry : entriesOf(folder / path)) {
    const auto name = entry.path().filename().string();
    const auto key = (path / name).lexically_normal().string();
    std::error_code unreadable;
    if (name.starts_with('.') || files.contains(key) || isOfAnotherRun(name)) continue;
    if (entry.is_directory(unreadable) && depth < kDeepestExtra) {
      addNamedFiles(files, folder, key, depth + 1, code, room);
    }
    if (!entry.is_regular_file(unreadable) || entry.file_size(unreadable) > room) continue;
    if (code.find(name) == std::string::npos) continue;
    const auto text = readFile(entry.path());
    if (!text || text->size() > room || text->find('\0') != std::string::npos) continue;
    room -= text->size();
    files[key] = *text;
  }
}

Failure cannotMake(const fs::path& path, const std::error_code& error) {
  return refuse(ErrorClass::Fatal, "cannot make {}: {}", path.string(), error.message());
}

Result<> makeFolder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return error ? Result<>(cannotMake(path, error)) : Result<>();
}

/// A module may write into its folder, as `archive_file` does, and the members of a pool share
/// that.
Result<> copyTree(const fs::path& from, const fs::path& to, std::uintmax_t& room) {
  BIVY_TRY(makeFolder(to));
  std::vector<fs::path> folders;
  for (const auto& entry : entriesOf(from)) {
    const auto name = entry.path().filename().string();
    if (isOfAnotherRun(name)) continue;
    std::error_code error;
    const auto type = entry.symlink_status(error).type();
    const auto size = kBlockBytes + (type == fs::file_type::regular ? entry.file_size(error) : 0);
    const bool fits = size <= room;
    if (fits) room -= size;
    if (fits && type == fs::file_type::directory && !name.starts_with('.')) {
      folders.emplace_back(name);
    } else if (!fits || type != fs::file_type::regular ||
               !fs::copy_file(entry.path(), to / name, error)) {
      fs::create_symlink(entry.path(), to / name, error);
    }
    if (error) return cannotMake(to / name, error);
  }
  for (const auto& name : folders) {
    // The workspace may lie inside the module, with the state directory.
    if (!to.string().starts_with((from / name).string() + '/')) {
      BIVY_TRY(copyTree(from / name, to / name, room));
    }
  }
  return {};
}

Result<> linkEntries(const fs::path& from, const fs::path& to) {
  for (const auto& entry : entriesOf(from)) {
    const auto link = to / entry.path().filename();
    std::error_code error;
    if (!fs::exists(link)) fs::create_symlink(entry.path(), link, error);
    if (error) return cannotMake(link, error);
  }
  return {};
}

/// Returns the paths of the module and of its local child modules, from `folder`.
Result<std::vector<fs::path>> localModulesOf(const fs::path& folder) {
  std::vector<fs::path> modules;
  std::vector<fs::path> paths{"."};
  std::set<fs::path> seen;
  for (std::size_t next = 0; next < paths.size(); ++next) {
    const auto path = paths[next];
    std::error_code missing;
    if (!seen.insert(fs::canonical(folder / path, missing)).second || missing) continue;
    modules.push_back(path);
    for (const auto& file : BIVY_TRY(readCode(folder / path))) {
      for (const auto& source : localSourcesIn(file.second)) paths.push_back(path / source);
    }
  }
  return modules;
}

/// Puts a copy in place of the link that leads from `root` to a child module, and a folder of links
/// in place of each link on the way. The user's own links stay, as they change what `..` means.
Result<> copyChild(fs::path from, fs::path to, const fs::path& child, std::uintmax_t& room) {
  const auto path = (child / "").lexically_normal().parent_path();
  std::error_code error;
  const auto target = fs::canonical(from / child, error);
  if (error || !fs::is_directory(target, error) ||
      target / "" != (from / path / "").lexically_normal() ||
      std::count(path.begin(), path.end(), "..") > kParents) {
    return {};
  }
  for (const auto& step : path) {
    from = step == ".." ? from.parent_path() : from / step;
    to = step == ".." ? to.parent_path() : to / step;
    if (!fs::is_symlink(to, error)) continue;
    if (!fs::remove(to, error)) return cannotMake(to, error);
    BIVY_TRY(makeFolder(to));
    BIVY_TRY(from == target ? copyTree(from, to, room) : linkEntries(from, to));
  }
  return {};
}

}  // namespace

std::optional<fs::path> folderOf(const std::string& module, const std::string& directory) {
  const auto path = fs::absolute(fs::path(directory) / module).lexically_normal();
  std::error_code unreadable;
  const bool isPath = module.starts_with('.') || module.starts_with('/') ||
                      module.find_first_of("/:") == std::string::npos;
  return isPath || fs::is_directory(path, unreadable) ? std::optional(path) : std::nullopt;
}

Result<StringMap> readCode(const fs::path& folder) {
  StringMap code;
  for (const auto& entry : entriesOf(folder)) {
    const auto name = entry.path().filename().string();
    std::error_code unreadable;
    if (isCode(name) && !entry.is_directory(unreadable))
      code[name] = BIVY_TRY(readFile(entry.path()));
  }
  return code;
}

Result<ModuleFiles> readModule(const fs::path& folder) {
  if (std::error_code unreadable; !fs::is_directory(folder, unreadable)) {
    return invalidField("module", fmt::format("there is no folder {}; a relative path starts from "
                                              "the manifest's folder",
                                              folder.string()));
  }
  ModuleFiles module;
  const auto paths = BIVY_TRY(localModulesOf(folder));
  std::string allCode;
  for (const auto& path : paths) {
    for (auto& [name, text] : BIVY_TRY(readCode(folder / path))) {
      allCode += text;
      module.files[(path / name).lexically_normal()] = std::move(text);
    }
  }
  if (module.files.empty()) {
    return invalidField("module", fmt::format("{} has no .tf file", folder.string()));
  }
  module.digest = sha256Hex(serialize(toJson(module.files)));

  auto room = kMostExtraBytes;
  for (const auto& path : paths) addNamedFiles(module.files, folder, path, 0, allCode, room);
  return module;
}

Result<> copyModule(const fs::path& folder, const fs::path& root) {
  std::error_code error;
  const auto module = fs::canonical(folder, error);
  if (error) return cannotMake(root, error);
  auto room = kMostCopiedBytes;
  BIVY_TRY(copyTree(module, root, room));
  auto from = module;
  auto to = root;
  for (int level = 0; level < kParents; ++level) {
    from = from.parent_path();
    to = to.parent_path();
    BIVY_TRY(linkEntries(from, to));
  }
  for (const auto& child : BIVY_TRY(localModulesOf(module))) {
    BIVY_TRY(copyChild(module, root, child, room));
  }
  return {};
}

Result<> writeModule(const StringMap& files, const fs::path& root) {
  auto top = root;
  for (int level = 0; level < kParents; ++level) top = top.parent_path();
  for (const auto& [name, text] : files) {
    const auto path = (root / name).lexically_normal();
    if (!path.string().starts_with(top.string() + '/')) continue;
    BIVY_TRY(makeFolder(path.parent_path()));
    BIVY_TRY(writePrivately(path, text));
  }
  return {};
}

}  // namespace bivy::terraform
