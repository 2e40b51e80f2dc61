#include "plugins/eks/addon_schema.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace bivy::eks {
namespace {

const Json& memberOf(const Json& object, std::string_view name) {
  static const Json kMissing;
  const auto* member = object.is_object() ? object.get_object().if_contains(name) : nullptr;
  return member == nullptr ? kMissing : *member;
}

/// Follows references within `root`. Returns null, which allows anything, for any other.
Json resolve(Json schema, const Json& root) {
  constexpr int kLongestChain = 16;
  for (int step = 0; step < kLongestChain; ++step) {
    const auto* reference = memberOf(schema, "$ref").if_string();
    if (reference == nullptr) return schema;
    std::error_code missing;
    const auto* target =
        reference->starts_with('#') ? root.find_pointer(reference->subview(1), missing) : nullptr;
    schema = target == nullptr ? Json() : *target;
  }
  return {};
}

bool hasType(const Json& value, const Json& type) {
  if (const auto* choices = type.if_array()) {
    return std::ranges::any_of(*choices, [&](const Json& each) { return hasType(value, each); });
  }
  if (type == "object") return value.is_object();
  if (type == "array") return value.is_array();
  if (type == "string") return value.is_string();
  if (type == "boolean") return value.is_bool();
  if (type == "integer" || type == "number") return value.is_number();
  return type != "null";
}

std::optional<std::string> misfitAt(const std::string& path, const Json& value, const Json& given,
                                    const Json& root) {
  const auto schema = resolve(given, root);
  if (value.is_null()) return std::nullopt;
  if (const auto& type = memberOf(schema, "type"); !hasType(value, type)) {
    return fmt::format("{} must be of the type {}", path.empty() ? "it" : path,
                       bivy::serialize(type));
  }
  if (const auto* items = value.if_array()) {
    for (int index = 0; const auto& item : *items) {
      const auto inner = fmt::format("{}[{}]", path, index++);
      if (auto misfit = misfitAt(inner, item, memberOf(schema, "items"), root)) return misfit;
    }
  }
  if (const auto* members = value.if_object()) {
    const bool isClosed = memberOf(schema, "additionalProperties") == false &&
                          memberOf(schema, "patternProperties").is_null();
    for (const auto& [name, member] : *members) {
      const auto inner = fmt::format("{}{}{}", path, path.empty() ? "" : ".", std::string(name));
      const auto& property = memberOf(memberOf(schema, "properties"), name);
      if (property.is_null() && isClosed) return "there is no setting " + inner;
      if (auto misfit = misfitAt(inner, member, property, root)) return misfit;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> findMisfit(const Json& values, const Json& schema) {
  return misfitAt("", values, schema, schema);
}

}  // namespace bivy::eks
