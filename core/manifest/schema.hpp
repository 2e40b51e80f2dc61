#pragma once

#include <bivy/json.hpp>
#include <bivy/problems.hpp>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy {

/// The subset of JSON Schema that bivy checks. docs/plugins.md lists it.
struct Schema {
  enum class Type { Any, Object, Array, String, Integer, Number, Boolean };
  struct Pattern;

  Type type = Type::Any;
  std::string description;
  std::optional<Json> fallback;
  bool secret = false;
  /// It names a file or a program on the machine that runs the provider.
  bool readsFile = false;

  std::map<std::string, Schema> properties;
  std::vector<std::string> required;
  /// No members but `properties`.
  bool closed = false;
  /// Of a list's items, or of a mapping's further members.
  std::shared_ptr<const Schema> elements;

  JsonArray allowed;
  std::optional<double> minimum;
  std::optional<double> maximum;
  /// Characters of a text, or items of a list.
  std::optional<int> minSize;
  std::optional<int> maxSize;
  std::shared_ptr<const Pattern> pattern;
  bool duration = false;

  /// Refuses a keyword outside the subset, rather than leave a constraint unchecked.
  static Result<Schema> parse(const Json& json);

  /// It, or something inside it, is secret.
  bool holdsSecret() const;
};

/// Checks a value and makes it what its schema says: `2` becomes text or `"2"` a number as needed,
/// and defaults are filled in.
struct SchemaCheck {
  /// Paths that hold a reference to something not known yet. They are skipped.
  std::set<std::string> symbolic;
  /// Paths whose values came from a reference. They may be secret, and are never quoted.
  std::set<std::string> substituted;

  Findings findings;
  /// By path: the values of fields that are flagged secret.
  StringMap secrets;

  void conform(Json& value, const Schema& schema, const std::string& path);
};

}  // namespace bivy
