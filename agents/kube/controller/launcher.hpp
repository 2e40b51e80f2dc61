#pragma once

#include "agents/kube/controller/resource_object.hpp"
#include "agents/kube/settings.hpp"

#include <bivy/kube/client.hpp>

namespace bivy::pods {

/// Makes agent Jobs, and lets each write only its own record. Where Kueue would suspend the Job, a
/// pod with the same key replaces it.
class Launcher {
 public:
  Launcher(const kube::Client& client, const Settings& settings, const RecordSecrets& secrets)
      : client_(client), settings_(settings), secrets_(secrets) {}

  kube::Key keyOf(const ResourceObject& resource, const Assignment& assignment) const;

  /// Starts the Job; a repeat is safe. The agent may read the records with the uids `dependencies`.
  Result<> launch(const ResourceObject& resource, const Assignment& assignment,
                  const std::vector<std::string>& dependencies) const;

  enum class JobState {
    Absent,
    Active,
    Queued,  ///< Kueue has suspended the Job, although the operator did not ask for a queue.
    Ended,
  };
  Result<JobState> stateOf(const kube::Key& job, const Assignment& assignment) const;
  Result<> remove(const kube::Key& job) const;

  /// Returns why the Job's pod is not running, if that is known.
  Result<std::string> diagnose(const kube::Key& job) const;

  /// Takes back what `launch` granted.
  Result<> revoke(const std::string& uid) const;

 private:
  /// A confined agent runs in the controller's namespace, which need not have the queue.
  bool queuesAgent(const Assignment& assignment) const {
    return !assignment.order.confined && settings_.labels.contains(kQueueLabel);
  }
  kube::Metadata jobMetadata(const ResourceObject& resource, const Assignment& assignment) const;
  Result<> grant(const ResourceObject& resource, const kube::Key& account,
                 const std::vector<std::string>& dependencies) const;
  Result<> ensureAccount(const kube::Metadata& metadata) const;
  Result<JsonObject> podSpec(const ResourceObject& resource, const Assignment& assignment,
                             const std::vector<std::string>& dependencies) const;

  const kube::Client& client_;
  const Settings& settings_;
  const RecordSecrets& secrets_;
};

}  // namespace bivy::pods
