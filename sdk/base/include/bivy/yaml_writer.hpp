#pragma once

#include <bivy/json.hpp>

#include <string>

namespace bivy {

/// One YAML document for each value. Text that any reader could take for a number, a boolean or
/// null is quoted. All text must be UTF-8.
std::string writeYaml(const JsonArray& documents);

}  // namespace bivy
