#pragma once

// What users start bivy for. Each calls the core as the command of that name does.

#include "core/manifest/manifest.hpp"
#include "tests/sim/worker.hpp"

namespace bivy::sim::errands {

using Errand = std::function<bool(Worker&)>;

/// The manifests must outlive the errand.
Errand create(const std::vector<Manifest>& manifests);
/// Beats a few times, some of them only just in time.
Errand run(const std::vector<Manifest>& manifests, Duration heartbeat);
/// Beats on time while its command takes `length`.
Errand steadyRun(const std::vector<Manifest>& manifests, Duration heartbeat, Duration length);
Errand destroy(std::string name, bool cascade = true);
Errand destroyAll();
Errand resume();
Errand extend(std::string name, Duration ttl);
Errand protect(std::string name, bool protect);
Errand amend(std::string name, policy::Amendment amendment);
/// Commits the outcome of the run and nothing that follows from it, as a crash might leave a store.
Errand noteOutcome(GroupOutcome outcome);
Errand sweep(ModelCloud& cloud, std::optional<std::string> uid);

}  // namespace bivy::sim::errands
