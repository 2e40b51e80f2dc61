#include <bivy/yaml.hpp>

#include <yaml.h>
#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace bivy {
namespace {

constexpr int kMaxDepth = 64;
/// Roughly the memory that a file may come to, with its aliases expanded.
constexpr std::size_t kMaxWeight = 96 << 20;
constexpr std::size_t kNodeWeight = 128;

Position positionAt(const yaml_mark_t& mark) {
  return {static_cast<int>(mark.line) + 1, static_cast<int>(mark.column) + 1};
}

std::string_view textOf(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

template <class Number>
std::optional<Number> exactly(std::string_view text) {
  Number number{};
  const bool read = std::from_chars(text.begin(), text.end(), number).ec == std::errc{};
  return read && fmt::to_string(number) == text ? std::optional(number) : std::nullopt;
}

Json typePlainScalar(std::string_view text) {
  if (text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL") return {};
  if (text == "true" || text == "false") return text == "true";
  if (const auto integer = exactly<std::int64_t>(text)) return *integer;
  if (const auto number = exactly<double>(text); number && std::isfinite(*number)) return *number;
  return Json(text);
}

/// JSON spells a character beyond U+FFFF as two escapes, which is the one thing YAML cannot read.
std::string joinSurrogates(std::string text) {
  if (text.find("\\u") == std::string::npos || !parseJson(text)) return text;
  const auto escapeAt = [&](std::size_t at) {
    unsigned unit = 0;
    if (text.compare(at, 2, "\\u") == 0) std::from_chars(&text[at + 2], &text[at + 6], unit, 16);
    return unit;
  };
  std::string joined;
  for (std::size_t at = 0; at < text.size();) {
    if (const auto high = escapeAt(at); high >= 0xd800 && high < 0xdc00) {
      const auto low = escapeAt(at + 6);
      joined += fmt::format("\\U{:08x}", 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
      at += 12;
    } else {
      const std::size_t length = text[at] == '\\' ? 2 : 1;
      joined.append(text, at, length);
      at += length;
    }
  }
  return joined;
}

enum class Quoting { Allowed, Never };

/// Builds documents from libyaml's events. Throws a Problem.
class Reader {
 public:
  Reader(std::string file, std::string_view bytes, Quoting quoting)
      : file_(std::move(file)), bytes_(bytes), quoting_(quoting) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(bytes.data()),
                                 bytes.size());
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  std::vector<Document> documents() {
    std::vector<Document> documents;
    while (next() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      anchors_.clear();
      next();
      positions_ = {{"", here()}};
      Json root = node("", 0);
      if (!root.is_null()) documents.push_back({std::move(root), std::move(positions_)});
    }
    return documents;
  }

 private:
  struct Anchor {
    Json value;
    std::size_t weight;
    int height;
  };

  Position here() const { return positionAt(event_.start_mark); }

  std::string_view quoted(std::string_view text) const {
    return quoting_ == Quoting::Allowed ? text : "...";
  }

  [[noreturn]] void reject(const std::string& path, std::string message) const {
    throw Problem{file_, here(), path, std::move(message)};
  }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) throw syntaxProblem();
    return event_.type;
  }

  Problem syntaxProblem() const {
    const std::string cause = parser_.problem == nullptr ? "out of memory" : parser_.problem;
    if (parser_.error == YAML_READER_ERROR) {
      const auto line = std::ranges::count(bytes_.substr(0, parser_.problem_offset), '\n') + 1;
      return {file_, {static_cast<int>(line), 1}, "", cause + "; save the file as UTF-8 text"};
    }
    const std::string context = parser_.context == nullptr ? "" : parser_.context;
    if (context.ends_with("quoted scalar") && cause.starts_with("found unexpected")) {
      return {file_, positionAt(parser_.context_mark), "", "this quote is never closed"};
    }
    const auto position = positionAt(parser_.problem_mark);
    auto message = context.empty() ? cause
                                   : fmt::format("{} {} from line {}", cause, context,
                                                 positionAt(parser_.context_mark).line);
    const auto line = lineText(position.line);
    if (line.find('\t') != std::string_view::npos) {
      message += "; indent with spaces, not tabs";
    } else if (const auto odd = lineWith("\u00a0", position.line)) {
      message +=
          fmt::format("; line {} has a no-break space, where a plain one may be meant", *odd);
    } else if (line.starts_with("```")) {
      message += "; remove the ``` lines of Markdown";
    } else if (bytes_.starts_with("//") || line.find(" // ") != std::string_view::npos) {
      message += "; a comment starts with #, not //";
    } else if (context.find("flow") != std::string::npos && line.find("${") != std::string::npos) {
      auto braced = line.substr(line.find("${"));
      braced = braced.substr(0, braced.find('}'));
      message +=
          braced.find('.') == std::string_view::npos
              ? fmt::format("; {:.60}}} is a shell variable that was not filled in", quoted(braced))
              : "; inside [] or {}, put a ${reference} in quotes";
    }
    return {file_, position, "", message};
  }

  /// The parser often stumbles only on the line after a mistake, so that one counts too.
  std::optional<int> lineWith(std::string_view text, int stumbled) const {
    for (const int line : {std::max(stumbled - 1, 1), stumbled}) {
      if (lineText(line).find(text) != std::string_view::npos) return line;
    }
    return std::nullopt;
  }

  std::string_view lineText(int line) const {
    auto rest = bytes_;
    while (--line > 0) rest.remove_prefix(rest.find('\n') + 1);
    return rest.substr(0, rest.find('\n'));
  }

  void charge(const std::string& path, std::size_t weight, int depth) {
    weight_ += weight;
    deepest_ = std::max(deepest_, depth);
    if (depth > kMaxDepth) reject("", fmt::format("nested more than {} levels deep", kMaxDepth));
    if (weight_ > kMaxWeight) reject(path, "too large, with its aliases expanded; split the file");
  }

  /// Reads the node that starts at the current event.
  Json node(const std::string& path, int depth) {
    if (event_.type == YAML_ALIAS_EVENT) return alias(path, depth);
    // The three kinds of node keep their anchor and tag at the same place in the union.
    const std::string anchor(textOf(event_.data.scalar.anchor));
    const auto tag = textOf(event_.data.scalar.tag);
    if (!tag.empty() && (!tag.starts_with("tag:yaml.org,2002:") || tag.ends_with(":binary"))) {
      reject(path, fmt::format("the tag {} is not supported; put text in quotes", quoted(tag)));
    }

    const auto weightBefore = weight_;
    const int deepestBefore = std::exchange(deepest_, depth);
    charge(path, kNodeWeight + path.size(), depth);
    Json value = event_.type == YAML_SCALAR_EVENT           ? scalar(path, tag)
                 : event_.type == YAML_SEQUENCE_START_EVENT ? sequence(path, depth)
                                                            : mapping(path, depth);
    if (!anchor.empty()) {
      const auto weight = weight_ - weightBefore;
      anchors_.insert_or_assign(anchor, Anchor{value, weight, deepest_ - depth});
      charge(path, weight, depth);
    }
    deepest_ = std::max(deepest_, deepestBefore);
    return value;
  }

  Json alias(const std::string& path, int depth) {
    const std::string name(textOf(event_.data.alias.anchor));
    const auto anchor = anchors_.find(name);
    if (anchor == anchors_.end()) {
      reject(path,
             fmt::format("no anchor &{} ends before this alias; put text in quotes", quoted(name)));
    }
    charge(path, anchor->second.weight, depth + anchor->second.height);
    return anchor->second.value;
  }

  std::string_view scalarText() const {
    return {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length};
  }

  bool plainScalar() const { return event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE; }

  Json scalar(const std::string& path, std::string_view tag) {
    charge(path, scalarText().size(), 0);
    return plainScalar() && !tag.ends_with(":str") ? typePlainScalar(scalarText())
                                                   : Json(scalarText());
  }

  Json sequence(const std::string& path, int depth) {
    JsonArray items;
    while (next() != YAML_SEQUENCE_END_EVENT) {
      const auto child = itemPath(path, items.size());
      positions_[child] = here();
      items.push_back(node(child, depth + 1));
    }
    return items;
  }

  Json mapping(const std::string& path, int depth) {
    JsonObject members;
    JsonObject merged;
    while (next() != YAML_MAPPING_END_EVENT) {
      if (event_.type == YAML_MAPPING_START_EVENT && members.empty()) {
        reject(path, "{{ }} is a template that was not filled in; render the file first");
      }
      if (event_.type != YAML_SCALAR_EVENT) reject(path, "a key must be text");
      const std::string key(scalarText());
      const auto child = memberPath(path, key);
      if (key == "<<" && plainScalar()) {
        next();
        merge(path, node(child, depth + 1), merged);
        continue;
      }
      if (members.contains(key)) {
        reject(child, fmt::format("duplicate key, first given on line {}; keep one",
                                  positions_[child].line));
      }
      positions_[child] = here();
      next();
      members.emplace(key, node(child, depth + 1));
    }
    for (const auto& [key, value] : merged) members.emplace(key, value);
    return members;
  }

  void merge(const std::string& path, const Json& sources, JsonObject& merged) const {
    for (const auto& source : sources.is_array() ? sources.get_array() : JsonArray(1, sources)) {
      if (!source.is_object()) reject(path, "<< takes a mapping, or a list of mappings");
      for (const auto& [key, value] : source.get_object()) merged.emplace(key, value);
    }
  }

  std::string file_;
  std::string_view bytes_;
  Quoting quoting_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, Anchor> anchors_;
  std::map<std::string, Position> positions_;
  std::size_t weight_ = 0;
  int deepest_ = 0;
};

tl::expected<std::vector<Document>, Problem> parse(const std::string& file, std::string bytes,
                                                   Quoting quoting) {
  try {
    if (bytes.size() > kMaxFileBytes) {
      throw Problem{file, {}, "", fmt::format("larger than {} MiB; split it", kMaxFileBytes >> 20)};
    }
    bytes = joinSurrogates(std::move(bytes));
    return Reader(file, bytes, quoting).documents();
  } catch (const Problem& problem) {
    return tl::unexpected(problem);
  }
}

}  // namespace

Position Document::positionOf(std::string path) const {
  while (!path.empty() && !positions.contains(path)) {
    const auto step = path.find_last_of(".[");
    path.resize(step == std::string::npos ? 0 : step);
  }
  const auto found = positions.find(path);
  return found == positions.end() ? Position() : found->second;
}

tl::expected<std::vector<Document>, Problem> readYaml(const std::string& file, std::string bytes) {
  return parse(file, std::move(bytes), Quoting::Allowed);
}

Result<Document> readLoginFile(const std::string& path) {
  auto documents = parse(path, BIVY_TRY(readFile(path)), Quoting::Never);
  if (!documents) return refuse(ErrorClass::Invalid, "{}", documents.error().text());
  if (documents->size() > 1) {
    return refuse(ErrorClass::Invalid, "{}:{}: this starts a second document; merge the two", path,
                  (*documents)[1].positionOf("").line);
  }
  return documents->empty() ? Document() : std::move(documents->front());
}

std::optional<bool> asFlag(std::string word) {
  boost::to_lower(word);
  if (word == "true" || word == "yes" || word == "on" || word == "y") return true;
  if (word == "false" || word == "no" || word == "off" || word == "n") return false;
  return std::nullopt;
}

}  // namespace bivy
