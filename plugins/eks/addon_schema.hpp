#pragma once

#include <bivy/json.hpp>

#include <optional>
#include <string>

namespace bivy::eks {

/// Describes a member of `values` that an add-on's JSON Schema does not know, or that has the wrong
/// type. Other keywords are left to EKS, so whatever this finds is certain. It quotes no value.
std::optional<std::string> findMisfit(const Json& values, const Json& schema);

}  // namespace bivy::eks
