#pragma once

#include "core/engine/services.hpp"
#include "core/lifecycle/plan_diff.hpp"
#include "core/manifest/manifest.hpp"

#include <optional>
#include <vector>

namespace bivy {

/// What creating one manifest would come to.
struct Preview {
  /// This points into the manifests that were previewed.
  const Manifest* manifest = nullptr;
  /// The live resource of that name, if there is one.
  std::optional<Record> existing;
  /// The manifest's document, with the flags that earlier commands gave the existing resource.
  Resource document;
  Flags flags;
  /// The document with its variables and defaults filled in, and outputs left symbolic.
  Resource normalised;
  /// The changes are absent if the parts depend on outputs that are not known yet.
  std::optional<std::vector<PartChange>> changes;
  /// The scope keys of the config, such as its region, as far as they are known.
  StringMap access;
  std::vector<std::string> warnings;
  std::vector<std::string> secretFields;
  /// Only `addCosts` fills this in.
  Cost cost;
};

/// Returns the normalised document without its secrets.
Resource maskedDocument(const Preview& preview);

enum class Depth {
  Offline,
  AskTheCloud,  ///< Providers may read. Whatever would fail a create is a problem.
};

/// Checks manifests against their providers, each other and the store, and returns them in
/// dependency order. It changes nothing. All that is wrong goes to `problems`.
std::vector<Preview> preview(const Services& services, const std::vector<Manifest>& manifests,
                             Problems& problems, Depth depth = Depth::Offline);

}  // namespace bivy
