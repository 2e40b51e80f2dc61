#include "plugins/kubernetes/manifests.hpp"

#include <bivy/kube/object.hpp>
#include <bivy/yaml.hpp>

#include <yaml.h>
#include <boost/json/parse.hpp>

#include <charconv>
#include <cmath>
#include <set>

namespace bivy::kubernetes {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 200;
/// Roughly the memory that a text may come to, with its aliases expanded.
constexpr std::size_t kMaxWeight = 256 << 20;
constexpr std::size_t kNodeWeight = 32;

template <class Number, class... Base>
std::optional<Number> wholeAs(std::string_view text, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<Json> numberIn(std::string text) {
  if (text.starts_with('_')) return std::nullopt;
  std::erase(text, '_');
  const int sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.erase(0, 1);
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  for (const auto& [prefix, base] :
       {std::pair<std::string_view, int>{"0x", 16}, {"0o", 8}, {"0b", 2}, {"0", 8}, {"", 10}}) {
    if (!text.starts_with(prefix) || text.find('-') != std::string::npos) continue;
    if (const auto integer = wholeAs<std::int64_t>(text.substr(prefix.size()), base)) {
      return Json(sign * *integer);
    }
  }
  const auto real = wholeAs<double>(text);
  if (!real) return std::nullopt;
  constexpr double kLargestExact = 1e15;
  const bool integral = std::floor(*real) == *real && *real < kLargestExact;
  return integral ? Json(sign * static_cast<std::int64_t>(*real)) : Json(sign * *real);
}

Json typePlainScalar(const std::string& text) {
  static const std::set<std::string> kNull{"", "~", "null", "Null", "NULL"};
  static const std::set<std::string> kTrue{"y",  "Y",  "yes",  "Yes",  "YES", "on",
                                           "On", "ON", "true", "True", "TRUE"};
  static const std::set<std::string> kFalse{"n",   "N",   "no",    "No",    "NO",   "off",
                                            "Off", "OFF", "false", "False", "FALSE"};
  if (kNull.contains(text)) return {};
  if (kTrue.contains(text) || kFalse.contains(text)) return kTrue.contains(text);
  return numberIn(text).value_or(Json(text));
}

struct Parsed {
  int line = 0;
  Json value;
};

/// Builds values from libyaml's events. Throws the number of a line that it cannot read.
class Parser {
 public:
  struct Unreadable {
    int line;
  };

  explicit Parser(std::string_view bytes) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(bytes.data()),
                                 bytes.size());
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  std::vector<Parsed> documents() {
    std::vector<Parsed> all;
    while (next() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      next();
      const int line = lineOf(event_.start_mark);
      if (auto value = node(0); !value.is_null()) all.push_back({line, std::move(value)});
    }
    return all;
  }

 private:
  static int lineOf(const yaml_mark_t& mark) { return static_cast<int>(mark.line) + 1; }
  static std::string textOf(const yaml_char_t* text) {
    return text == nullptr ? "" : reinterpret_cast<const char*>(text);
  }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) throw Unreadable{lineOf(parser_.problem_mark)};
    return event_.type;
  }

  void require(bool condition) const {
    if (!condition) throw Unreadable{lineOf(event_.start_mark)};
  }

  std::string scalarText() const {
    return {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length};
  }

  Json node(int depth) {
    require(depth < kMaxDepth && weight_ < kMaxWeight);
    // Every kind of node keeps its anchor at the same place in the union.
    const auto anchor = textOf(event_.data.alias.anchor);
    if (event_.type == YAML_ALIAS_EVENT) {
      require(anchors_.contains(anchor));
      weight_ += anchors_[anchor].second;
      return anchors_[anchor].first;
    }
    const auto weightBefore = std::exchange(weight_, weight_ + kNodeWeight);
    Json value = event_.type == YAML_SCALAR_EVENT           ? scalar()
                 : event_.type == YAML_SEQUENCE_START_EVENT ? sequence(depth)
                                                            : mapping(depth);
    if (!anchor.empty()) anchors_[anchor] = {value, weight_ - weightBefore};
    return value;
  }

  Json scalar() {
    weight_ += event_.data.scalar.length;
    const auto tag = textOf(event_.data.scalar.tag);
    const bool typed =
        tag.empty() ? event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE : !tag.ends_with(":str");
    return typed ? typePlainScalar(scalarText()) : Json(scalarText());
  }

  Json sequence(int depth) {
    JsonArray items;
    while (next() != YAML_SEQUENCE_END_EVENT) items.push_back(node(depth + 1));
    return items;
  }

  Json mapping(int depth) {
    JsonObject members;
    while (next() != YAML_MAPPING_END_EVENT) {
      const bool written = event_.type == YAML_SCALAR_EVENT;
      const bool plain = written && event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
      auto key = written ? scalarText() : "";
      const auto typedKey = node(depth + 1);
      if (!written) key = typedKey.is_string() ? kube::textAt(typedKey, "") : serialize(typedKey);
      next();
      auto value = node(depth + 1);
      if (key != "<<" || !plain) {
        members[key] = std::move(value);
        continue;
      }
      for (const auto& source : value.is_array() ? value.get_array() : JsonArray(1, value)) {
        require(source.is_object());
        members.insert(source.get_object().begin(), source.get_object().end());
      }
    }
    return members;
  }

  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, std::pair<Json, std::size_t>> anchors_;
  std::size_t weight_ = 0;
};

