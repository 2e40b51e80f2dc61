#pragma once

// From what a user wrote to what a provider or a command gets.

#include "core/host/provider.hpp"
#include "core/manifest/references.hpp"
#include "core/store/store.hpp"

#include <string>
#include <vector>

namespace bivy {

inline constexpr const char* kConfigPath = "spec.config";

struct ResolvedConfig {
  /// Expanded as far as is known, checked, and with its defaults.
  Json value;
  Expansion expansion;
  Findings findings;
  std::vector<std::string> secretFields;
};

/// `outputs` answers references to other resources.
ResolvedConfig resolveConfig(const Record& record, const Provider& provider, Lookup outputs);

/// One output of a resource. A secret one is kept out of the logs from then on.
Result<std::optional<Json>> outputOf(const Record& record, const std::string& name);

/// Answers references from the live resources beside `record`. The arguments must outlive it.
Lookup storedOutputs(Store& store, const Record& record);

/// The document with its present finalizers and protection, and without its secrets.
Resource shownDocument(const Record& record);

/// The config's fields that say where the resource lives.
StringMap accessOf(const JsonObject& config, const Description& description);

}  // namespace bivy
