#include "core/model/text.hpp"

#include <boost/locale/utf.hpp>

namespace bivy {
namespace {

bool isUpper(char c) { return c >= 'A' && c <= 'Z'; }
bool isLower(char c) { return c >= 'a' && c <= 'z'; }
bool isAlphanumeric(char c) { return isUpper(c) || isLower(c) || (c >= '0' && c <= '9'); }
char upper(char c) { return isLower(c) ? static_cast<char>(c - 'a' + 'A') : c; }

/// The Damerau-Levenshtein distance, ignoring case: a swap of neighbours is one edit.
std::size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  const auto same = [&](std::size_t i, std::size_t j) { return upper(a[i]) == upper(b[j]); };
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (same(i - 1, j - 1) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i - 1, j - 2) && same(i - 2, j - 1)) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

std::string upperSnake(std::string_view word) {
  std::string snake;
  for (std::size_t i = 0; i < word.size(); ++i) {
    if (i > 0 && isUpper(word[i]) && isAlphanumeric(word[i - 1])) {
      const bool endsAcronym = i + 1 < word.size() && isLower(word[i + 1]);
      if (!isUpper(word[i - 1]) || endsAcronym) snake += '_';
    }
    snake += isAlphanumeric(word[i]) ? upper(word[i]) : '_';
  }
  return snake;
}

}  // namespace

std::string randomHex(const Random& random, std::size_t digits) {
  std::string hex;
  while (hex.size() < digits) hex += fmt::format("{:016x}", random());
  return hex;
}

std::string printable(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const auto* next = text.begin();
    const auto code = boost::locale::utf::utf_traits<char>::decode(next, text.end());
    const bool isText = boost::locale::utf::is_valid_codepoint(code);
    const auto bytes = text.substr(0, isText ? next - text.begin() : 1);
    if (code == '\n') {
      line += "\\n";
    } else if (!isText || code < 0x20 || code == 0x7f) {
      line += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else if ((code >= 0x80 && code < 0xa0) || code == 0xfffe || code == 0xffff) {
      // Terminals obey the C1 controls, and XML has no place for the other two.
      line += fmt::format("\\u{:04x}", code);
    } else {
      line += bytes;
    }
    text.remove_prefix(bytes.size());
  }
  return line;
}

std::string didYouMean(std::string_view word, const std::vector<std::string>& candidates) {
  constexpr std::size_t kLongestWord = 100;
  if (word.size() > kLongestWord) return {};
  const std::string* nearest = nullptr;
  std::size_t limit = std::max<std::size_t>(1, word.size() / 3) + 1;
  for (const auto& candidate : candidates) {
    if (candidate.size() > kLongestWord) continue;
    if (const auto distance = editDistance(word, candidate); distance < limit) {
      limit = distance;
      nearest = &candidate;
    }
  }
  return nearest == nullptr ? std::string() : fmt::format("; did you mean \"{}\"?", *nearest);
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  return fmt::format("{}", fmt::join(words, separator));
}

std::string plainText(const Json& value) {
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_double()) return fmt::to_string(value.get_double());
  return value.is_null() ? std::string() : serialize(value);
}

const Json& valueAt(const Json& root, std::string_view pointer) {
  static const Json null;
  boost::json::error_code error;
  const auto* value = root.find_pointer(pointer, error);
  return value == nullptr ? null : *value;
}

bool namesSecret(std::string_view name) {
  static constexpr std::array kEndings{
      "_SECRET",  "_PASSWORD",   "_PASSWD",        "_PASSPHRASE", "_TOKEN",
      "_API_KEY", "_ACCESS_KEY", "_ACCESS_KEY_ID", "_SECRET_KEY", "_PRIVATE_KEY"};
  const auto words = '_' + upperSnake(name);
  return std::ranges::any_of(kEndings, [&](const char* ending) { return words.ends_with(ending); });
}

std::string variableName(std::string_view resource, std::string_view output) {
  return fmt::format("BIVY_{}_{}", upperSnake(resource), upperSnake(output));
}

}  // namespace bivy
