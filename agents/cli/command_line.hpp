#pragma once

#include "agents/cli/arguments.hpp"

#include <CLI/CLI.hpp>

namespace bivy::cli {

/// Every command's help ends with this text.
inline constexpr std::string_view kHelpEnding = "\n\nSee `bivy --help` for the common flags.";

/// What the Tab key offers for an option's value.
struct Completion {
  enum Kind { Choices, Files, Directories, Providers, Resources, Namespaces, Pools };

  Kind kind = Choices;
  std::vector<std::string> choices;
};

/// The commands and flags, as the parser, the manual page and completion all read them.
struct CommandLine {
  /// Parsing writes to `arguments`, which must outlive this object.
  explicit CommandLine(Arguments& arguments);

  CLI::App app{"bivy makes short-lived test environments, and leaves nothing behind.", "bivy"};
  std::map<const CLI::Option*, Completion> completions;
};

}  // namespace bivy::cli
