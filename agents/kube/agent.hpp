#pragma once

#include "agents/kube/settings.hpp"
#include "core/host/provider.hpp"

#include <atomic>
#include <string>
#include <vector>

namespace bivy::pods {

/// What a Job tells its agent. The rest is in the record.
struct AgentOptions {
  std::string uid;
  int assignment = 0;
  /// The uids of all that the resource depends on.
  std::vector<std::string> dependencies;
  /// Otherwise it creates, resumes or rewrites marks.
  bool destroys = false;
};

/// Carries out one assignment, until it is done, recalled or `interrupted`. Returns the exit
/// status.
int runAgent(const RecordSecrets& secrets, Providers& providers, Runtime& runtime,
             const Settings& settings, const AgentOptions& options,
             const std::atomic<bool>& interrupted);

/// From here on no thread of this process can start a program.
Result<> forbidPrograms();

}  // namespace bivy::pods
