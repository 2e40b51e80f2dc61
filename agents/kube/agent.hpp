#pragma once

#include "agents/kube/settings.hpp"
#include "core/host/provider.hpp"

#include <atomic>

namespace bivy::pods {

/// The arguments that a Job gives its agent. Everything else is in the record.
struct AgentOptions {
  std::string uid;
  int assignment = 0;
  /// The uids of all that the resource depends on.
  std::vector<std::string> dependencies;
  /// If false, the agent creates, resumes, checks or rewrites marks.
  bool destroys = false;
  /// The agent is in the controller's namespace, where nothing of a tenant's may run.
  bool confined = false;
};

/// Runs one assignment until it is done, recalled or `interrupted`. Returns the exit status.
int runAgent(const RecordSecrets& secrets, Providers& providers, Runtime& runtime,
             const Settings& settings, const AgentOptions& options,
             const std::atomic<bool>& interrupted);

/// Forbids all threads of this process to start a program.
Result<> forbidPrograms();

}  // namespace bivy::pods
