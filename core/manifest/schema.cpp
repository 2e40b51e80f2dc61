#include "core/manifest/schema.hpp"

#include "core/model/text.hpp"

#include <charconv>
#include <cmath>
#include <regex>

namespace bivy {

/// These traits omit the locale's equivalence classes, `[[=a=]]`. JSON Schema has none, and
/// preparing for them is most of what it costs to compile a pattern.
struct RegexTraits : std::regex_traits<char> {
  template <class Iterator>
  std::string transform_primary(Iterator first, Iterator last) const {
    return {first, last};
  }
};

struct Schema::Regex : std::basic_regex<char, RegexTraits> {
  using basic_regex::basic_regex;
};

namespace {

using Type = Schema::Type;

/// std::regex recurses once for each character.
constexpr std::size_t kLongestMatched = 2048;

struct TypeName {
  Type type;
  std::string_view keyword;
  std::string_view phrase;
};
constexpr std::array<TypeName, 6> kTypeNames{{{Type::Object, "object", "a mapping"},
                                              {Type::Array, "array", "a list"},
                                              {Type::String, "string", "text"},
                                              {Type::Integer, "integer", "a whole number"},
                                              {Type::Number, "number", "a number"},
                                              {Type::Boolean, "boolean", "true or false"}}};

template <class T>
Result<> assign(T& member, const Json& value) {
  member = BIVY_TRY(fromJson<T>(value));
  return {};
}

Result<> parseKeyword(Schema& schema, std::string_view keyword, const Json& value) {
  if (keyword == "description") return assign(schema.description, value);
  if (keyword == "default") return assign(schema.fallback, value);
  if (keyword == "x-secret") return assign(schema.secret, value);
  if (keyword == "x-reads-file") return assign(schema.readsFile, value);
  if (keyword == "x-unique") return assign(schema.unique, value);
  if (keyword == "required") return assign(schema.required, value);
  if (keyword == "minimum") return assign(schema.minimum, value);
  if (keyword == "maximum") return assign(schema.maximum, value);
  if (keyword == "minLength" || keyword == "minItems") return assign(schema.minSize, value);
  if (keyword == "maxLength" || keyword == "maxItems") return assign(schema.maxSize, value);

  const auto* type = std::ranges::find(kTypeNames, plainText(value), &TypeName::keyword);
  if (keyword == "type" && type != kTypeNames.end()) {
    schema.type = type->type;
  } else if (keyword == "enum" && value.is_array()) {
    schema.choices = value.get_array();
  } else if (keyword == "format" && value == "duration") {
    schema.duration = true;
  } else if (keyword == "additionalProperties" && value.is_bool()) {
    schema.closed = !value.get_bool();
  } else if (keyword == "additionalProperties" || keyword == "items") {
    schema.elements = std::make_shared<Schema>(BIVY_TRY(Schema::parse(value)));
    schema.hasItems = keyword == "items";
  } else if (keyword == "properties" && value.is_object()) {
    for (const auto& [name, property] : value.get_object()) {
      schema.properties[name] = BIVY_TRY(Schema::parse(property));
      schema.propertyOrder.emplace_back(name);
    }
  } else if (keyword == "pattern") {
    schema.pattern = plainText(value);
    try {
      schema.regex = std::make_shared<Schema::Regex>(schema.pattern);
    } catch (const std::regex_error& error) {
      return refuse(ErrorClass::Invalid, "bad pattern {}: {}", serialize(value), error.what());
    }
  } else if (keyword != "title" && keyword != "examples" && keyword != "$schema") {
    return refuse(ErrorClass::Invalid, "\"{}\": {} is outside the supported subset of JSON Schema",
                  keyword, serialize(value));
  }
  return {};
}

/// A leading zero is refused: it means octal to some readers and nothing to others.
template <class Number>
bool convertText(Json& value) {
  if (!value.is_string()) return false;
  const std::string_view text = value.get_string();
  const auto digits = text.substr(text.starts_with('-') ? 1 : 0);
  if (digits.size() > 1 && digits[0] == '0' && digits[1] != '.') return false;
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || !std::isfinite(number)) return false;
  value = number;
  return true;
}

bool convert(Json& value, Type type) {
  switch (type) {
    case Type::Any:
      return true;
    case Type::Object:
      if (value.is_null()) value.emplace_object();
      return value.is_object();
    case Type::Array:
      if (value.is_null()) value.emplace_array();
      return value.is_array();
    case Type::String:
      if (value.is_number() || value.is_bool()) value = plainText(value);
      return value.is_string();
    case Type::Integer:
      return value.is_int64() || convertText<std::int64_t>(value);
    case Type::Number:
      return value.is_number() || convertText<double>(value);
    case Type::Boolean:
      if (value == "true" || value == "True" || value == "TRUE") value = true;
      if (value == "false" || value == "False" || value == "FALSE") value = false;
      return value.is_bool();
  }
  return false;
}

std::string describeValue(const Json& value) {
  constexpr std::size_t kLongestQuoted = 60;
  if (value.is_null()) return "no value";
  if (value.is_structured()) return value.is_array() ? "a list" : "a mapping";
  const auto text = plainText(value);
  return text.size() > kLongestQuoted ? "a long text" : fmt::format("\"{}\"", text);
}

std::int64_t sizeOf(const Json& value) {
  if (value.is_array()) return std::ssize(value.get_array());
  return std::ranges::count_if(value.get_string(), [](char c) { return (c & 0xc0) != 0x80; });
}

/// Returns what the value should have been, if it breaks a constraint.
std::optional<std::string> unmetConstraint(const Json& value, const Schema& schema) {
  if (!schema.choices.empty() && std::ranges::count(schema.choices, value) == 0) {
    std::vector<std::string> names;
    std::ranges::transform(schema.choices, std::back_inserter(names), plainText);
    return "one of " + join(names);
  }
  if (value.is_number()) {
    const auto number = value.to_number<double>();
    if (schema.minimum > number) return fmt::format("at least {}", *schema.minimum);
    if (schema.maximum && number > schema.maximum) {
      return fmt::format("at most {}", *schema.maximum);
    }
  }
  if (value.is_string() || value.is_array()) {
    const auto* unit = value.is_array() ? "item(s)" : "character(s)";
    const auto size = sizeOf(value);
    if (schema.minSize > size) return fmt::format("at least {} {}", *schema.minSize, unit);
    if (schema.maxSize && size > schema.maxSize) {
      return fmt::format("at most {} {}", *schema.maxSize, unit);
    }
  }
  if (const auto* text = value.if_string()) {
    if (schema.duration && !parseDuration(*text)) {
      return "a duration with a unit, such as 500ms, 90s, 1h30m or 2d";
    }
    if (schema.regex && (text->size() > kLongestMatched ||
                         !std::regex_search(text->begin(), text->end(), *schema.regex))) {
      return "text that matches " + schema.pattern;
    }
  }
  return std::nullopt;
}

void conformMembers(SchemaCheck& check, JsonObject& members, const Schema& schema,
                    const std::string& path) {
  for (const auto& [name, property] : schema.properties) {
    if (property.fallback) members.emplace(name, *property.fallback);
  }
  for (const auto& name : schema.required) {
    if (members.contains(name)) continue;
    check.findings.push_back({memberPath(path, name), "missing; this field is required"});
  }
  for (auto& member : members) {
    const std::string name(member.key());
    const auto child = memberPath(path, name);
    if (const auto property = schema.properties.find(name); property != schema.properties.end()) {
      check.conform(member.value(), property->second, child);
    } else if (schema.elements) {
      check.conform(member.value(), *schema.elements, child);
    } else if (schema.closed) {
      const auto known = keysOf(schema.properties);
      auto hint = didYouMean(name, known);
      if (hint.empty() && !known.empty()) hint = "; the fields here are " + join(known);
      check.findings.push_back({child, fmt::format("unknown field \"{}\"{}", name, hint)});
    }
  }
}

}  // namespace

