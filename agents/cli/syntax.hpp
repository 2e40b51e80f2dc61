#pragma once

// The command line's own definitions, for the manual page and for completion.

#include <string>
#include <vector>

namespace bivy::cli {

struct OptionSyntax {
  /// With their dashes. A positional argument has none.
  std::vector<std::string> flags;
  /// `FILE`, `DIR`, `NAME`, `one|other` and so on. Empty if it takes no value.
  std::string value;
  std::string help;
  /// The environment variable that stands in for it.
  std::string variable;
  bool required = false;
  bool repeats = false;
};

struct CommandSyntax {
  std::string name;
  std::string summary;
  /// As `--help` prints it.
  std::string footer;
  std::vector<OptionSyntax> options;
  /// Hidden ones are left out.
  std::vector<CommandSyntax> commands;
};

CommandSyntax commandLineSyntax();

}  // namespace bivy::cli
