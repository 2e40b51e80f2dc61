#pragma once

#include "agents/kube/controller/index.hpp"
#include "agents/kube/controller/launcher.hpp"

namespace bivy::pods {

/// What the leader works with.
struct Context {
  const kube::Client& client;
  Runtime& runtime;
  const Settings& settings;
  const Index& index;
  RecordSecrets secrets{client, settings.home};
  Launcher launcher{client, settings, secrets};
};

/// Since when a record with an agent at work has had its version.
struct LastHeartbeat {
  std::string version;
  Instant since;
};

/// When to look at a resource again, if nothing changes before.
struct RequeueAfter {
  std::optional<Duration> after;

  void within(Duration delay) { after = std::min(after.value_or(delay), delay); }
};

/// Takes one uid a step further, whether or not its Resource still exists. It decides only from
/// what it reads now, and may be cut off after any write.
Result<> reconcile(const Context& context, const std::string& uid, LastHeartbeat& heartbeat,
                   RequeueAfter& requeue);

}  // namespace bivy::pods
