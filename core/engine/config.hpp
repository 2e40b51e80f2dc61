#pragma once

// These functions turn what a user wrote into what a provider or a command gets.

#include "core/host/provider.hpp"
#include "core/manifest/references.hpp"
#include "core/store/store.hpp"

#include <string>
#include <vector>

namespace bivy {

inline constexpr const char* kConfigPath = "spec.config";

struct ResolvedConfig {
  /// The config, expanded as far as is known, checked, and with its defaults.
  Json value;
  Expansion expansion;
  Findings findings;
  std::vector<std::string> secretFields;
};

/// Expands and checks a config, and keeps its secrets out of the logs from then on. `outputs`
/// answers references to other resources.
ResolvedConfig resolveConfig(const Record& record, const Provider& provider, Lookup outputs);

/// Works as `resolveConfig` for a resource that does not exist, and leaves all outputs symbolic.
ResolvedConfig resolveOffline(const Resource& document, const JsonObject& vars,
                              const Provider& provider);

using ValueVisitor = std::function<void(const Json&, const Schema&, const std::string& path)>;
/// Visits each value that the schema describes.
void forEachValue(const Json& value, const Schema& schema, const std::string& path,
                  const ValueVisitor& visit);

/// Returns the paths of the fields that name a file, or may once their references are known.
std::vector<std::string> fileFields(const ResolvedConfig& config, const Provider& provider);

/// Keeps a value out of the logs from now on, and each text inside it too.
void keepSecretValue(const Json& value);

/// Returns one output of a resource. A secret output is kept out of the logs from then on.
Result<std::optional<Json>> outputOf(const Record& record, const std::string& name);

/// Answers references from live resources beside `record`. The arguments must outlive the result.
Lookup storedOutputs(Store& store, const Record& record);

/// Returns the document with its present finalizers and protection, and without its secrets.
Resource maskedDocument(const Record& record);

/// Returns the config's fields that say where the resource lives.
StringMap accessOf(const JsonObject& config, const Description& description);

}  // namespace bivy
