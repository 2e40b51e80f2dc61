#pragma once

#include <bivy/file.hpp>
#include <bivy/json.hpp>
#include <bivy/problems.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// One YAML document as JSON.
///
/// An unquoted scalar becomes a number or a boolean only if that prints back as the same text. So
/// `1.30`, `0123` and `no` stay text, and the schema decides later what they may mean.
struct Document {
  Json root;
  std::map<std::string, Position> positions;

  /// Of that path, or else of the nearest enclosing one that was written.
  Position positionOf(std::string path) const;
};

/// Reads YAML or JSON in UTF-8 or UTF-16, resolving aliases and merge keys. Empty documents are
/// left out.
tl::expected<std::vector<Document>, Problem> readYaml(const std::string& file, std::string bytes);

/// Reads a file of at most one document that holds secrets: an error quotes none of its values.
Result<Document> readLoginFile(const std::string& path);

/// For the files of tools that read YAML 1.1, where `Yes` and `off` are booleans too.
std::optional<bool> asFlag(std::string word);

}  // namespace bivy
