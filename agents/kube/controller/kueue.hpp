#pragma once

// Keeps agents out of Kueue, where one would wait for the capacity that it is to make or free.
//
// Kueue lets no Job opt out of a default LocalQueue or of `manageJobsWithoutQueueName`. But it
// only gates a pod that names a suspending parent, and leaves the rest to that parent.

#include <bivy/kube/client.hpp>

namespace bivy::pods {

/// On an agent's pod that has no Job.
inline constexpr const char* kStandaloneLabel = "bivy.dev/standalone";

/// Whether Kueue would hold up this Job or its pod. Dry runs ask its webhooks.
Result<bool> wouldBeQueued(const kube::Client& client, const Json& job);

/// Whether Kueue is holding up this Job or pod.
Result<bool> isQueued(const kube::Client& client, const Json& jobOrPod);

/// Starts the pod of `job`, which has the Job's name and metadata, in place of the Job.
Result<> startStandalone(const kube::Client& client, const Json& job);

}  // namespace bivy::pods
