#pragma once

// The syntax of names and labels is that of Kubernetes, so one document serves everywhere.
// Each function returns what is wrong, if anything.

#include <optional>
#include <string>

namespace bivy {

/// Checks the name of a resource, a namespace or a provider.
std::optional<std::string> checkName(std::string_view name);

/// Checks a label's key or a finalizer: `name` or `example.com/name`.
std::optional<std::string> checkKey(std::string_view key);

std::optional<std::string> checkLabel(std::string_view key, std::string_view value);

}  // namespace bivy
