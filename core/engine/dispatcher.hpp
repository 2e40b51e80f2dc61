#pragma once

#include "core/host/provider.hpp"
#include "core/host/runtime.hpp"
#include "core/lifecycle/agenda.hpp"

#include <atomic>
#include <functional>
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
  };

  Dispatcher(Runtime& runtime, Provider& provider, Agenda& agenda, Owner owner = {})
      : runtime_(runtime), provider_(provider), agenda_(agenda), owner_(std::move(owner)) {}

  /// Starts the agenda's actions. Their intents were committed no earlier than `committed`.
  void dispatch(Instant committed);

  /// Drops the actions and cancels the calls in flight, when the intents could not be committed.
  void abort();

  /// Checks on a running hook, and returns whether any outcome was delivered since the last poll.
  bool poll();

  bool hookRunning() const { return hook_.has_value(); }

 private:
  struct RunningHook {
    Ask<HookRequest> ask;
    std::unique_ptr<Process> process;
    Instant deadline;
  };

  template <class Request>
  void start(Ask<Request> ask, Instant committed);
  void start(Ask<HookRequest> ask, Instant committed);
  void pollHook();

  template <class Request>
  void deliver(const Ask<Request>& ask, const Result<typename Request::Reply>& outcome);

  Runtime& runtime_;
  Provider& provider_;
  Agenda& agenda_;
  Owner owner_;
  std::shared_ptr<std::atomic<bool>> cancel_ = std::make_shared<std::atomic<bool>>();
  std::optional<RunningHook> hook_;
  bool delivered_ = false;
};

}  // namespace bivy
