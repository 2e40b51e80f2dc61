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
  Dossiers dossiers{client, settings.home};
  Launcher launcher{client, settings, dossiers};
};

/// Since when a dossier with an agent at work has had its version.
struct Pulse {
  std::string version;
  Instant since;
};

/// When to look at a resource again, if nothing changes before.
struct Reminder {
  std::optional<Duration> after;

  void within(Duration delay) { after = std::min(after.value_or(delay), delay); }
};

/// Takes one uid a step further, whether or not its Resource still exists. It decides only from
/// what it reads now, and may be cut off after any write.
Result<> reconcile(const Context& context, const std::string& uid, Pulse& pulse,
                   Reminder& reminder);

}  // namespace bivy::pods
