#pragma once

#include <bivy/json.hpp>
#include <bivy/problems.hpp>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy {

/// In `${source.name.subpath[0]}`, the source is a resource, `var` or `self`.
struct Reference {
  std::string source;
  std::string name;
  std::vector<std::string> subpath;
};

/// Returns the value of `source.name`, nothing if it is still unknown, or an error if there is
/// none.
using Lookup = std::function<Result<std::optional<Json>>(const Reference&)>;

/// Returns what the reference's subpath names inside `root`, which is the value of `source.name`.
Result<Json> followSubpath(const Json& root, const Reference& reference);

/// Visits each text in `value`, with its path below `path`.
void forEachText(Json& value, const std::string& path,
                 const std::function<void(Json&, const std::string&)>& visit);

/// Replaces references with their values. What is put in is never read for references again.
struct Expansion {
  Lookup lookup;

  Findings findings;
  /// The paths of texts that still hold a reference. In those, a literal `${` stays escaped.
  std::set<std::string> symbolic;
  /// The paths of texts in which a reference was replaced.
  std::set<std::string> substituted;

  void expand(Json& value, const std::string& path);

  /// Escapes the other texts of an expanded value too, so that it could be read again.
  void escapeLiterals(Json& value, const std::string& path) const;
};

}  // namespace bivy
