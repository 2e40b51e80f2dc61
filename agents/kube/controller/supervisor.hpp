#pragma once

#include "agents/kube/controller/credentials.hpp"
#include "agents/kube/controller/neighbours.hpp"

namespace bivy::pods {

/// Commits a change to a record, or leaves it as it was. An empty change costs no write.
Result<> amend(const RecordSecrets& secrets, StoredRecord& stored,
               const std::function<void(StoredRecord&)>& change);

/// Ends the record as Released, and lists what may stay in the cloud in an event and the blockers.
void abandon(StoredRecord& stored, const std::string& why, Time now);

/// Reconciles a Resource that has a live record. It turns the Resource into requests, and ensures
/// that one agent at a time works on them.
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
  bool checkDue();
  Result<std::optional<JobSpec>> wantedJob();
  Result<bool> failOverdueCreate();
  Result<> followAgent(const std::optional<JobSpec>& wanted);
  Result<> recall(const kube::Key& job);
  Result<> endAssignment(const std::string& reason);
  Result<> assign(const JobSpec& jobSpec);
  Result<> launch();

  Result<> amend(const std::function<void(StoredRecord&)>& change) {
    return pods::amend(context_.secrets, stored_, change);
  }
  /// Returns true if `time` has passed; otherwise requeues the resource for that time.
  bool reachedOrRequeue(Time time);

  const Context& context_;
  const ResourceObject& resource_;
  StoredRecord& stored_;
  LastHeartbeat& heartbeat_;
  RequeueAfter& requeue_;
  Conditions& conditions_;
  NeighbourReader neighbours_;
  Moment now_;

  Credentials credentials_;
  /// The Resource's fields, or the accepted ones while those cannot be proposed.
  CheckedFields fields_;
  /// The Job that a create would get now.
  JobSpec createSpec_;
  Terms terms_;
  /// The Resource is deleted, and its policy keeps it in the cloud.
  bool releasing_ = false;
};

}  // namespace bivy::pods
