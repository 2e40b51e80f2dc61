#include "core/manifest/names.hpp"

#include <algorithm>

namespace bivy {
namespace {

constexpr std::size_t kLongestName = 63;
constexpr std::size_t kLongestPrefix = 253;
constexpr const char* kWordRule =
    "up to 63 letters, digits and -_. that start and end with a letter or digit";

bool isLowerOrDigit(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); }
bool isLetterOrDigit(char c) { return isLowerOrDigit(c) || (c >= 'A' && c <= 'Z'); }

bool isWord(std::string_view text, std::size_t longest, bool (*anywhere)(char),
            std::string_view inside) {
  return !text.empty() && text.size() <= longest && anywhere(text.front()) &&
         anywhere(text.back()) && std::ranges::all_of(text, [&](char c) {
           return anywhere(c) || inside.find(c) != std::string_view::npos;
         });
}

}  // namespace

Result<> checkName(std::string_view name) {
  if (isWord(name, kLongestName, isLowerOrDigit, "-")) return {};
  return refuse(
      ErrorClass::Invalid,
      "\"{:.80}\" is not a valid name; use up to 63 lower-case letters, digits and hyphens, with "
      "no hyphen at either end",
      name);
}

Result<> checkKey(std::string_view key) {
  const auto slash = key.find('/');
  const bool prefixFits = slash == std::string_view::npos ||
                          isWord(key.substr(0, slash), kLongestPrefix, isLowerOrDigit, "-.");
  if (prefixFits && isWord(key.substr(slash + 1), kLongestName, isLetterOrDigit, "-_.")) return {};
  return refuse(ErrorClass::Invalid,
                "\"{:.80}\" is not a valid key; use {}, after an optional example.com/", key,
                kWordRule);
}

Result<> checkLabel(std::string_view key, std::string_view value) {
  BIVY_TRY(checkKey(key));
  if (value.empty() || isWord(value, kLongestName, isLetterOrDigit, "-_.")) return {};
  return refuse(ErrorClass::Invalid, "\"{:.80}\" is not a valid label value; use {}", value,
                kWordRule);
}

}  // namespace bivy
