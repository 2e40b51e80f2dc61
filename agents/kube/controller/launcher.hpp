#pragma once

#include "agents/kube/controller/resource_object.hpp"
#include "agents/kube/settings.hpp"

#include <bivy/kube/client.hpp>

namespace bivy::pods {

/// Makes agent Jobs, and gives each the right to its own record and no more. Where Kueue would
/// take the Job, a pod with the same key stands in for it.
class Launcher {
 public:
  Launcher(const kube::Client& client, const Settings& settings, const RecordSecrets& secrets)
      : client_(client), settings_(settings), secrets_(secrets) {}

  kube::Key keyOf(const ResourceObject& resource, const Assignment& assignment) const;

  /// May be repeated. The agent may read the records of `dependencies`, which are uids.
  Result<> launch(const ResourceObject& resource, const Assignment& assignment,
                  const std::vector<std::string>& dependencies) const;

  enum class JobState {
    Absent,
    Active,
    Queued,  ///< Kueue holds it up, and the operator has not asked for that.
    Ended,
  };
  Result<JobState> stateOf(const kube::Key& job, const Assignment& assignment) const;
  Result<> remove(const kube::Key& job) const;

  /// Why its pod is not running, if that is known.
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
