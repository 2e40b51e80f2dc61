#pragma once

#include "core/engine/running_program.hpp"
#include "core/host/program_call.hpp"
#include "core/host/provider.hpp"
#include "core/host/runtime.hpp"
#include "core/lifecycle/context.hpp"

#include <atomic>
#include <functional>
#include <list>
#include <memory>

namespace bivy {

/// Makes an agenda's calls, and delivers their outcomes. A dispatcher must outlive its calls.
class Dispatcher {
 public:
  /// The resource that the agenda belongs to, if it belongs to one.
  struct Owner {
    std::string uid;
    std::function<Result<Command>(const Hook&)> hookCommand;
    /// The dispatcher calls this after it has delivered an outcome.
    std::function<void()> onOutcome;

    ProgramCall::Permit programs;
    /// Returns the variables that a provider's program gets.
    std::function<Result<StringMap>()> environment;
    /// Returns when the lease lapses unless it is renewed, if it can lapse.
    std::function<std::optional<Instant>()> leaseEnd;
  };

  /// The dispatcher notes what programs print on the agenda, and what they save in the journal.
  Dispatcher(Runtime& runtime, Provider& provider, LifecycleContext& context, Owner owner)
      : runtime_(runtime),
        provider_(provider),
        agenda_(context.agenda),
        journal_(context.journal),
        directory_(context.directory),
        owner_(std::move(owner)) {}

  /// Starts the agenda's actions. Their intents were committed no earlier than `committed`.
  void dispatch(Instant committed);

  /// Drops the actions and cancels the calls in flight, when the intents could not be committed.
  void abort();

  /// Checks on running hooks and programs, and returns whether there is news since the last poll.
  bool poll();

  /// Returns how many of the calls that are out wait for a process, and so take no thread.
  int processes() const { return static_cast<int>(suspended_.size()) + (hook_ ? 1 : 0); }

 private:
  struct RunningHook {
    Ask<HookRequest> ask;
    LeasedProcess process;
    Instant deadline;
  };

  /// A provider call that has asked for a program.
  struct Suspended {
    ProgramCall& programs;
    std::string part;
    /// Makes the call again, or ends it with the error. It keeps `programs` alive.
    std::function<void(std::optional<Error>)> resume;
    /// The program starts only after the next commit, which has what it asked to save.
    std::optional<RunningProgram> running;
  };

  template <class Request>
  struct Call;

  template <class Request>
  void start(Ask<Request> ask, Instant committed);
  template <class Request>
  void submit(const std::shared_ptr<Call<Request>>& call, std::optional<Instant> sendBy);
  template <class Request>
  void onReturn(const std::shared_ptr<Call<Request>>& call);
  template <class Request>
  void finish(Call<Request>& call);

  void start(Ask<HookRequest> ask, Instant committed);
  void pollHook();

  // These two return true once the call has been resumed.
  bool startProgram(Suspended& call);
  bool pollProgram(Suspended& call);
  void save(const std::string& part, const JsonObject& members);
  void announce();
  std::optional<Instant> leaseEnd() const {
    return owner_.leaseEnd ? owner_.leaseEnd() : std::nullopt;
  }

  template <class Request>
  void deliver(const Ask<Request>& ask, const Result<typename Request::Reply>& outcome);

  Runtime& runtime_;
  Provider& provider_;
  Agenda& agenda_;
  Journal& journal_;
  const std::string& directory_;
  Owner owner_;
  std::shared_ptr<std::atomic<bool>> cancel_ = std::make_shared<std::atomic<bool>>();
  std::optional<RunningHook> hook_;
  std::list<Suspended> suspended_;
  bool news_ = false;
};

}  // namespace bivy
