#include "core/manifest/references.hpp"

#include "core/model/text.hpp"

#include <charconv>

namespace bivy {
namespace {

constexpr std::string_view kWordCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
/// No real config nears this limit, but a short file can name a large value many times.
constexpr std::size_t kLongestText = 16 << 20;

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string takeWord(std::string_view& text) {
  std::string word(text.substr(0, text.find_first_not_of(kWordCharacters)));
  text.remove_prefix(word.size());
  return word;
}

void skipSpaces(std::string_view& text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
}

/// A dot right after the first word is never shell syntax, so `${FILE%.txt}` is left alone.
bool startsReference(std::string_view text) {
  if (!skip(text, "${")) return false;
  skipSpaces(text);
  return !takeWord(text).empty() && text.starts_with('.');
}

Result<Reference> takeReference(std::string_view& text) {
  skip(text, "${");
  skipSpaces(text);
  std::vector<std::string> words{takeWord(text)};
  bool closed = true;
  while (closed && !words.back().empty() && (text.starts_with('.') || text.starts_with('['))) {
    const bool index = text.starts_with('[');
    text.remove_prefix(1);
    words.push_back(takeWord(text));
    closed = !index || skip(text, "]");
  }
  skipSpaces(text);
  if (!closed || words.back().empty() || !skip(text, "}")) {
    return refuse(
        ErrorClass::Invalid,
        "malformed reference to \"{}\"; write ${{name.output}}, or $${{ for a literal ${{",
        words.front());
  }
  return Reference{words[0], words[1], {words.begin() + 2, words.end()}};
}

std::string escaped(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto rest = text.substr(at);
    if (startsReference(rest) || (rest.starts_with("${") && out.ends_with('$'))) out += '$';
    out += text[at];
  }
  return out;
}

struct ExpandedText {
  Json value;
  bool symbolic = false;
  bool substituted = false;
};

Result<ExpandedText> expandText(std::string_view text, const Lookup& lookup) {
  const auto whole = text;
  ExpandedText result;
  std::string symbolicPart;  // The text up to and including the last unknown reference.
  std::string literal;
  while (!text.empty()) {
    if (skip(text, "$${")) {
      literal += "${";
      continue;
    }
    if (!startsReference(text)) {
      literal += text.front();
      text.remove_prefix(1);
      continue;
    }
    const auto start = text;
    const auto reference = BIVY_TRY(takeReference(text));
    const auto written = start.substr(0, start.size() - text.size());
    const auto root = BIVY_TRY(lookup(reference));
    if (!root) {
      result.symbolic = true;
      symbolicPart += escaped(std::exchange(literal, {})).append(written);
      continue;
    }
    result.substituted = true;
    result.value = BIVY_TRY(followSubpath(*root, reference));
    if (written.size() == whole.size()) return result;
    if (result.value.is_structured() || result.value.is_null()) {
      return refuse(ErrorClass::Invalid, "{} is not text or a number, so it must stand alone",
                    written);
    }
    literal += plainText(result.value);
    if (literal.size() > kLongestText) return refuse(ErrorClass::Invalid, "too long once expanded");
  }
  result.value = result.symbolic ? symbolicPart + escaped(literal) : literal;
  return result;
}

/// Says what a value has in place of the member or item that was asked for.
std::string hintFor(const std::string& step, const Json& value) {
  constexpr std::size_t kMostListed = 12;
  if (const auto* items = value.if_array()) {
    return fmt::format("; it is a list of {}, counted from 0", items->size());
  }
  if (!value.is_object()) return "; it is a single value";
  const auto names = keysOf(value.get_object());
  if (names.empty()) return "; it is empty";
  const auto hint = didYouMean(step, names);
  return hint.empty() && names.size() <= kMostListed ? "; it has " + join(names) : hint;
}

}  // namespace

Result<Json> followSubpath(const Json& root, const Reference& reference) {
  const Json* value = &root;
  auto path = reference.source + '.' + reference.name;
  for (const auto& step : reference.subpath) {
    std::size_t index = 0;
    const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), index);
    const bool isIndex = error == std::errc{} && *end == '\0';
    const auto* inner = value->is_object()             ? value->get_object().if_contains(step)
                        : value->is_array() && isIndex ? value->get_array().if_contains(index)
                                                       : nullptr;
    if (inner == nullptr) {
      return refuse(ErrorClass::Invalid, "{} has no \"{}\"{}", path, step, hintFor(step, *value));
    }
    path = value->is_array() ? itemPath(path, index) : memberPath(path, step);
    value = inner;
  }
  return *value;
}

void forEachText(Json& value, const std::string& path,
                 const std::function<void(Json&, const std::string&)>& visit) {
  if (auto* members = value.if_object()) {
    for (auto& each : *members) forEachText(each.value(), memberPath(path, each.key()), visit);
  } else if (auto* items = value.if_array()) {
    for (std::size_t i = 0; i < items->size(); ++i) {
      forEachText((*items)[i], itemPath(path, i), visit);
    }
  } else if (value.is_string()) {
    visit(value, path);
  }
}

void Expansion::expand(Json& value, const std::string& path) {
  forEachText(value, path, [this](Json& text, const std::string& field) {
    auto expanded = expandText(text.get_string(), lookup);
    if (!expanded) findings.push_back({field, expanded.error().message});
    if (!expanded || expanded->symbolic) symbolic.insert(field);
    if (!expanded) return;
    if (expanded->substituted) substituted.insert(field);
    text = std::move(expanded->value);
  });
}

void Expansion::escapeLiterals(Json& value, const std::string& path) const {
  forEachText(value, path, [this](Json& text, const std::string& field) {
    if (!symbolic.contains(field)) text = escaped(text.get_string());
  });
}

}  // namespace bivy
