#pragma once

#include <bivy/encoding.hpp>
#include <bivy/json.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bivy {

/// A source of uniform random bits. The real one is fit for secrets; a simulation's is seeded.
using Random = std::function<std::uint64_t()>;

/// `digits` must be a multiple of 16.
std::string randomHex(const Random& random, std::size_t digits);

/// Escapes control characters, so that the text is one harmless terminal line.
std::string printable(std::string_view text);

/// Returns `; did you mean "x"?` for the nearest candidate, or nothing if none is near.
std::string didYouMean(std::string_view word, const std::vector<std::string>& candidates);

std::string join(const std::vector<std::string>& words, std::string_view separator = ", ");

/// Returns a string as it is, null as nothing, a number in its shortest form, and the rest as JSON.
std::string plainText(const Json& value);

/// Returns the value at a JSON pointer such as `/metadata/name`, or null if there is none.
const Json& valueAt(const Json& root, std::string_view pointer);

inline std::string textAt(const Json& root, std::string_view pointer) {
  return plainText(valueAt(root, pointer));
}

/// Names an output's variable: `cluster` and `clusterName` give `BIVY_CLUSTER_CLUSTER_NAME`.
std::string variableName(std::string_view resource, std::string_view output);

/// A shorter secret cannot be told from other text, and is not masked.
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
