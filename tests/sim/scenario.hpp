#pragma once

#include "core/model/text.hpp"

#include <string>
#include <vector>

namespace bivy::sim {

/// A manifest for the model cloud. `parts` and `spec` are YAML in flow style.
std::string manifest(std::string_view name, std::string_view parts, std::string_view spec = "");

/// A random graph of parts for `manifest`, whose keys start with `resource`.
std::string randomPartsYaml(const std::string& resource, const Random& dice);

/// Random resources that depend on each other, each a random graph of parts.
struct Scenario {
  explicit Scenario(const Random& dice);

  struct Version {
    std::string yaml;
    std::vector<std::string> partKeys;
  };

  Duration ttl;
  std::vector<std::string> names;
  /// The second replaces some parts, updates the others, adds some and drops some.
  std::array<Version, 2> versions;
  /// Keys of the parts that have a name of the user's choosing.
  std::vector<std::string> userNames;
};

}  // namespace bivy::sim
