#include "plugins/terraform/review/hcl.hpp"

#include <bivy/json.hpp>

#include <algorithm>
#include <cctype>
#include <memory>

namespace bivy::terraform::hcl {
namespace {

using Type = Token::Type;

/// Limits the recursion that a file can cause.
constexpr int kDeepest = 100;

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool isInName(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || c == '-' || byte >= 0x80;
}

std::string_view trimmed(std::string_view text) {
  const auto first = text.find_first_not_of(" \t\r");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r") - first + 1);
}

class Lexer {
 public:
  Lexer(std::string_view text, Expression& tokens) : rest_(text), tokens_(tokens) {}

  /// Reads a whole file or, with a depth, an interpolation and its closing brace.
  Result<> readCode(int depth = 0) {
    if (depth > kDeepest) return refuse(ErrorClass::Invalid, "its strings are nested too deeply");
    int braces = 0;
    while (!rest_.empty()) {
      const char next = rest_.front();
      if (next == '}' && depth > 0 && braces == 0) {
        rest_.remove_prefix(1);
        return {};
      }
      braces += static_cast<int>(next == '{') - static_cast<int>(next == '}');
      BIVY_TRY(readToken(depth));
    }
    if (depth > 0) return refuse(ErrorClass::Invalid, "an interpolation does not end");
    return {};
  }

  /// What ends a string: a quote, a line with a heredoc's word, or with neither the text's end.
  struct End {
    bool quote = false;
    std::string_view word;
  };

  Result<> readString(End end, int depth) {
    const auto first = tokens_.size();
    std::string text;
    bool lineStart = true;
    while (!skipEnd(end, lineStart)) {
      if (rest_.empty()) return refuse(ErrorClass::Invalid, "a string does not end");
      lineStart = rest_.front() == '\n';
      if (rest_.starts_with("$${") || rest_.starts_with("%%{")) {
        text += take(3).substr(1);
      } else if (rest_.starts_with("${") || rest_.starts_with("%{")) {
        if (tokens_.size() == first) add(Type::Open, "\"");
        if (!text.empty()) add(Type::Text, std::exchange(text, {}));
        add(Type::Open, take(2) == "${" ? "(" : "%{");
        BIVY_TRY(readCode(depth + 1));
        add(Type::Close, ")");
      } else if (end.quote && rest_.front() == '\\') {
        const auto escape = take(2);
        text += escape == "\\\"" || escape == "\\\\" ? escape.substr(1) : escape;
      } else {
        text += take(1);
      }
    }
    const bool interpolates = tokens_.size() > first;
    if (!interpolates || !text.empty()) add(Type::Text, text);
    if (interpolates) add(Type::Close, "\"");
    return {};
  }

  /// Returns the whole text, which is a template, as a string in the native syntax.
  Result<std::string> quoteTemplate() {
    std::string quoted = "\"";
    while (!rest_.empty()) {
      if (rest_.starts_with("$${") || rest_.starts_with("%%{")) {
        quoted += take(3);
      } else if (rest_.starts_with("${") || rest_.starts_with("%{")) {
        const auto before = rest_;
        take(2);
        BIVY_TRY(readCode(1));
        quoted += before.substr(0, before.size() - rest_.size());
      } else if (const char next = take(1).front(); next == '"' || next == '\\') {
        quoted += {'\\', next};
      } else {
        quoted += next == '\n' ? "\\n" : next == '\r' ? "\\r" : std::string(1, next);
      }
    }
    return quoted + '"';
  }

