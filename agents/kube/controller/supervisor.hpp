#pragma once

#include "agents/kube/controller/credentials.hpp"
#include "agents/kube/controller/neighbours.hpp"

namespace bivy::pods {

/// Commits a change to a dossier, or leaves it as it was. One that changes nothing costs no write.
Result<> amend(const Dossiers& dossiers, Dossier& dossier,
               const std::function<void(Dossier&)>& change);

/// Fences whoever is at work on it.
void closeAssignment(Dossier& dossier);

/// Fences, and makes it a tombstone with no cloud call.
void end(Dossier& dossier, Phase phase, std::string message, Time now);

/// Fences, and lists what may stay in the cloud in an event and in the blockers.
void abandon(Dossier& dossier, const std::string& why, Time now);

/// One look at a resource that has its marker and is alive. It turns the Resource into requests,
/// and sees to it that one agent at a time works on them.
class Supervisor {
 public:
  Supervisor(const Context& context, const Subject& subject, Dossier& dossier, Pulse& pulse,
             Reminder& reminder, Remarks& remarks);

  Result<> run();

 private:
  Result<> chooseRevision();
  Result<> updateRequests();
  Result<> takeEdits(Record& record);
  Result<> takeDeletion(Record& record);
  void applyPolicy(Record& record, policy::Neighbours neighbours);
  Result<bool> finishWithoutAgent();

  bool createOutstanding() const;
  Result<std::optional<Order>> wantedOrder();
  Result<bool> failOverdueCreate();
  Result<> followAgent(const std::optional<Order>& wanted);
  Result<> recall(const kube::Key& job);
  Result<> conclude(const std::string& trouble);
  Result<> assign(const Order& order);
  Result<> launch();

  Result<> amend(const std::function<void(Dossier&)>& change) {
    return pods::amend(context_.dossiers, dossier_, change);
  }
  /// Whether it is that late. If not, it asks for another look then.
  bool reached(Time time);

  const Context& context_;
  const Subject& subject_;
  Dossier& dossier_;
  Pulse& pulse_;
  Reminder& reminder_;
  Remarks& remarks_;
  NeighbourReader neighbours_;
  Moment now_;

  Credentials credentials_;
  /// The Resource's, or the accepted one while that cannot be proposed.
  Revision revision_;
  /// What a create would be given now.
  Order createOrder_;
  Terms terms_;
  /// The Resource is deleted, and its policy keeps it in the cloud.
  bool releasing_ = false;
};

}  // namespace bivy::pods
