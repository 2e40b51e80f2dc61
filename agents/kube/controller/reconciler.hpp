#pragma once

#include "agents/kube/controller/index.hpp"
#include "agents/kube/controller/launcher.hpp"

namespace bivy::pods {

/// The objects that all reconciliations share.
struct Context {
  const kube::Client& client;
  Runtime& runtime;
  const Settings& settings;
  const Index& index;
  RecordSecrets secrets{client, settings.home};
  Launcher launcher{client, settings, secrets};
};

/// The version of a record that an agent works on, and when that version was first seen.
struct LastHeartbeat {
  std::string version;
  Instant since;
};

/// The delay after which a resource is reconciled again, even if nothing changes.
struct RequeueAfter {
  std::optional<Duration> after;

  void within(Duration delay) { after = std::min(after.value_or(delay), delay); }
};

/// Reconciles one uid, whether or not its Resource still exists. It decides only from what it reads
/// now, and may be cut off after any write.
Result<> reconcile(const Context& context, const std::string& uid, LastHeartbeat& heartbeat,
                   RequeueAfter& requeue);

}  // namespace bivy::pods