 private:
  Result<> readToken(int depth) {
    const char next = rest_.front();
    if (next == ' ' || next == '\t' || next == '\r') {
      take(1);
    } else if (next == '\n') {
      add(Type::Newline, take(1));
    } else if (next == '#' || rest_.starts_with("//")) {
      take(rest_.find('\n'));
    } else if (rest_.starts_with("/*")) {
      const auto end = rest_.find("*/", 2);
      if (end == std::string_view::npos) {
        return refuse(ErrorClass::Invalid, "a comment does not end");
      }
      take(end + 2);
    } else if (next == '"') {
      take(1);
      return readString({.quote = true}, depth);
    } else if (rest_.starts_with("<<")) {
      take(rest_.starts_with("<<-") ? 3 : 2);
      const auto word = trimmed(take(rest_.find('\n')));
      take(1);
      return readString({.word = word}, depth);
    } else if (isDigit(next)) {
      add(Type::Number, takeWhile(isDigit));
    } else if (isInName(next) && next != '-') {
      add(Type::Name, takeWhile(isInName));
    } else if (next == '(' || next == '[' || next == '{') {
      add(Type::Open, take(1));
    } else if (next == ')' || next == ']' || next == '}') {
      add(Type::Close, take(1));
    } else {
      const auto two = rest_.substr(0, 2);
      const bool pair = two == "==" || two == "!=" || two == "::" || two == "&&" || two == "||";
      add(Type::Symbol, take(pair ? 2 : 1));
    }
    return {};
  }

  bool skipEnd(End end, bool lineStart) {
    if (end.quote) return rest_.starts_with('"') && !take(1).empty();
    if (end.word.empty()) return rest_.empty();
    if (!lineStart || trimmed(rest_.substr(0, rest_.find('\n'))) != end.word) return false;
    take(rest_.find('\n'));
    return true;
  }

  std::string_view take(std::size_t count) {
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view takeWhile(bool (*fits)(char)) {
    return take(static_cast<std::size_t>(std::ranges::find_if_not(rest_, fits) - rest_.begin()));
  }

  void add(Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), std::to_address(rest_.begin())});
  }

  std::string_view rest_;
  Expression& tokens_;
};

class Parser {
 public:
  explicit Parser(const Expression& tokens) : next_(tokens.begin()), end_(tokens.end()) {}

  /// Reads a whole file or, with a depth, a block's body and its closing brace.
  Result<> readBody(Block& block, int depth = 0) {
    if (depth > kDeepest) return refuse(ErrorClass::Invalid, "its blocks are nested too deeply");
    while (next_ != end_) {
      const auto& first = *next_++;
      if (first.type == Type::Newline) continue;
      if (first.type == Type::Close && depth > 0) return {};
      if (first.type != Type::Name || next_ == end_) {
        return refuse(ErrorClass::Invalid, "it has something that is neither argument nor block");
      }
      if (next_->isSymbol("=")) {
        const auto* start = next_++->end;
        const auto& expression = block.arguments[first.text] = readExpression();
        if (!expression.empty()) block.written[first.text].assign(start, expression.back().end);
        continue;
      }
      auto& inner = block.blocks.emplace_back(Block{first.text});
      while (next_ != end_ && (next_->type == Type::Name || next_->type == Type::Text)) {
        inner.labels.push_back(next_++->text);
      }
      if (next_ == end_ || !next_->opens("{")) {
        return refuse(ErrorClass::Invalid, "a block has no body");
      }
      ++next_;
      BIVY_TRY(readBody(inner, depth + 1));
    }
    if (depth > 0) return refuse(ErrorClass::Invalid, "a block does not end");
    return {};
  }

 private:
  Expression readExpression() {
    Expression tokens;
    for (int open = 0; next_ != end_; ++next_) {
      const auto type = next_->type;
      if (open == 0 && (type == Type::Newline || type == Type::Close)) break;
      open += static_cast<int>(type == Type::Open) - static_cast<int>(type == Type::Close);
      if (type != Type::Newline) tokens.push_back(*next_);
    }
    return tokens;
  }

  Expression::const_iterator next_;
  Expression::const_iterator end_;
};

