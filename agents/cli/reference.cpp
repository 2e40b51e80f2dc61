#include "agents/cli/reference.hpp"

#include "core/model/text.hpp"

#include <bivy/problems.hpp>

#include <sstream>

namespace bivy::cli {
namespace {

constexpr std::string_view kResourceSchema =
#include "schemas/resource.schema.json.inc"
    ;
constexpr std::string_view kReferencePattern = R"(\$\{[^}]+\})";
constexpr std::string_view kDurationPattern = "^([0-9]+(d|h|ms|m|s))+$";
constexpr std::size_t kWidth = 100;

/// Unlike `Schema`, it keeps the author's order of fields.
struct Keywords {
  std::string type;
  std::string description;
  std::optional<Json> default_;
  std::vector<Json> enum_;
  std::string pattern;
  std::string format;
  std::optional<double> minimum, maximum, minLength, maxLength, minItems, maxItems;
  std::vector<std::string> required;
  JsonObject properties;
  Json items;
  Json additionalProperties;
};
BOOST_DESCRIBE_STRUCT(Keywords, (),
                      (type, description, default_, enum_, pattern, format, minimum, maximum,
                       minLength, maxLength, minItems, maxItems, required, properties, items,
                       additionalProperties))

Keywords keywordsOf(const Json& schema) { return fromJson<Keywords>(schema).value_or(Keywords{}); }

bool isSet(const Json& schema, std::string_view keyword) {
  const auto* value = schema.is_object() ? schema.get_object().if_contains(keyword) : nullptr;
  return value != nullptr && *value == true;
}

/// Text between backticks is code.
struct Field {
  std::string path;
  std::string type;
  std::string meaning;
};

std::string code(const Json& value) {
  return fmt::format("`{}`", value == "" ? "\"\"" : plainText(value));
}

std::string range(std::optional<double> least, std::optional<double> most, std::string_view unit) {
  if (least && most) return fmt::format(", {} to {}{}", *least, *most, unit);
  if (most) return fmt::format(", up to {}{}", *most, unit);
  if (least == 1 && !unit.empty()) return ", not empty";
  return least ? fmt::format(", at least {}{}", *least, unit) : "";
}

std::string typeOf(const Keywords& schema) {
  if (!schema.enum_.empty()) {
    std::vector<std::string> choices;
    std::ranges::transform(schema.enum_, std::back_inserter(choices), code);
    return "one of " + join(choices);
  }
  if (schema.format == "duration") return "duration";
  if (schema.type == "boolean") return "true or false";
  if (schema.type == "integer") return "whole number" + range(schema.minimum, schema.maximum, "");
  if (schema.type == "number") return "number" + range(schema.minimum, schema.maximum, "");
  if (schema.type == "string") {
    return "text" + range(schema.minLength, schema.maxLength, " characters") +
           (schema.pattern.empty() ? "" : fmt::format(", matching `{}`", schema.pattern));
  }
  if (schema.type != "array" && schema.type != "object") return "any value";

  const bool list = schema.type == "array";
  const auto element = keywordsOf(list ? schema.items : schema.additionalProperties);
  return fmt::format(
      "{}{}{}", list ? "list" : "mapping", range(schema.minItems, schema.maxItems, " items"),
      element.type.empty() || element.type == "object" ? "" : "; each " + typeOf(element));
}

/// Without its first capital, unless that starts a word such as ARN.
std::string midSentence(std::string text) {
  const auto isUpper = [](char c) { return c >= 'A' && c <= 'Z'; };
  if (isUpper(text[0]) && !isUpper(text[1])) text[0] = static_cast<char>(text[0] - 'A' + 'a');
  return text;
}

Field fieldOf(const std::string& path, const Json& json, bool required) {
  const auto schema = keywordsOf(json);
  std::vector<std::string> sentences;
  if (required) sentences.emplace_back("Required.");
  if (!schema.description.empty()) sentences.push_back(schema.description);
  for (const auto* inner : {&schema.items, &schema.additionalProperties}) {
    const auto element = keywordsOf(*inner);
    if (element.description.empty() || !element.properties.empty()) continue;
    sentences.push_back(fmt::format("Each {}: {}", inner == &schema.items ? "item" : "value",
                                    midSentence(element.description)));
  }
  if (schema.default_ && *schema.default_ != JsonObject() && *schema.default_ != JsonArray()) {
    sentences.push_back(fmt::format("Default: {}.", code(*schema.default_)));
  }
  if (isSet(json, "x-secret") || isSet(schema.items, "x-secret") ||
      isSet(schema.additionalProperties, "x-secret")) {
    sentences.emplace_back("Secret.");
  }
  if (isSet(json, "x-reads-file")) sentences.emplace_back("Names a file that bivy reads.");
  return {path, typeOf(schema), join(sentences, " ")};
}

void addFields(std::vector<Field>& fields, const Json& json, const std::string& path) {
  if (!json.is_object()) return;
  const auto schema = keywordsOf(json);
  for (const auto& [name, member] : schema.properties) {
    fields.push_back(fieldOf(memberPath(path, name), member, contains(schema.required, name)));
    addFields(fields, member, memberPath(path, name));
  }
  if (path.empty() && schema.additionalProperties.is_object()) {
    fields.push_back(fieldOf("*", schema.additionalProperties, false));
  }
  addFields(fields, schema.items, path + "[]");
  addFields(fields, schema.additionalProperties, memberPath(path, "*"));
}

std::vector<Field> fieldsOf(const Json& schema) {
  std::vector<Field> fields;
  addFields(fields, schema, "");
  return fields;
}

std::vector<std::string> factsOf(const Description& provider) {
  const auto listed = [](const std::vector<std::string>& words) {
    return words.empty() ? "none" : fmt::format("`{}`", join(words, "`, `"));
  };
  std::vector<std::string> kinds;
  std::ranges::transform(provider.kinds, std::back_inserter(kinds), &KindInfo::name);
  return {"Keys of `sweep --scope`: " + listed(provider.scopeKeys),
          "Settle window: " + formatDuration(provider.settle),
          fmt::format("Labels: up to {}, with keys of up to {} characters", provider.maxLabels,
                      provider.maxLabelKeyLength),
          "Kinds: " + listed(kinds)};
}

/// Lines for a terminal. All but the first are indented further by `hanging`.
std::string wrapped(std::string text, std::size_t indent, std::size_t hanging = 0) {
  std::erase(text, '`');
  std::istringstream words(text);
  std::string lines;
  std::string line;
  for (std::string word; words >> word;) {
    if (!line.empty() && line.size() + word.size() >= kWidth) {
      lines += std::exchange(line, std::string(indent + hanging, ' ')) + '\n';
    } else {
      line += std::string(line.empty() ? indent : 1, ' ');
    }
    line += printable(word);
  }
  return line.empty() ? "" : lines + line + '\n';
}

/// One line of Markdown that shows the text as it is.
std::string escaped(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  std::string result;
  bool inCode = false;
  for (const char c : printable(text)) {
    inCode = inCode != (c == '`');
    if (c == '|' || (!inCode && std::string_view("\\<*[").find(c) != std::string_view::npos)) {
      result += '\\';
    }
    result += c;
  }
  return result;
}

std::string table(const std::vector<Field>& fields) {
  if (fields.empty()) return "\nNone.\n";
  std::string text = "\n| Field | Type | Meaning |\n|---|---|---|\n";
  for (const auto& [path, type, meaning] : fields) {
    text += fmt::format("| {} | {} | {} |\n", escaped(code(Json(path))), escaped(type),
                        escaped(meaning));
  }
  return text;
}

/// A table of the top-level fields, then one for what is inside each.
std::string tables(const std::vector<Field>& fields) {
  std::vector<Field> top;
  std::map<std::string, std::vector<Field>> inside;
  for (const auto& field : fields) {
    const auto step = field.path.find_first_of(".[");
    (step == std::string::npos ? top : inside[field.path.substr(0, step)]).push_back(field);
  }
  auto text = table(top);
  for (const auto& field : top) {
    if (!inside.contains(field.path)) continue;
    text += fmt::format("\n### {}\n{}", escaped(field.path), table(inside[field.path]));
  }
  return text;
}

/// Makes a schema accept references, and the values that bivy converts. A pattern binds only text.
void loosen(Json& json) {
  if (!json.is_object()) return;
  const auto schema = keywordsOf(json);
  auto& object = json.get_object();
  for (const auto* inner : {"items", "additionalProperties"}) {
    if (auto* element = object.if_contains(inner)) loosen(*element);
  }
  for (const auto& [name, member] : schema.properties) {
    loosen(object["properties"].as_object()[name]);
  }
  for (const auto* keyword : {"$schema", "format", "maxLength", "enum"}) object.erase(keyword);

  const auto alsoText = [&](JsonArray types, std::string_view pattern) {
    object["type"] = std::move(types);
    object["pattern"] = pattern.empty() ? std::string(kReferencePattern)
                                        : fmt::format("{}|{}", pattern, kReferencePattern);
  };
  if (!schema.enum_.empty()) {
    JsonArray choices(schema.enum_.begin(), schema.enum_.end());
    for (const auto& choice : schema.enum_) {
      const auto other =
          choice.is_string() ? parseJson(choice.get_string()) : Json(plainText(choice));
      if (other) choices.push_back(*other);
    }
    object.erase("type");
    object["anyOf"] = JsonArray{JsonObject{{"enum", choices}},
                                JsonObject{{"type", "string"}, {"pattern", kReferencePattern}}};
  } else if (schema.format == "duration") {
    alsoText({"string"}, kDurationPattern);
  } else if (schema.type == "string" && schema.pattern.empty()) {
    object["type"] = JsonArray{"string", "number", "boolean"};
  } else if (schema.type == "string") {
    alsoText({"string", "number", "boolean"}, schema.pattern);
  } else if (schema.type == "integer" || schema.type == "number") {
    alsoText({Json(schema.type), "string"}, "^-?[0-9.]+$");
  } else if (schema.type == "boolean") {
    alsoText({"boolean", "string"}, "^(true|false)$");
  } else if (!schema.type.empty()) {
    alsoText({Json(schema.type), "null", "string"}, "");
  }

  // bivy fills a default in before it looks for what is missing.
  auto required = schema.required;
  std::erase_if(required, [&](const std::string& name) {
    return schema.properties.contains(name) && keywordsOf(schema.properties.at(name)).default_;
  });
  if (!schema.required.empty()) object["required"] = toJson(required);
}

JsonObject withMember(std::string_view name, Json schema) {
  return {{"properties", JsonObject{{name, std::move(schema)}}}};
}

}  // namespace

std::string textReference(const Description& provider) {
  auto text =
      wrapped(fmt::format("{} {}: {}", provider.name, provider.version, provider.summary), 0);
  text += '\n';
  for (const auto& fact : factsOf(provider)) text += wrapped(fact, 0, 2);
  for (const auto& [title, schema] :
       {std::pair("Config", &provider.configSchema), {"Outputs", &provider.outputsSchema}}) {
    text += fmt::format("\n{}:\n", title);
    for (const auto& [path, type, meaning] : fieldsOf(*schema)) {
      text += wrapped(fmt::format("{} ({})", path, type), 2, 8) + wrapped(meaning, 6);
    }
  }
  text.pop_back();
  return text;
}

std::string markdownReference(const Description& provider) {
  auto text = fmt::format(
      "<!-- Written by `bivy plugins {0} --markdown`. To change it, change the schemas. -->\n\n"
      "# The {0} provider: config and outputs\n\n{1}.\n\n",
      provider.name, escaped(provider.summary));
  for (const auto& fact : factsOf(provider)) text += fmt::format("- {}\n", escaped(fact));
  text += "\n## Config\n" + tables(fieldsOf(provider.configSchema));
  text += "\n## Outputs\n" + tables(fieldsOf(provider.outputsSchema));
  text.pop_back();
  return text;
}

Json editorSchema(const std::vector<Description>& providers) {
  auto schema = parseJson(kResourceSchema).value();
  auto& spec = schema.at("properties").at("spec").as_object();
  auto& fields = spec["properties"].as_object();
  fields["ttl"].as_object()["pattern"] = fmt::format("{}|^never$", kDurationPattern);
  for (auto& field : fields) loosen(field.value());

  JsonArray names;
  JsonArray configs;
  for (const auto& provider : providers) {
    names.emplace_back(provider.name);
    if (!provider.configSchema.is_object()) continue;
    auto config = provider.configSchema;
    loosen(config);
    auto chosen = withMember("provider", JsonObject{{"const", provider.name}});
    chosen["required"] = JsonArray{"provider"};
    configs.push_back(JsonObject{{"if", chosen}, {"then", withMember("config", config)}});
  }
  // Examples rather than an enum, since a manifest may name a provider that is not here.
  fields["provider"].as_object()["examples"] = names;
  if (!configs.empty()) spec["allOf"] = configs;
  return schema;
}

}  // namespace bivy::cli
