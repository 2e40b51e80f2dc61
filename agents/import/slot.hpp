#pragma once

#include "agents/import/field.hpp"

#include <functional>
#include <string>

namespace bivy::import {

/// A place in the manifest that is being written. It comes to exist when something is put in it,
/// and remembers the line that this came from.
class Slot {
 public:
  /// The document's root.
  explicit Slot(Document& document);

  Slot operator[](std::string_view key) const;
  /// A new item of this list.
  Slot append(const Field& from) const;

  /// Takes `from`, if it is set, and puts it here. Its text stays text.
  void copy(const Field& from) const;
  void copyFlag(const Field& from) const;
  /// Puts a value that was worked out from `from`. Its text stays text.
  void set(const Json& value, const Field& from) const;
  /// Puts a value whose `${name.output}` are references.
  void setTemplate(Json value, const Field& from) const;

 private:
  void locate(const Field& from) const;

  Document* document_;
  std::string path_;
  std::function<Json&(Position)> reach_;
};

/// The name itself if a resource may have it, and otherwise a like one that no other name gives.
std::string resourceName(const std::string& name);

/// Starts a manifest that was worked out from `from`, and returns its root.
Slot beginManifest(Document& manifest, const std::string& name, const Field& from,
                   std::string_view provider);

/// Starts a manifest with the name and annotations in `metadata`, and returns its root; or reports
/// that there is no name.
std::optional<Slot> beginManifest(Document& manifest, const Field& metadata,
                                  std::string_view provider);

}  // namespace bivy::import