/// Appends the tokens that `value` would have in the native syntax.
Result<> addTokens(const Json& value, Expression& tokens) {
  if (value.is_string()) return Lexer(value.get_string(), tokens).readString({}, 0);
  if (value.is_primitive()) {
    tokens.push_back({value.is_number() ? Type::Number : Type::Name, serialize(value)});
    return {};
  }
  tokens.push_back({Type::Open, value.is_array() ? "[" : "{"});
  if (value.is_array()) {
    for (const auto& item : value.get_array()) {
      BIVY_TRY(addTokens(item, tokens));
      tokens.push_back({Type::Symbol, ","});
    }
  } else {
    for (const auto& [key, item] : value.get_object()) {
      BIVY_TRY(Lexer(key, tokens).readString({}, 0));
      tokens.push_back({Type::Symbol, "="});
      BIVY_TRY(addTokens(item, tokens));
    }
  }
  tokens.push_back({Type::Close, value.is_array() ? "]" : "}"});
  return {};
}

/// Adds the blocks that `value` describes. `head` has their type, and the labels read so far.
void addBlocks(Block& parent, const Block& head, std::size_t labelCount, const Json& value) {
  if (value.is_array()) {
    for (const auto& item : value.get_array()) addBlocks(parent, head, labelCount, item);
  }
  if (!value.is_object()) return;
  if (head.labels.size() < labelCount) {
    for (const auto& [label, item] : value.get_object()) {
      auto labelled = head;
      labelled.labels.emplace_back(label);
      addBlocks(parent, labelled, labelCount, item);
    }
    return;
  }
  auto block = head;
  // Only a schema tells a nested block from an argument, so an object is recorded as both.
  for (const auto& [name, item] : value.get_object()) {
    addBlocks(block, Block{name}, name == "dynamic" ? 1 : 0, item);
    Expression tokens;
    if (name == "depends_on" && item.is_array()) {
      for (const auto& each : item.get_array()) {
        if (each.is_string()) std::ignore = Lexer(each.get_string(), tokens).readCode();
        tokens.push_back({Type::Symbol, ","});
      }
    } else if (!addTokens(item, tokens)) {
      // Text that is no template, such as a description, has no value for the review.
      tokens.clear();
    }
    std::erase_if(tokens, [](const Token& token) { return token.type == Type::Newline; });
    block.arguments[name] = std::move(tokens);
    if (item.is_string()) {
      Expression unused;
      auto quoted = Lexer(item.get_string(), unused).quoteTemplate();
      if (quoted) block.written[name] = *std::move(quoted);
    } else if (item.is_primitive()) {
      block.written[name] = serialize(item);
    }
  }
  parent.blocks.push_back(std::move(block));
}

Result<Block> parseJsonFile(std::string_view text) {
  static const std::map<std::string_view, std::size_t> kLabelCounts{
      {"resource", 2}, {"data", 2},   {"module", 1}, {"provider", 1},
      {"variable", 1}, {"output", 1}, {"locals", 0}};
  const auto document = BIVY_TRY(parseJson(text));
  Block file;
  for (const auto& part : document.is_array() ? document.get_array() : JsonArray{document}) {
    if (!part.is_object()) continue;
    for (const auto& [type, value] : part.get_object()) {
      const auto count = kLabelCounts.find(type);
      if (count != kLabelCounts.end()) addBlocks(file, Block{type}, count->second, value);
    }
  }
  return file;
}

}  // namespace

const Expression* Block::argument(std::string_view name) const {
  const auto found = arguments.find(name);
  return found == arguments.end() ? nullptr : &found->second;
}

std::vector<Nested> nested(const Block& parent, std::string_view type) {
  std::vector<Nested> found;
  for (const auto& block : parent.blocks) {
    if (block.type == type) found.push_back({&block});
    if (block.type != "dynamic" || block.labels.empty() || block.labels[0] != type) continue;
    for (const auto& content : block.blocks) {
      if (content.type == "content") found.push_back({&content, block.argument("for_each")});
    }
  }
  return found;
}

Result<Block> parse(const std::string& path, std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (path.ends_with(".json")) return parseJsonFile(text);
  Expression tokens;
  BIVY_TRY(Lexer(text, tokens).readCode());
  Block file;
  BIVY_TRY(Parser(tokens).readBody(file));
  return file;
}

}  // namespace bivy::terraform::hcl
