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

/// The ttl of a run's resource whose document names none.
inline constexpr Ttl kRunTtl{6h};

/// Returns a resource of the enclosing `bivy run`, if any. Refuses if that run has ended.
std::optional<Record> enclosingRunMember(App& app);

/// Gives new resources the labels, ttl and heartbeat of the run that `member` belongs to.
void inheritFromRun(App& app, const Record& member, Overrides& overrides, CreateOptions& options);

struct BatchResult {
  bool ready = false;
  /// The batch, without the resources that were ready before and still are.
  Uids ours;
};

/// Creates an admitted batch, rolling it back if it fails.
BatchResult createBatch(App& app, const std::vector<Record>& admitted,
                        FullTimeoutFor fullTimeoutFor, const std::function<bool()>& alsoStep = {});

/// Names what a failed batch has left, and returns the exit status.
int reportBatch(App& app, const BatchResult& batch);

}  // namespace bivy::cli
