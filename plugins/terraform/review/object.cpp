#include "plugins/terraform/review/object.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

std::pair<std::string_view, std::string_view> firstAndRest(std::string_view path) {
  const auto dot = path.find('.');
  return {path.substr(0, dot), dot == std::string_view::npos ? "" : path.substr(dot + 1)};
}

void collect(const Json& value, std::string_view path, std::vector<const Json*>& found) {
  if (value.is_array()) {
    for (const auto& item : value.get_array()) collect(item, path, found);
  } else if (path.empty()) {
    if (!value.is_null()) found.push_back(&value);
  } else if (value.is_object()) {
    const auto [first, rest] = firstAndRest(path);
    if (const auto* member = value.get_object().if_contains(first)) collect(*member, rest, found);
  }
}

bool hasTrue(const Json& value, std::string_view path) {
  if (value.is_array()) {
    return std::ranges::any_of(value.get_array(),
                               [&](const Json& item) { return hasTrue(item, path); });
  }
  if (!value.is_object()) return value == Json(true);
  const auto [first, rest] = firstAndRest(path);
  for (const auto& [key, member] : value.get_object()) {
    if ((path.empty() || key == first) && hasTrue(member, rest)) return true;
  }
  return false;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

std::vector<const Json*> valuesAt(const Json& root, std::string_view path) {
  std::vector<const Json*> found;
  collect(root, path, found);
  return found;
}

std::string textAt(const Json& root, std::string_view path) {
  for (const auto* value : valuesAt(root, path)) {
    if (value->is_string()) return std::string(value->get_string());
  }
  return {};
}

std::vector<std::string> Object::texts(std::string_view path) const {
  std::vector<std::string> found;
  for (const auto* value : valuesAt(values, path)) {
    if (value->is_string() && !value->get_string().empty()) found.emplace_back(value->get_string());
  }
  return found;
}

bool Object::isOn(std::string_view path) const {
  return std::ranges::any_of(valuesAt(values, path), [](const Json* value) {
    return *value == Json(true) || *value == Json("ACTIVE") || *value == Json("ENABLED");
  });
}

bool Object::isUnknown(std::string_view path) const { return hasTrue(unknown, path); }

StringMap Object::map(std::string_view path) const {
  StringMap entries;
  for (const auto* value : valuesAt(values, path)) {
    if (!value->is_object()) continue;
    for (const auto& [key, item] : value->get_object()) {
      if (item.is_string()) entries.emplace(key, item.get_string());
    }
  }
  return entries;
}

std::string withoutRegistry(std::string_view provider) {
  return std::string(provider.substr(provider.find('/') + 1));
}

}  // namespace bivy::terraform
