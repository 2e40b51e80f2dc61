#pragma once

#include "core/engine/reconciler.hpp"
#include "core/engine/requests.hpp"
#include "core/engine/schedule.hpp"
#include "core/engine/services.hpp"

#include <map>
#include <memory>
#include <string>

namespace bivy {

/// Works on any number of resources from one thread. Each step gives a turn to the reconcilers that
/// need one, commits all their intents together, and only then starts their calls. It costs nothing
/// for the reconcilers that wait.
///
/// Call `step` until `idle` before destroying it.
class Engine final : public Reconciler::Runner {
 public:
  /// The longest that a step waits, and so how soon another process's request is seen.
  static constexpr Duration kTick = Reconciler::kPoll;

  /// Each namespace may have `callsPerNamespace` calls out, so that a crowded one delays no other.
  explicit Engine(const Services& services, int callsPerNamespace = 1024)
      : services_(services), schedule_(callsPerNamespace) {}

  /// Starts the creates of admitted resources.
  void create(const Uids& uids) { add(uids, true); }
  /// Carries out the other requests of stored resources, or tells the work under way of a change.
  void attend(const Uids& uids) { add(uids, false); }

  /// Takes one step. If the store fails, all work halts with that error, and nothing is thrown.
  void step();
  bool idle() const { return reconcilers_.empty(); }
  /// Returns how many resources it is at work on.
  std::size_t size() const { return reconcilers_.size(); }
  bool atWorkOn(const std::string& uid) const { return reconcilers_.contains(uid); }
  bool beingCreated(const std::string& uid) const override;

  /// Fails every create, so that `onFailure` applies. Other work goes on.
  void failCreates(const Error& error);
  /// Fails the create of one resource, which must be under way.
  void failCreate(const std::string& uid, const Error& error) {
    reconcilers_.at(uid)->failCreate(error);
  }
  /// Stops all work, once the calls that are out have returned.
  void halt(const Error& error);
  /// Stops the work on one resource, which must be under way.
  void halt(const std::string& uid, const Error& error) { reconcilers_.at(uid)->halt(error); }
  /// Halts, and starts no other work from now on.
  void close(const Error& error);

  /// Returns how the latest work on each uid ended.
  const std::map<std::string, Outcome>& outcomes() const { return outcomes_; }
  /// Returns the outcomes, and forgets them.
  std::map<std::string, Outcome> takeOutcomes() { return std::exchange(outcomes_, {}); }

 private:
  /// What follows from a commit.
  struct StepResult {
    Uids next;
    std::vector<Event> events;
  };

  void add(const Uids& uids, bool creates);
  void requeue(Reconciler& reconciler) override;
  StepResult takeTurns(const Uids& called, Instant began);
  void putBack(const std::string& uid);
  void followUp(Reconciler& reconciler, Uids& next);
  void wake(const std::string& uid);
  void wakeAll();
  void wakeNeighbours(const Reconciler& reconciler, const policy::Neighbours& neighbours);

  const Services& services_;
  Schedule schedule_;
  std::map<std::string, std::unique_ptr<Reconciler>> reconcilers_;
  std::map<std::string, Outcome> outcomes_;
  std::int64_t storeVersion_ = 0;
  bool closed_ = false;
};

}  // namespace bivy
