#pragma once

#include "core/host/http.hpp"
#include "core/host/provider.hpp"

#include <filesystem>
#include <memory>

namespace bivy {

/// Fills in what a description leaves undeclared, with the rules for plugins that were built before
/// they could declare it.
Description withDefaults(Description description);

/// Loads a shared library, checks its table and asks it to describe itself. Every optional member
/// of the provider's description is set.
Result<std::unique_ptr<Provider>> loadPlugin(const std::filesystem::path& file, Http& http,
                                             const Clock& clock);

}  // namespace bivy
