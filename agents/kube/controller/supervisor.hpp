#pragma once

#include "agents/kube/controller/credentials.hpp"
#include "agents/kube/controller/neighbours.hpp"

namespace bivy::pods {

/// Commits a change to a record, or leaves it as it was. One that changes nothing costs no write.
Result<> amend(const RecordSecrets& secrets, StoredRecord& stored,
               const std::function<void(StoredRecord&)>& change);

/// Fences whoever is at work on it.
void closeAssignment(StoredRecord& stored);

/// Fences, and makes it a tombstone with no cloud call.
void end(StoredRecord& stored, Phase phase, std::string message, Time now);

/// Fences, and lists what may stay in the cloud in an event and in the blockers.
void abandon(StoredRecord& stored, const std::string& why, Time now);

/// One look at a resource that has its marker and is alive. It turns the Resource into requests,
/// and sees to it that one agent at a time works on them.
class Supervisor {
 public:
  Supervisor(const Context& context, const ResourceObject& resource, StoredRecord& stored,
             LastHeartbeat& heartbeat, RequeueAfter& requeue, Conditions& conditions);

  Result<> run();

 private:
  Result<> chooseFields();
  Result<> updateRequests();
  Result<> takeEdits(Record& record);
  Result<> takeDeletion(Record& record);
  void applyPolicy(Record& record, policy::Neighbours neighbours);
  Result<bool> finishWithoutAgent();

  bool createOutstanding() const;
  Result<std::optional<JobSpec>> wantedJob();
  Result<bool> failOverdueCreate();
  Result<> followAgent(const std::optional<JobSpec>& wanted);
  Result<> recall(const kube::Key& job);
  Result<> conclude(const std::string& trouble);
  Result<> assign(const JobSpec& order);
  Result<> launch();

  Result<> amend(const std::function<void(StoredRecord&)>& change) {
    return pods::amend(context_.secrets, stored_, change);
  }
  /// Whether it is that late. If not, it asks for another look then.
  bool reached(Time time);

  const Context& context_;
  const ResourceObject& resource_;
  StoredRecord& stored_;
  LastHeartbeat& heartbeat_;
  RequeueAfter& requeue_;
  Conditions& conditions_;
  NeighbourReader neighbours_;
  Moment now_;

  Credentials credentials_;
  /// The Resource's, or the accepted one while that cannot be proposed.
  CheckedFields fields_;
  /// What a create would be given now.
  JobSpec createSpec_;
  Terms terms_;
  /// The Resource is deleted, and its policy keeps it in the cloud.
  bool releasing_ = false;
};

}  // namespace bivy::pods
