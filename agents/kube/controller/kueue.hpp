#pragma once

// These functions keep agents out of Kueue, where one would wait for capacity that it is to make.
//
// Kueue lets no Job opt out of a default LocalQueue or of `manageJobsWithoutQueueName`. But it
// only gates a pod that names a suspending parent, and leaves the rest to that parent.

#include <bivy/kube/client.hpp>

namespace bivy::pods {

/// An agent's pod has this label if it has no Job.
inline constexpr const char* kStandaloneLabel = "bivy.dev/standalone";

/// Returns whether Kueue would suspend this Job or its pod. Dry runs ask Kueue's webhooks.
Result<bool> wouldBeQueued(const kube::Client& client, const Json& job);

/// Returns whether Kueue has suspended this Job or pod.
Result<bool> isQueued(const kube::Client& client, const Json& jobOrPod);

/// Starts the pod of `job`, which has the Job's name and metadata, in place of the Job.
Result<> startStandalone(const kube::Client& client, const Json& job);

}  // namespace bivy::pods
