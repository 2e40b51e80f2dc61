#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace bivy::server {

/// Whether all of `value` fits a shell pattern from the accounts file.
inline bool fits(const std::string& value, const std::string& pattern) {
  // fnmatch would not see what follows a NUL.
  return value.find('\0') == std::string::npos && ::fnmatch(pattern.c_str(), value.c_str(), 0) == 0;
}

inline bool fitsAny(const std::string& value, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return fits(value, pattern); });
}

}  // namespace bivy::server