Result<Schema> Schema::parse(const Json& json) {
  Schema schema;
  if (json.is_null()) return schema;
  if (!json.is_object()) return refuse(ErrorClass::Invalid, "a schema must be a mapping");
  for (const auto& [keyword, value] : json.get_object()) {
    BIVY_TRY(parseKeyword(schema, keyword, value));
  }
  return schema;
}

bool Schema::holdsSecret() const {
  return secret || (elements && elements->holdsSecret()) ||
         std::ranges::any_of(properties,
                             [](const auto& each) { return each.second.holdsSecret(); });
}

void SchemaCheck::conform(Json& value, const Schema& schema, const std::string& path) {
  if (schema.secret) secrets[path];
  if (symbolic.contains(path)) return;

  const auto kindGiven = value.kind();
  const auto expected =
      convert(value, schema.type)
          ? unmetConstraint(value, schema)
          : std::string(std::ranges::find(kTypeNames, schema.type, &TypeName::type)->phrase);
  if (expected) {
    const bool quotable = !schema.secret && !substituted.contains(path);
    findings.push_back({path, fmt::format("expected {}{}", *expected,
                                          quotable ? ", but found " + describeValue(value) : "")});
    return;
  }
  if (value.kind() != kindGiven) converted.push_back(path);
  if (schema.secret) secrets[path] = plainText(value);

  if (auto* members = value.if_object()) conformMembers(*this, *members, schema, path);
  if (auto* items = value.if_array(); items != nullptr && schema.elements) {
    for (std::size_t i = 0; i < items->size(); ++i) {
      conform((*items)[i], *schema.elements, itemPath(path, i));
    }
  }
}

}  // namespace bivy
