#pragma once

#include <bivy/yaml.hpp>

namespace bivy {

/// A file of settings, which has been checked against its schema.
struct SettingsFile {
  std::string path;
  Document document;
  /// The document's mistakes. The caller may add its own.
  Findings findings;

  /// Reads `bytes` as at most one YAML document. An empty file sets nothing.
  static tl::expected<SettingsFile, Problem> parse(const std::string& path, std::string bytes,
                                                   std::string_view schema);

  /// Returns the findings with their places in the file.
  Problems problems() const;
};

}  // namespace bivy
