// TOML allows a table only one header, so two documents cannot just be joined. Written as full
// dotted keys, they can.

#include "plugins/ec2/toml.hpp"

#include <bivy/json.hpp>

#include <algorithm>

namespace bivy::ec2 {
namespace {

using Key = std::vector<std::string>;

constexpr std::string_view kBareCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

bool startsWith(const Key& key, const Key& prefix) {
  return std::ranges::mismatch(key, prefix).in2 == prefix.end();
}

std::string keyText(Key key) {
  for (auto& step : key) {
    if (step.empty() || step.find_first_not_of(kBareCharacters) != std::string::npos) {
      step = tomlString(step);
    }
  }
  return fmt::to_string(fmt::join(key, "."));
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  /// Goes to the next header or entry. False at the end.
  bool next() {
    for (skip(" \t\r\n"); rest_.starts_with('#'); skip(" \t\r\n")) skipComment();
    statement_ = text_.size() - rest_.size();
    return !rest_.empty();
  }

  bool take(std::string_view token) {
    const bool there = rest_.starts_with(token);
    if (there) rest_.remove_prefix(token.size());
    return there;
  }

  /// A key, and the `end` that must follow it.
  Result<Key> key(std::string_view end) {
    Key steps;
    do {
      skip(" \t");
      steps.push_back(BIVY_TRY(step()));
      skip(" \t");
    } while (take("."));
    if (!take(end)) return problem(fmt::format("expected {} after the key", end));
    return steps;
  }

  /// All up to the end of the line on which its strings and brackets are closed.
  Result<std::string> value() {
    skip(" \t");
    const auto start = rest_;
    int depth = 0;
    while (!rest_.empty() && (depth > 0 || !at("\r\n#"))) {
      if (at("\"'")) {
        BIVY_TRY(string());
      } else if (at("#")) {
        skipComment();
      } else {
        if (at("[{")) ++depth;
        if (at("]}")) --depth;
        rest_.remove_prefix(1);
      }
    }
    if (depth != 0 || start.size() == rest_.size()) return problem("the value is not whole");
    return std::string(start.substr(0, start.size() - rest_.size()));
  }

  Failure problem(std::string_view what) const {
    return refuse(ErrorClass::Invalid, "line {}: {}",
                  std::ranges::count(text_.substr(0, statement_), '\n') + 1, what);
  }

 private:
  bool at(std::string_view any) const {
    return !rest_.empty() && any.find(rest_.front()) != std::string_view::npos;
  }
  void skip(std::string_view any) {
    while (at(any)) rest_.remove_prefix(1);
  }
  void skipComment() { rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size())); }

  /// With its quotes.
  Result<std::string_view> string() {
    const auto start = rest_;
    const char mark = rest_.front();
    const std::string quote(rest_.starts_with(std::string(3, mark)) ? 3 : 1, mark);
    take(quote);
    while (!take(quote)) {
      if (mark == '"') take("\\");
      if (rest_.empty() || (quote.size() == 1 && at("\n")))
        return problem("a string is not closed");
      rest_.remove_prefix(1);
    }
    // A long string may end in quotes of its own.
    if (quote.size() > 1) skip(quote);
    return start.substr(0, start.size() - rest_.size());
  }

  Result<std::string> step() {
    if (at("\"'")) {
      const auto quoted = BIVY_TRY(string());
      if (quoted.front() == '\'') return std::string(quoted.substr(1, quoted.size() - 2));
      if (auto text = fromJsonText<std::string>(quoted)) return text;
      return problem("a key has an unknown escape");
    }
    const auto bare = rest_.substr(0, rest_.find_first_not_of(kBareCharacters));
    if (bare.empty()) return problem("expected [table] or key = value");
    take(bare);
    return std::string(bare);
  }

  std::string_view text_;
  std::string_view rest_;
  std::size_t statement_ = 0;
};

struct Document {
  TomlValues values;
  /// The `[[arrays]]` of tables and what lies in them, which dotted keys cannot express.
  std::string arrays;
};

Result<Document> read(std::string_view text) {
  Document document;
  Key table;
  std::vector<Key> arrays;
  const auto inArray = [&] {
    return std::ranges::any_of(arrays, [&](const Key& array) { return startsWith(table, array); });
  };
  for (Scanner scanner(text); scanner.next();) {
    if (scanner.take("[[")) {
      arrays.push_back(table = BIVY_TRY(scanner.key("]]")));
      document.arrays += fmt::format("[[{}]]\n", keyText(table));
    } else if (scanner.take("[")) {
      table = BIVY_TRY(scanner.key("]"));
      if (inArray()) document.arrays += fmt::format("[{}]\n", keyText(table));
    } else {
      auto key = BIVY_TRY(scanner.key("="));
      const auto value = BIVY_TRY(scanner.value());
      if (inArray()) {
        document.arrays += fmt::format("{} = {}\n", keyText(key), value);
        continue;
      }
      key.insert(key.begin(), table.begin(), table.end());
      if (!document.values.emplace(key, value).second) {
        return scanner.problem(keyText(key) + " is set twice");
      }
    }
  }
  return document;
}

}  // namespace

std::string tomlString(std::string_view text) { return serialize(Json(text)); }

Result<std::string> mergeToml(const TomlValues& defaults, std::string_view text) {
  auto [values, arrays] = BIVY_TRY(read(text));
  values.insert(defaults.begin(), defaults.end());
  std::string merged;
  const Key* previous = nullptr;
  for (const auto& [key, value] : values) {
    if (previous != nullptr && startsWith(key, *previous)) {
      return refuse(ErrorClass::Invalid, "write {} as a [table], so that {} can be added to it",
                    keyText(*previous), keyText(key));
    }
    merged += fmt::format("{} = {}\n", keyText(key), value);
    previous = &key;
  }
  return merged + arrays;
}

}  // namespace bivy::ec2
