#pragma once

#include "plugins/local/root.hpp"

#include <bivy/sdk/kind.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bivy::local {

inline constexpr const char* kDirectory = "directory";
inline constexpr const char* kFile = "file";
inline constexpr const char* kProcess = "process";

/// A file's spec. The file's path is the subject of the part's key.
struct FileSpec {
  std::string text;
};
BOOST_DESCRIBE_STRUCT(FileSpec, (), (text))

struct ProcessSpec {
  std::string name;
  std::vector<std::string> command;
  StringMap env;
  bool listen = false;
  std::optional<std::string> readyText;
};
BOOST_DESCRIBE_STRUCT(ProcessSpec, (), (name, command, env, listen, readyText))

std::unique_ptr<sdk::Removable<Session>> directoryKind();
std::unique_ptr<sdk::Removable<Session>> fileKind();
std::unique_ptr<sdk::Removable<Session>> processKind();

std::string directoryPath(const Root& root, const std::string& uid);

/// Fails unless the resource's directory is there, marked, and a real directory.
Result<Fd> openOwnDirectory(const Root& root, const std::string& uid);

/// The steps of a path that cannot lead out of the directory. Any other path is `Invalid`.
Result<std::vector<std::string>> splitPath(std::string_view path);

}  // namespace bivy::local
