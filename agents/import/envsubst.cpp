#include "agents/import/envsubst.hpp"

#include "core/model/text.hpp"

#include <boost/algorithm/string/replace.hpp>

#include <regex>

namespace bivy::import {
namespace {

constexpr const char* kName = R"(([A-Za-z_]\w{0,255}))";
/// These private-use characters stand for the braces, which would end a scalar in a flow
/// collection.
constexpr const char* kOpen = "\uE000";
constexpr const char* kClose = "\uE001";
constexpr const char* kCloseInQuotes = "\uE002";

class Filler {
 public:
  Filler(const Document& document, bool manifest, Context& context)
      : document_(document), manifest_(manifest), context_(context) {}

  Json fill(const Json& value, const std::string& path) const {
    if (value.is_string()) return fillScalar(plainText(value), path);
    if (const auto* items = value.if_array()) {
      JsonArray filled;
      for (const auto& item : *items) filled.push_back(fill(item, itemPath(path, filled.size())));
      return filled;
    }
    if (!value.is_object()) return value;
    JsonObject filled;
    for (const auto& [key, member] : value.get_object()) {
      const auto inner = memberPath(path, key);
      filled[fillText(key, inner)] = fill(member, inner);
    }
    return filled;
  }

 private:
  /// A variable that stands alone and unquoted may be a number or a boolean, as if it were written
  /// there.
  Json fillScalar(const std::string& text, const std::string& path) const {
    static const std::regex kAlone(fmt::format(R"(\${}{}{})", kOpen, kName, kClose));
    const auto filled = fillText(text, path);
    const auto typed = std::regex_match(text, kAlone) ? parseJson(filled).value_or(Json()) : Json();
    return (typed.is_bool() || typed.is_int64()) && serialize(typed) == filled ? typed
                                                                               : Json(filled);
  }

  std::string fillText(const std::string& text, const std::string& path) const {
    // A file in UTF-16 still has its braces.
    static const std::regex kMarked(
        fmt::format(R"((\$?)\$(?:\{{|{}){}(?:\}}|{}|{}))", kOpen, kName, kClose, kCloseInQuotes));
    std::string filled;
    auto rest = text.begin();
    for (std::smatch match; std::regex_search(rest, text.end(), match, kMarked);
         rest = match[0].second) {
      filled += match.prefix();
      const auto name = match.str(2);
      filled += match.length(1) == 0 ? valueOf(name, path)
                                     : fmt::format("{}${{{}}}", manifest_ ? "$" : "", name);
    }
    return filled.append(rest, text.end());
  }

  std::string valueOf(const std::string& name, const std::string& path) const {
    const char* value = std::getenv(name.c_str());
    if (value != nullptr)
      return manifest_ ? boost::replace_all_copy(std::string(value), "${", "$${") : value;
    if (!context_.options.namesOnly) {
      context_.problems.insert(
          {context_.file, document_.positionOf(path), path,
           fmt::format(
               "the variable {0} is not set; export it, or write $${{{0}}} to keep it as text",
               name)});
    }
    return fmt::format("${{{}}}", name);
  }

  const Document& document_;
  bool manifest_;
  Context& context_;
};

}  // namespace

std::string markVariables(const std::string& text) {
  static const std::regex kVariable(fmt::format(R"(\$\{{{}\}})", kName));
  static const std::regex kBeforeQuote(fmt::format(R"(\$\{{{}\}}(?=["']))", kName));
  const auto marked =
      std::regex_replace(text, kBeforeQuote, fmt::format("$${}$1{}", kOpen, kCloseInQuotes));
  return std::regex_replace(marked, kVariable, fmt::format("$${}$1{}", kOpen, kClose));
}

void fillVariables(Document& document, bool manifest, Context& context) {
  document.root = Filler(document, manifest, context).fill(document.root, "");
}

}  // namespace bivy::import