Result<std::vector<Parsed>> parse(const std::string& name, const std::string& bytes) {
  // YAML cannot read all of JSON's escapes.
  if (auto json = readJson(bytes)) return std::vector{Parsed{1, *std::move(json)}};
  try {
    return Parser(bytes).documents();
  } catch (const Parser::Unreadable& problem) {
    return refuse(ErrorClass::Invalid, "{}:{}: bivy cannot read this YAML", name, problem.line);
  }
}

Result<std::vector<Parsed>> parseFile(const fs::path& path) {
  std::error_code unknown;
  if (fs::exists(path, unknown) && !fs::is_regular_file(path, unknown)) {
    return refuse(ErrorClass::Invalid, "{} is not a file", path.string());
  }
  const auto bytes = BIVY_TRY(readFile(path));
  // bivy's own reader explains mistakes, and refuses the repeated keys that a missing `---` makes.
  if (const auto checked = readYaml(path, bytes); !checked) {
    return refuse(ErrorClass::Invalid, "{}", checked.error().text());
  }
  return parse(path, bytes);
}

void addFlattened(std::vector<Json>& objects, const Json& value) {
  if (!kube::textAt(value, "/kind").ends_with("List") ||
      !kube::valueAt(value, "/items").is_array()) {
    objects.push_back(value);
    return;
  }
  for (const auto& item : kube::itemsAt(value, "/items")) addFlattened(objects, item);
}

Result<> check(const std::string& source, const Json& object) {
  if (!object.is_object()) {
    return refuse(ErrorClass::Invalid, "{}: this is no Kubernetes object, which is a mapping",
                  source);
  }
  if (kube::textAt(object, "/kind") == "Kustomization" &&
      kube::textAt(object, "/apiVersion").starts_with("kustomize.config")) {
    return refuse(ErrorClass::Invalid, "{}: give the output of `kubectl kustomize` instead",
                  source);
  }
  for (const std::string pointer : {"/apiVersion", "/kind", "/metadata/name"}) {
    if (!kube::textAt(object, pointer).empty()) continue;
    auto field = pointer.substr(1);
    std::ranges::replace(field, '/', '.');
    return refuse(ErrorClass::Invalid, "{}: {} {}", source, field,
                  kube::valueAt(object, pointer).is_null() ? "is missing" : "must be text");
  }
  if (const auto metadata = fromJson<kube::Metadata>(object.at("metadata")); !metadata) {
    return refuse(ErrorClass::Invalid, "{}: metadata.{}; put text in quotes", source,
                  metadata.error().summary());
  }
  return {};
}

Result<std::set<fs::path>> filesAt(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return std::set{path};
  std::set<fs::path> files;
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    const auto name = entry->path().filename().string();
    auto ending = entry->path().extension().string();
    std::ranges::transform(ending, ending.begin(), [](unsigned char c) { return std::tolower(c); });
    if (name.starts_with('.') || (ending != ".yaml" && ending != ".yml" && ending != ".json")) {
      continue;
    }
    files.insert(entry->path());
  }
  if (!error) return files;
  return refuse(ErrorClass::Invalid, "cannot read {}: {}", path.string(), error.message());
}

}  // namespace

Result<std::vector<Manifest>> readManifests(const fs::path& path) {
  std::vector<Manifest> manifests;
  for (const auto& file : BIVY_TRY(filesAt(path))) {
    for (const auto& [line, value] : BIVY_TRY(parseFile(file))) {
      const auto source = fmt::format("{}:{}", file.string(), line);
      std::vector<Json> objects;
      addFlattened(objects, value);
      for (auto& object : objects) {
        BIVY_TRY(check(source, object));
        manifests.push_back({source, std::move(object.get_object())});
      }
    }
  }
  if (!manifests.empty()) return manifests;
  return refuse(ErrorClass::Invalid, "there is no object in {}", path.string());
}

Result<JsonObject> readValues(const fs::path& path) {
  auto documents = BIVY_TRY(parseFile(path));
  if (documents.empty()) return JsonObject();
  if (documents.size() == 1 && documents[0].value.is_object()) {
    return std::move(documents[0].value.get_object());
  }
  return refuse(ErrorClass::Invalid, "{}:{}: values must be one mapping", path.string(),
                documents.back().line);
}

Result<std::vector<Json>> readRendered(const std::string& text) {
  std::vector<Json> objects;
  for (const auto& document : BIVY_TRY(parse("the rendered chart", text))) {
    addFlattened(objects, document.value);
  }
  // Helm may also print what it has pulled.
  std::erase_if(objects, [](const Json& each) { return kube::textAt(each, "/kind").empty(); });
  return objects;
}

std::optional<Json> readJson(std::string_view text) {
  boost::json::error_code error;
  boost::json::parse_options options;
  options.max_depth = kMaxDepth;
  auto value = boost::json::parse(text, error, {}, options);
  return error ? std::nullopt : std::optional<Json>(std::in_place, std::move(value));
}

}  // namespace bivy::kubernetes
