#pragma once

#include "agents/cli/app.hpp"
#include "core/engine/admission.hpp"
#include "core/engine/preview.hpp"

#include <functional>
#include <vector>

namespace bivy::cli {

/// The manifests of -f, checked against their providers and the store. Throws a Refusal.
struct CheckedManifests {
  CheckedManifests(App& app, const Overrides& overrides);

  std::vector<Manifest> manifests;
  std::vector<Preview> previews;
};

CreateOptions createOptions(const App& app);

/// Creates an admitted batch, rolling it back if it fails. True if all of it is ready.
bool createBatch(App& app, const Uids& uids, const std::function<bool()>& alsoStep = {});

/// Names what a failed batch has left, and returns the exit status.
int reportFailedBatch(App& app, const Uids& uids);

}  // namespace bivy::cli
