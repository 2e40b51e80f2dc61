#include "agents/cli/reference.hpp"

#include "core/manifest/schema.hpp"
#include "core/model/text.hpp"

#include <sstream>

namespace bivy::cli {
namespace {

constexpr std::string_view kResourceSchema =
#include "schemas/resource.schema.json.inc"
    ;
constexpr std::string_view kPoolSchema =
#include "schemas/pool.schema.json.inc"
    ;
constexpr std::string_view kReferencePattern = R"(\$\{[^}]+\})";
constexpr std::string_view kDurationPattern = "^([0-9]+(d|h|ms|m|s))+$";
constexpr std::size_t kWidth = 100;

using Type = Schema::Type;

/// One row of a reference. Text between backticks is code.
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

std::string typeOf(const Schema& schema) {
  if (!schema.choices.empty()) {
    std::vector<std::string> choices;
    std::ranges::transform(schema.choices, std::back_inserter(choices), code);
    return "one of " + join(choices);
  }
  if (schema.duration) return "duration";
  if (schema.type == Type::Any) return "any value";
  if (schema.type == Type::Boolean) return "true or false";
  if (schema.type == Type::Integer) {
    return "whole number" + range(schema.minimum, schema.maximum, "");
  }
  if (schema.type == Type::Number) return "number" + range(schema.minimum, schema.maximum, "");
  if (schema.type == Type::String) {
    return "text" + range(schema.minSize, schema.maxSize, " characters") +
           (schema.pattern.empty() ? "" : fmt::format(", matching `{}`", schema.pattern));
  }
  const auto inner = schema.elements ? schema.elements->type : Type::Any;
  return (schema.type == Type::Array ? "list" : "mapping") +
         range(schema.minSize, schema.maxSize, " items") +
         (inner == Type::Any || inner == Type::Object ? "" : "; each " + typeOf(*schema.elements));
}

/// Lowers the first capital, unless that starts a word such as ARN.
std::string midSentence(std::string text) {
  const auto isUpper = [](char c) { return c >= 'A' && c <= 'Z'; };
  if (isUpper(text[0]) && !isUpper(text[1])) text[0] = static_cast<char>(text[0] - 'A' + 'a');
  return text;
}

Field fieldOf(const std::string& path, const Schema& schema, bool required) {
  std::vector<std::string> sentences;
  if (required) sentences.emplace_back("Required.");
  if (!schema.description.empty()) sentences.push_back(schema.description);
  const auto& element = schema.elements;
  if (element && !element->description.empty() && element->properties.empty()) {
    sentences.push_back(fmt::format("Each {}: {}", schema.hasItems ? "item" : "value",
                                    midSentence(element->description)));
  }
  const auto fallback = schema.fallback.value_or(nullptr);
  if (!fallback.is_null() && fallback != JsonObject() && fallback != JsonArray()) {
    sentences.push_back(fmt::format("Default: {}.", code(fallback)));
  }
  if (schema.secret || (element && element->secret)) sentences.emplace_back("Secret.");
  if (schema.readsFile) sentences.emplace_back("Names a file that bivy reads.");
  return {path, typeOf(schema), join(sentences, " ")};
}

/// Returns the fields at every depth below `path`, in the author's order.
std::vector<Field> fieldsOf(const Schema& schema, const std::string& path = "") {
  std::vector<Field> fields;
  for (const auto& name : schema.propertyOrder) {
    const auto& member = schema.properties.at(name);
    fields.push_back(fieldOf(memberPath(path, name), member, contains(schema.required, name)));
    std::ranges::move(fieldsOf(member, memberPath(path, name)), std::back_inserter(fields));
  }
  if (!schema.elements) return fields;
  if (path.empty() && !schema.hasItems) fields.push_back(fieldOf("*", *schema.elements, false));
  const auto inner = schema.hasItems ? path + "[]" : memberPath(path, "*");
  std::ranges::move(fieldsOf(*schema.elements, inner), std::back_inserter(fields));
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

/// Wraps text for a terminal. All lines but the first are indented further by `hanging`.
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

/// Returns one line of Markdown that shows the text as it is.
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

/// Returns a table of the top-level fields, then one for what is inside each.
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

/// Makes the JSON form of `schema` accept references, and the values that bivy converts. A pattern
/// binds only text.
void loosen(Json& json, const Schema& schema) {
  if (!json.is_object()) return;
  auto& object = json.get_object();
  if (schema.elements) {
    loosen(object[schema.hasItems ? "items" : "additionalProperties"], *schema.elements);
  }
  for (const auto& [name, member] : schema.properties) {
    loosen(object["properties"].at(name), member);
  }
  for (const auto* keyword : {"$schema", "format", "maxLength", "enum"}) object.erase(keyword);

  const auto alsoText = [&](JsonArray types, std::string_view pattern) {
    object["type"] = std::move(types);
    object["pattern"] = pattern.empty() ? std::string(kReferencePattern)
                                        : fmt::format("{}|{}", pattern, kReferencePattern);
  };
  if (!schema.choices.empty()) {
    auto choices = schema.choices;
    for (const auto& choice : schema.choices) {
      const auto other =
          choice.is_string() ? parseJson(choice.get_string()) : Json(plainText(choice));
      if (other) choices.push_back(*other);
    }
    object.erase("type");
    object["anyOf"] = JsonArray{JsonObject{{"enum", choices}},
                                JsonObject{{"type", "string"}, {"pattern", kReferencePattern}}};
  } else if (schema.duration) {
    alsoText({"string"}, kDurationPattern);
  } else if (schema.type == Type::String && schema.pattern.empty()) {
    object["type"] = JsonArray{"string", "number", "boolean"};
  } else if (schema.type == Type::String) {
    alsoText({"string", "number", "boolean"}, schema.pattern);
  } else if (schema.type == Type::Integer || schema.type == Type::Number) {
    alsoText({object["type"], "string"}, "^-?[0-9.]+$");
  } else if (schema.type == Type::Boolean) {
    alsoText({"boolean", "string"}, "^(true|false)$");
  } else if (schema.type != Type::Any) {
    alsoText({object["type"], "null", "string"}, "");
  }

  // bivy fills a default in before it looks for what is missing.
  auto required = schema.required;
  std::erase_if(required, [&](const std::string& name) {
    return schema.properties.contains(name) && schema.properties.at(name).fallback;
  });
  if (!schema.required.empty()) object["required"] = toJson(required);
}

JsonObject withMember(std::string_view name, Json schema) {
  return {{"properties", JsonObject{{name, std::move(schema)}}}};
}

/// Returns a schema that takes what `resource` does, and pools of such resources.
Json withPools(Json resource) {
  auto pool = parseJson(kPoolSchema).value();
  auto& spec = pool.at_pointer("/properties/spec");
  loosen(spec, Schema::parse(spec).value());
  spec.at_pointer("/properties/resources/items") = JsonObject{{"$ref", "#/definitions/resource"}};
  const auto dialect = pool.at("$schema");
  for (auto* each : {&pool, &resource}) each->as_object().erase("$schema");

  // In a pool, a resource may leave out its apiVersion and kind.
  const auto required = std::exchange(resource.at("required"), JsonArray{"metadata", "spec"});
  return JsonObject{{"$schema", dialect},
                    {"required", required},
                    {"if", withMember("kind", JsonObject{{"const", "Pool"}})},
                    {"then", pool},
                    {"else", JsonObject{{"$ref", "#/definitions/resource"}}},
                    {"definitions", JsonObject{{"resource", resource}}}};
}

}  // namespace

std::string textReference(const Description& provider) {
  auto text =
      wrapped(fmt::format("{} {}: {}", provider.name, provider.version, provider.summary), 0) +
      '\n';
  for (const auto& fact : factsOf(provider)) text += wrapped(fact, 0, 2);
  for (const auto& [title, schema] :
       {std::pair("Config", &provider.configSchema), {"Outputs", &provider.outputsSchema}}) {
    text += fmt::format("\n{}:\n", title);
    for (const auto& [path, type, meaning] : fieldsOf(Schema::parse(*schema).value())) {
      text += wrapped(fmt::format("{} ({})", path, type), 2, 8) + wrapped(meaning, 6);
    }
  }
  return text;
}

std::string markdownReference(const Description& provider) {
  auto text = fmt::format(
      "<!-- Written by `bivy plugins {0} --markdown`. To change it, change the schemas. -->\n\n"
      "# The {0} provider: config and outputs\n\n{1}.\n\n",
      provider.name, escaped(provider.summary));
  for (const auto& fact : factsOf(provider)) text += fmt::format("- {}\n", escaped(fact));
  text += "\n## Config\n" + tables(fieldsOf(Schema::parse(provider.configSchema).value()));
  return text + "\n## Outputs\n" + tables(fieldsOf(Schema::parse(provider.outputsSchema).value()));
}

Json editorSchema(const std::vector<Description>& providers) {
  auto schema = parseJson(kResourceSchema).value();
  auto& spec = schema.at("properties").at("spec").as_object();
  auto& fields = spec["properties"].as_object();
  fields["ttl"].as_object()["pattern"] = fmt::format("{}|^never$", kDurationPattern);
  for (auto& field : fields) loosen(field.value(), Schema::parse(field.value()).value());

  JsonArray names;
  JsonArray configs;
  for (const auto& provider : providers) {
    const auto& name = provider.name;
    names.emplace_back(name);
    auto config = provider.configSchema;
    if (!config.is_object()) continue;
    loosen(config, Schema::parse(provider.configSchema).value());
    auto chosen = withMember("provider", JsonObject{{"const", name}});
    chosen["required"] = JsonArray{"provider"};
    configs.push_back(JsonObject{{"if", chosen}, {"then", withMember("config", config)}});
  }
  // The names are examples, not an enum, since a manifest may name a provider that is not here.
  fields["provider"].as_object()["examples"] = names;
  if (!configs.empty()) spec["allOf"] = configs;
  return withPools(std::move(schema));
}

}  // namespace bivy::cli
