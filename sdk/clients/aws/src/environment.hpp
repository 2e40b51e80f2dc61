#pragma once

// Small things that settings and credential sources share.

#include <bivy/error.hpp>
#include <bivy/file.hpp>

#include <algorithm>
#include <cstdlib>

namespace bivy::aws {

inline constexpr std::string_view kBlanks = " \t\r\n";

inline std::string trim(std::string_view text, std::string_view junk = kBlanks) {
  const auto first = text.find_first_not_of(junk);
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(junk) - first + 1));
}

inline std::string withCase(std::string text, int (*convert)(int)) {
  for (char& letter : text) letter = static_cast<char>(convert(static_cast<unsigned char>(letter)));
  return text;
}

inline std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : trim(value);
}

inline std::string firstOf(std::initializer_list<std::string> choices) {
  const auto* chosen = std::ranges::find_if_not(choices, &std::string::empty);
  return chosen == choices.end() ? "" : *chosen;
}

inline std::string expandHome(std::string path) {
  if (path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
  return path;
}

}  // namespace bivy::aws
