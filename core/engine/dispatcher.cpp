#include "core/engine/dispatcher.hpp"

#include "core/lifecycle/doubt.hpp"

namespace bivy {
namespace {

template <class Request>
constexpr bool kMutates =
    std::is_same_v<Request, CreateRequest> || std::is_same_v<Request, DestroyRequest> ||
    std::is_same_v<Request, RetagRequest>;

}  // namespace

template <class Request>
void Dispatcher::deliver(const Ask<Request>& ask, const Result<typename Request::Reply>& outcome) {
  agenda_.now = runtime_.now();
  if constexpr (std::is_same_v<Request, ScopeRequest>) {
    if (const auto time = outcome ? provider_.cloudTime(*outcome) : std::nullopt) {
      agenda_.cloudTimeAtBoot = *time - agenda_.now.boot.time_since_epoch();
    }
  }
  delivered_ = true;
  ask.then(outcome);
  if (owner_.onOutcome) owner_.onOutcome();
}

template <class Request>
void Dispatcher::start(Ask<Request> ask, Instant committed) {
  struct Call {
    Ask<Request> ask;
    Result<typename Request::Reply> outcome;
  };
  const auto call = std::make_shared<Call>(std::move(ask));
  CallLimits limits{.cancel = cancel_, .uid = owner_.uid};
  if (kMutates<Request>) limits.sendBy = committed + kSendWindow;

  runtime_.submit(
      [call, limits, &provider = provider_, &clock = runtime_] {
        // The call may have waited in the queue, and not every provider sends through the host.
        if (limits.cancelled() || (limits.sendBy && clock.now().boot > *limits.sendBy)) {
          call->outcome = refuse(ErrorClass::Transient, "not sent");
        } else {
          call->outcome = provider.call(call->ask.request, limits);
        }
      },
      [this, call] { deliver(call->ask, call->outcome); });
}

void Dispatcher::start(Ask<HookRequest> ask, Instant /*committed*/) {
  auto process = owner_.hookCommand(ask.request.hook).and_then([this](const Command& command) {
    return runtime_.start(command);
  });
  if (!process) {
    deliver(ask, Failure(process.error()));
    return;
  }
  const auto deadline = runtime_.now().boot + ask.request.hook.timeout;
  hook_ = {std::move(ask), std::move(*process), deadline};
}

void Dispatcher::pollHook() {
  Result<HookRequest::Reply> outcome;
  if (const auto status = hook_->process->poll()) {
    if (*status != 0) outcome = fail(ErrorClass::Fatal, "exit status {}", *status);
  } else if (agenda_.draining) {
    outcome = fail(ErrorClass::Transient, "interrupted");
  } else if (runtime_.now().boot >= hook_->deadline) {
    outcome = fail(ErrorClass::Fatal, "timed out after {}",
                   formatDuration(hook_->ask.request.hook.timeout));
  } else {
    return;
  }
  const auto ask = std::move(hook_->ask);
  hook_.reset();
  deliver(ask, outcome);
}

void Dispatcher::dispatch(Instant committed) {
  *cancel_ = agenda_.draining;
  for (auto& action : std::exchange(agenda_.actions, {})) {
    std::visit([&](auto& ask) { start(std::move(ask), committed); }, action);
  }
}

void Dispatcher::abort() {
  agenda_.outstanding -= static_cast<int>(std::exchange(agenda_.actions, {}).size());
  *cancel_ = agenda_.draining = true;
}

bool Dispatcher::poll() {
  if (hook_) pollHook();
  return std::exchange(delivered_, false);
}

}  // namespace bivy
