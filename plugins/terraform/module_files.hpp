#pragma once

// Reads a module's folder, and lays it out again where the program can work without changing it.

#include <bivy/json.hpp>

#include <filesystem>

namespace bivy::terraform {

inline constexpr const char* kLockFile = ".terraform.lock.hcl";

struct ModuleFiles {
  /// The code of the module and of its local child modules, and the small text files
  /// that the code names. Paths are relative to the module, and may begin with `../`.
  StringMap files;
  /// The digest of the code alone.
  std::string digest;
};

/// Returns the folder that `module` names, or no value for a source that must be fetched.
std::optional<std::filesystem::path> folderOf(const std::string& module,
                                              const std::string& directory);

/// A folder with no code in it is a mistake in the field `module`.
Result<ModuleFiles> readModule(const std::filesystem::path& folder);

/// Returns the text of the code directly in `folder`, by the names of its files.
Result<StringMap> readCode(const std::filesystem::path& folder);

/// Copies `folder` to `root`, less any state, and gives the parents of `root` links to what lies
/// beside it. Local child modules are copied too. Hidden folders, and what is too much to copy, are
/// links.
Result<> copyModule(const std::filesystem::path& folder, const std::filesystem::path& root);

/// Writes `ModuleFiles::files` around `root`.
Result<> writeModule(const StringMap& files, const std::filesystem::path& root);

/// A root has this many parents of its own, so that a path such as `../../modules/vpc` works.
inline constexpr int kParents = 8;

}  // namespace bivy::terraform
