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
  struct Regex;

  Type type = Type::Any;
  std::string description;
  /// The keyword `default`.
  std::optional<Json> fallback;
  bool secret = false;
  /// The value names a file or a program on the machine that runs the provider.
  bool readsFile = false;
  /// No two live resources can have the same value, as with the name of a cluster.
  bool unique = false;

  std::map<std::string, Schema> properties;
  /// The keys of `properties`, in the author's order.
  std::vector<std::string> propertyOrder;
  std::vector<std::string> required;
  /// A mapping may have no members but `properties`.
  bool closed = false;
  /// The keyword `items` if `hasItems`, and otherwise `additionalProperties`.
  std::shared_ptr<const Schema> elements;
  bool hasItems = false;

  /// The keyword `enum`.
  JsonArray choices;
  std::optional<double> minimum;
  std::optional<double> maximum;
  /// The bounds on the characters of a text, or on the items of a list.
  std::optional<int> minSize;
  std::optional<int> maxSize;
  std::string pattern;
  std::shared_ptr<const Regex> regex;
  bool duration = false;

  /// Refuses a keyword outside the subset, rather than leave a constraint unchecked.
  static Result<Schema> parse(const Json& json);

  /// Whether the value, or something inside it, is secret.
  bool holdsSecret() const;
};

/// Validates a value and converts it to fit its schema: `2` becomes text or `"2"` a number as
/// needed, and defaults are filled in.
struct SchemaCheck {
  /// These paths hold a reference to something not known yet, and are skipped.
  std::set<std::string> symbolic;
  /// The values at these paths came from a reference. They may be secret, and are never quoted.
  std::set<std::string> substituted;

  Findings findings;
  /// The values of fields that are flagged secret, by path.
  StringMap secrets;
  /// The paths of the values that had to change their type.
  std::vector<std::string> converted;

  void conform(Json& value, const Schema& schema, const std::string& path);
};

}  // namespace bivy
