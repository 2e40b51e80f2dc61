#pragma once

#include <bivy/json.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace bivy::terraform {

/// Returns the parts of `text` between the separators.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Returns the values at a path such as `vpc_config.subnet_ids`, through every list on the way.
/// Nulls are left out.
std::vector<const Json*> valuesAt(const Json& root, std::string_view path);

/// Returns the first text at that path, or empty text.
std::string textAt(const Json& root, std::string_view path);

/// One instance of a resource, as a plan will leave it or as a state has it.
struct Object {
  std::string address;
  /// The address with no instance keys, such as `module.network.aws_subnet.public`.
  std::string resource;
  std::string type;
  /// The provider's namespace and name, such as `hashicorp/aws`.
  std::string provider;
  /// A data source, which a plan lists only if it cannot read it before the apply.
  bool isData = false;
  /// The apply will create it, perhaps in place of another.
  bool isNew = false;
  Json values;
  /// Has the shape of `values`, with true for each value that only the apply will know.
  Json unknown;

  bool isAws() const { return provider.ends_with("/aws"); }
  std::string text(std::string_view path) const { return textAt(values, path); }
  /// Returns the texts at `path` that are known and not empty.
  std::vector<std::string> texts(std::string_view path) const;
  /// Returns true if the value is true, or a word that means so.
  bool isOn(std::string_view path) const;
  /// Returns true if the value or a part of it is unknown. An empty path means the whole object.
  bool isUnknown(std::string_view path) const;
  /// Returns the known entries of the map at `path`.
  StringMap map(std::string_view path) const;
};

/// Turns `registry.terraform.io/hashicorp/aws` into `hashicorp/aws`.
std::string withoutRegistry(std::string_view provider);

}  // namespace bivy::terraform
