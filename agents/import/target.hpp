#pragma once

#include "agents/import/field.hpp"

#include <string>
#include <variant>
#include <vector>

namespace bivy::import {

/// A place in the manifest that is being written. It comes to exist when something is put in it,
/// and it keeps the position of the field that the value came from, for error messages.
class Target {
 public:
  /// Points at the document's root.
  explicit Target(Document& document) : document_(&document) {}

  Target operator[](std::string_view key) const;
  /// Adds an item to this list, and returns it.
  Target append(const Field& from) const;

  /// Takes `from`, if it is set, and puts it here. Its text stays text.
  void copy(const Field& from) const;
  void copyFlag(const Field& from) const;
  /// Puts a value that was worked out from `from`. Its text stays text.
  void set(Json value, const Field& from) const;
  /// Puts a value in which `${name.output}` is a reference.
  void setUnescaped(Json value, const Field& from) const;

 private:
  /// A mapping's key or a list's index, and the path that it leads to.
  struct Step {
    std::variant<std::string, std::size_t> selector;
    std::string path;
  };

  Target item(std::size_t index) const;
  std::string path() const { return steps_.empty() ? "" : steps_.back().path; }
  /// Returns the value here, and creates the mappings on the way to it.
  Json& create(Position position) const;
  void copyPositions(const Field& from) const;

  Document* document_;
  std::vector<Step> steps_;
};

/// Returns `name` if a resource may have it, and otherwise a similar one that no other name gives.
std::string resourceName(const std::string& name);

/// Starts a manifest that was worked out from `from`, and returns its root.
Target beginManifest(Document& manifest, const std::string& name, const Field& from,
                     std::string_view provider);

/// Starts a manifest with the name and annotations in `metadata`, and returns its root; or reports
/// that there is no name.
std::optional<Target> beginManifest(Document& manifest, const Field& metadata,
                                    std::string_view provider);

}  // namespace bivy::import
