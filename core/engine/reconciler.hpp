#pragma once

#include "core/engine/dispatcher.hpp"
#include "core/engine/services.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// The work on one resource: it takes the lease, sets the marker, and connects the lifecycle to the
/// store and the provider.
class Reconciler {
 public:
  /// The engine, which gives a reconciler its turns.
  class Runner {
   public:
    virtual ~Runner() = default;
    /// Whether a reconciler of this process is creating that uid.
    virtual bool beingCreated(const std::string& uid) const = 0;
    /// `reconciler` wants a turn now.
    virtual void requeue(Reconciler& reconciler) = 0;
  };

  /// The interval of polls for what no commit announces, such as the death of a lease's holder.
  static constexpr Duration kPoll = 100ms;

  /// With `creates`, it creates or resumes the resource, unless that is leaving.
  Reconciler(const Services& services, std::string uid, bool creates, Runner& runner);
  ~Reconciler();

  /// Whether `advance` has anything to do.
  bool needsTurn(Instant now);
  /// Says that the record or a neighbour has changed in the store.
  void wake();
  /// Says that the reconciler of a dependent has ended.
  void onDependentEnded();
  /// Returns when the next turn is needed, if nothing else happens.
  Instant wakeAt(Instant now) const;

  /// Takes a turn inside the caller's transaction, and returns the events that it saved.
  std::vector<Event> advance();
  /// Starts the calls, once the turn's transaction, begun at `began`, is committed.
  void dispatch(Instant began);
  /// Lets the calls that are out return, and then ends. It follows a transaction that failed.
  void abort(const Error& error);
  /// Lets them return, and then goes on from the store, as a new process would after a crash. It
  /// follows a transaction that lost a race.
  void restart();

  void failCreate(Error error);
  void halt(Error error);

  /// The outcome is set once the work has ended. No call is out by then.
  const std::optional<Outcome>& outcome() const { return outcome_; }
  /// Returns how many of its provider calls are out.
  int callsOut() const;
  bool aborted() const { return aborted_.has_value(); }
  const Record& record() const { return record_; }
  bool creating() const { return creates_ && !record_.deletion(); }
  /// Whether the expiry or hold in force has changed since the last call.
  bool takeTermsChanged() { return std::exchange(termsChanged_, false); }

 private:
  /// What exists only while the lease is held.
  struct Work;

  void awaitLease();
  void takeOver(const Lease& lease);
  Dispatcher::Owner asOwner(const Provider& provider);
  Limits limits() const;
  void beginCreate();
  Result<bool> mayStart(const policy::Neighbours& neighbours);
  Result<bool> awaitOtherProcess(const std::string& dependency);
  Result<Command> hookCommand(const Hook& hook) const;
  void save();
  void note(EventType type, std::string message);

  const Services& services_;
  Runner& runner_;
  bool creates_;
  Instant since_;
  Record record_;
  Peers peers_;
  std::size_t dependents_ = 0;
  std::size_t endedSincePeers_ = 0;
  std::unique_ptr<Work> work_;
  std::vector<Event> events_;

  bool stale_ = true;
  bool createBegun_ = false;
  bool waitNoted_ = false;
  /// The create cannot start, and trying it again would not help.
  bool createDropped_ = false;
  bool termsChanged_ = false;
  bool restarting_ = false;
  std::optional<Error> failure_;
  std::optional<Error> halt_;
  std::optional<Error> aborted_;
  std::optional<Outcome> outcome_;
};

}  // namespace bivy
