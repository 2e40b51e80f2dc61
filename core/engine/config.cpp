#include "core/engine/config.hpp"

#include "core/host/log.hpp"
#include "core/manifest/manifest.hpp"
#include "core/manifest/secrets.hpp"
#include "core/model/text.hpp"

namespace bivy {
namespace {

bool mayHoldFile(const Schema& schema) {
  return schema.readsFile || (schema.elements && mayHoldFile(*schema.elements)) ||
         std::ranges::any_of(schema.properties,
                             [](const auto& each) { return mayHoldFile(each.second); });
}

}  // namespace

void forEachValue(const Json& value, const Schema& schema, const std::string& path,
                  const ValueVisitor& visit) {
  visit(value, schema, path);
  if (const auto* members = value.if_object()) {
    for (const auto& [name, member] : *members) {
      const auto property = schema.properties.find(std::string(name));
      const auto* inner =
          property == schema.properties.end() ? schema.elements.get() : &property->second;
      if (inner != nullptr) forEachValue(member, *inner, memberPath(path, name), visit);
    }
  } else if (const auto* items = value.if_array(); items != nullptr && schema.elements) {
    for (std::size_t i = 0; i < items->size(); ++i) {
      forEachValue((*items)[i], *schema.elements, itemPath(path, i), visit);
    }
  }
}

ResolvedConfig resolveConfig(const Record& record, const Provider& provider, Lookup outputs) {
  ResolvedConfig config{record.spec().config};
  auto& expansion = config.expansion;
  expansion.lookup =
      lookupFor(record.requests.document, record.requests.vars, record.uid, std::move(outputs));
  expansion.expand(config.value, kConfigPath);
  expansion.lookup = nullptr;

  SchemaCheck check{expansion.symbolic, expansion.substituted, expansion.findings};
  check.conform(config.value, provider.configSchema(), kConfigPath);
  forEachText(config.value, kConfigPath, [&](const Json& text, const std::string& path) {
    if (namesSecret(path) && !expansion.symbolic.contains(path)) {
      check.secrets.emplace(path, plainText(text));
    }
  });
  config.secretFields = keysOf(check.secrets);
  for (const auto& [field, secret] : check.secrets) keepSecret(secret);
  for (const auto* vars : {&record.requests.vars, &record.spec().vars}) {
    for (const auto& [name, value] : *vars) {
      // A variable that went into a secret is secret too, since an error may quote it by itself.
      const auto text = plainText(value);
      const auto holdsIt = [&](const auto& each) {
        return each.second.find(text) != std::string::npos;
      };
      if (!namesSecret(name) && std::ranges::none_of(check.secrets, holdsIt)) continue;
      keepSecret(text);
      config.secretFields.push_back(memberPath("spec.vars", name));
    }
  }
  config.findings = std::move(check.findings);
  return config;
}

ResolvedConfig resolveOffline(const Resource& document, const JsonObject& vars,
                              const Provider& provider) {
  return resolveConfig({.requests = {.document = document, .vars = vars}}, provider,
                       [](const Reference&) { return std::optional<Json>(); });
}

std::vector<std::string> fileFields(const ResolvedConfig& config, const Provider& provider) {
  std::vector<std::string> paths;
  const auto visit = [&](const Json& value, const Schema& schema, const std::string& path) {
    const bool readsFile = config.expansion.symbolic.contains(path)
                               ? mayHoldFile(schema)
                               : schema.readsFile && value != schema.fallback;
    if (readsFile) paths.push_back(path);
  };
  forEachValue(config.value, provider.configSchema(), kConfigPath, visit);
  return paths;
}

void keepSecretValue(const Json& value) {
  keepSecret(plainText(value));
  if (!value.is_structured()) return;
  auto copy = value;
  forEachText(copy, "", [](const Json& text, const std::string&) { keepSecret(plainText(text)); });
}

Result<std::optional<Json>> outputOf(const Record& record, const std::string& name) {
  const auto* value = record.status.outputs.if_contains(name);
  if (value == nullptr) {
    return refuse(ErrorClass::Invalid, "\"{}\" has no output \"{}\"{}", record.name(), name,
                  didYouMean(name, keysOf(record.status.outputs)));
  }
  if (contains(record.status.secretOutputs, name)) keepSecretValue(*value);
  return std::optional(*value);
}

Lookup storedOutputs(Store& store, const Record& record) {
  return [&](const Reference& reference) -> Result<std::optional<Json>> {
    if (reference.source == record.name()) return outputOf(record, reference.name);
    const auto source = store.findLive(record.namespaceName(), reference.source);
    if (!source) return refuse(ErrorClass::Invalid, "\"{}\" is gone", reference.source);
    return outputOf(*source, reference.name);
  };
}

Resource maskedDocument(const Record& record) {
  auto resource = record.requests.document;
  resource.metadata.finalizers = record.requests.finalizers;
  resource.spec.protected_ = record.requests.desired.isProtected();
  return maskFields(resource, record.requests.secretFields);
}

StringMap accessOf(const JsonObject& config, const Description& description) {
  StringMap access;
  for (const auto& key : description.scopeKeys) {
    if (const auto* value = config.if_contains(key)) access[key] = plainText(*value);
  }
  return access;
}

}  // namespace bivy
