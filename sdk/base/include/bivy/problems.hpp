#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

namespace bivy {

/// Counted from 1; 0 if unknown.
struct Position {
  int line = 0;
  int column = 0;

  auto operator<=>(const Position&) const = default;
};

/// A mistake at a path such as `spec.config.nodeGroups[0].name`.
struct Finding {
  std::string field;
  std::string message;
};
using Findings = std::vector<Finding>;

/// A mistake in a user's file.
struct Problem {
  std::string file;
  Position position;
  std::string field;
  std::string message;

  auto operator<=>(const Problem&) const = default;

  std::string text() const {
    const auto line =
        position.line == 0 ? "" : fmt::format(":{}:{}", position.line, position.column);
    return fmt::format("{}{}: {}{}{}", file, line, field, field.empty() ? "" : ": ", message);
  }
};
using Problems = std::vector<Problem>;

inline std::string memberPath(std::string_view parent, std::string_view key) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".", key);
}

inline std::string itemPath(std::string_view parent, std::size_t index) {
  return fmt::format("{}[{}]", parent, index);
}

}  // namespace bivy
