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

/// Holds the uid of one of a run's resources, so that a create inside the run can join it.
inline constexpr const char* kRunVariable = "BIVY_RUN";

/// For a resource of a run whose document names none.
inline constexpr Ttl kRunTtl{6h};

/// Inside a `bivy run`: one of its resources, if this store has it. Refuses if the run has ended.
std::optional<Record> enclosingRunMember(App& app);

/// Gives new resources the labels, ttl and heartbeat of the run that `member` belongs to.
void inheritFromRun(App& app, const Record& member, Overrides& overrides, CreateOptions& options);

struct BatchResult {
  bool ready = false;
  /// All but those that were ready before, and still are.
  Uids ours;
};

/// Creates an admitted batch, rolling it back if it fails.
BatchResult createBatch(App& app, const Uids& uids, FullTimeoutFor fullTimeoutFor,
                        const std::function<bool()>& alsoStep = {});

/// Names what a failed batch has left, and returns the exit status.
int reportBatch(App& app, const BatchResult& batch);

}  // namespace bivy::cli
