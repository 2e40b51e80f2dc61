#pragma once

// The syntax of names and labels is that of Kubernetes, so one document serves everywhere.

#include <bivy/error.hpp>

namespace bivy {

/// Checks the name of a resource, a namespace or a provider.
Result<> checkName(std::string_view name);

/// Checks a label's key or a finalizer: `name` or `example.com/name`.
Result<> checkKey(std::string_view key);

Result<> checkLabel(std::string_view key, std::string_view value);

}  // namespace bivy
