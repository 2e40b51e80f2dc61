#pragma once

#include "core/host/http.hpp"
#include "core/host/provider.hpp"

#include <filesystem>
#include <memory>

namespace bivy {

/// Loads a shared library, checks its table and asks it to describe itself.
Result<std::unique_ptr<Provider>> loadPlugin(const std::filesystem::path& file, Http& http,
                                             const Clock& clock);

}  // namespace bivy
