#pragma once

// The labels that both the controller and the gates read.

namespace bivy {

/// On every agent's Job and pod: `create` or `destroy`.
inline constexpr const char* kTaskLabel = "bivy.dev/task";
/// On a Job: the LocalQueue of Kueue in which it waits.
inline constexpr const char* kQueueLabel = "kueue.x-k8s.io/queue-name";

}  // namespace bivy
