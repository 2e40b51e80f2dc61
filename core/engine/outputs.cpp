#include "core/engine/outputs.hpp"

#include "core/engine/config.hpp"
#include "core/lifecycle/plan_diff.hpp"

namespace bivy {
namespace {

/// A module may give out whole objects, and the kernel limits the size of an environment.
constexpr std::size_t kMostInnerValues = 256;

void addInnerValues(const std::string& resource, const std::string& path, const Json& value,
                    StringMap& variables) {
  if (const auto* members = value.if_object()) {
    for (const auto& [key, member] : *members) {
      addInnerValues(resource, path + '_' + std::string(key), member, variables);
    }
  } else if (const auto* items = value.if_array()) {
    for (std::size_t i = 0; i < items->size(); ++i) {
      addInnerValues(resource, fmt::format("{}_{}", path, i), (*items)[i], variables);
    }
  } else {
    variables.try_emplace(variableName(resource, path), plainText(value));
  }
}

}  // namespace

StringMap outputVariables(const std::string& resource, const JsonObject& outputs) {
  StringMap variables;
  for (const auto& [name, value] : outputs) {
    // This replaces an inner value whose variable has the same name.
    variables[variableName(resource, name)] = plainText(value);
    StringMap inner;
    if (value.is_structured()) addInnerValues(resource, name, value, inner);
    if (inner.size() <= kMostInnerValues) variables.merge(inner);
  }
  return variables;
}

std::vector<std::string> secretOutputsOf(const Status& status, const Journal& journal,
                                         const Provider& provider) {
  const auto& schema = provider.outputsSchema();
  const auto reported = reportedSecrets(status.outputTemplate, journal);
  auto names = keysOf(status.outputs);
  std::erase_if(names, [&](const std::string& name) {
    const auto known = schema.properties.find(name);
    const auto* own = known != schema.properties.end() ? &known->second : schema.elements.get();
    return !contains(reported, name) && (own == nullptr || !own->holdsSecret());
  });
  return names;
}

void keepOutputsSecret(const Status& status) {
  for (const auto& name : status.secretOutputs) {
    if (const auto* value = status.outputs.if_contains(name)) keepSecretValue(*value);
  }
}

}  // namespace bivy
