#pragma once

#include <bivy/error.hpp>

#include <cstdio>
#include <string>

namespace bivy {

inline constexpr std::size_t kMaxFileBytes = 16 << 20;

/// The bytes of a file or a pipe. More than `kMaxFileBytes` are refused.
Result<std::string> readFile(const std::string& path);
/// The same for one that is open, or null if it could not be.
Result<std::string> readFile(const std::string& name, std::FILE* stream);

}  // namespace bivy
