#pragma once

// Reads YAML as kubectl and helm do. Unlike in bivy's own files, an unquoted `yes` is a boolean
// there, `0644` is octal, and `1.30` is a number.

#include <bivy/json.hpp>

#include <filesystem>

namespace bivy::kubernetes {

struct Manifest {
  /// The file and line, for errors.
  std::string source;
  JsonObject object;
};

/// Reads a file, or the `.yaml`, `.yml` and `.json` files of a folder. Every object has a type and
/// a name.
Result<std::vector<Manifest>> readManifests(const std::filesystem::path& path);

/// Reads a file of a chart's values.
Result<JsonObject> readValues(const std::filesystem::path& path);

/// Reads the objects that helm has rendered. As in helm, the later of two equal keys wins.
Result<std::vector<Json>> readRendered(const std::string& text);

/// Parses JSON that may be nested as deeply as a definition's schema.
std::optional<Json> readJson(std::string_view text);

}  // namespace bivy::kubernetes
