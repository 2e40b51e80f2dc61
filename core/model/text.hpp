#pragma once

#include <bivy/json.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bivy {

/// Uniform random bits. Real ones are fit for secrets; a simulation's are seeded.
using Dice = std::function<std::uint64_t()>;

/// `digits` is a multiple of 16.
std::string randomHex(const Dice& dice, std::size_t digits);

/// One terminal line: control characters are spelt out.
std::string printable(std::string_view text);

/// `; did you mean "x"?` for the nearest candidate, or nothing if none is near.
std::string didYouMean(std::string_view word, const std::vector<std::string>& candidates);

std::string join(const std::vector<std::string>& words, std::string_view separator = ", ");

/// One word for a POSIX shell.
std::string shellQuote(std::string_view text);

/// Text as it is, null as nothing, a number in its shortest form, and anything else as JSON.
std::string plainText(const Json& value);

/// `cluster` and `clusterName` give `BIVY_CLUSTER_CLUSTER_NAME`.
std::string variableName(std::string_view resource, std::string_view output);

/// A shorter one cannot be told from other text, and is not masked.
inline constexpr std::size_t kShortestSecret = 6;

/// Whether a variable or field of this name holds a credential, as `DB_PASSWORD` or `apiKey` does.
bool namesSecret(std::string_view name);

template <class Map>
std::vector<std::string> keysOf(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.emplace_back(key);
  return keys;
}

inline bool contains(const std::vector<std::string>& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace bivy
