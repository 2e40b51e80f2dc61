#include "core/engine/dispatcher.hpp"

#include "core/lifecycle/doubt.hpp"

namespace bivy {
namespace {

template <class Request>
constexpr bool kMutates =
    std::is_same_v<Request, CreateRequest> || std::is_same_v<Request, DestroyRequest> ||
    std::is_same_v<Request, RetagRequest> || std::is_same_v<Request, UpdateRequest>;

template <class Request>
constexpr bool kRunsPrograms =
    std::is_same_v<Request, CreateRequest> || std::is_same_v<Request, StatusRequest> ||
    std::is_same_v<Request, DestroyRequest> || std::is_same_v<Request, DiscoverRequest>;

}  // namespace

template <class Request>
void Dispatcher::deliver(const Ask<Request>& ask, const Result<typename Request::Reply>& outcome) {
  agenda_.now = runtime_.now();
  if constexpr (std::is_same_v<Request, ScopeRequest>) {
    if (const auto time = outcome ? provider_.cloudTime(*outcome) : std::nullopt) {
      agenda_.cloudTimeAtBoot = *time - agenda_.now.boot.time_since_epoch();
    }
  }
  ask.then(outcome);
  announce();
}

void Dispatcher::announce() {
  news_ = true;
  if (owner_.onOutcome) owner_.onOutcome();
}

template <class Request>
struct Dispatcher::Call {
  Call(Ask<Request> asked, const ProgramCall::Permit& permit)
      : ask(std::move(asked)), programs(permit, kMutates<Request>) {}

  Ask<Request> ask;
  ProgramCall programs;
  Result<typename Request::Reply> outcome;
};

template <class Request>
void Dispatcher::start(Ask<Request> ask, Instant committed) {
  submit(std::make_shared<Call<Request>>(std::move(ask), owner_.programs),
         kMutates<Request> ? std::optional(committed + kSendWindow) : std::nullopt);
}

template <class Request>
void Dispatcher::submit(const std::shared_ptr<Call<Request>>& call, std::optional<Instant> sendBy) {
  const CallLimits limits{.sendBy = sendBy,
                          .cancel = cancel_,
                          .uid = owner_.uid,
                          .programs = kRunsPrograms<Request> ? &call->programs : nullptr};
  runtime_.submit(
      [call, limits, &provider = provider_, &clock = runtime_] {
        // The call may have waited in the queue, and not every provider sends through the host.
        if (limits.cancelled() || (limits.sendBy && clock.now().boot > *limits.sendBy)) {
          call->outcome = refuse(ErrorClass::Transient, "not sent");
        } else {
          call->outcome = provider.call(call->ask.request, limits);
        }
        if (!call->programs.pending()) call->programs.removeWorkspace();
      },
      [this, call] { onReturn(call); });
}

template <class Request>
void Dispatcher::onReturn(const std::shared_ptr<Call<Request>>& call) {
  const auto& program = call->programs.pending();
  if (!program) return finish(*call);
  save(call->ask.part, program->save);
  suspended_.push_back({call->programs, call->ask.part, [this, call](std::optional<Error> error) {
                          if (!error) return submit(call, std::nullopt);
                          call->outcome = Failure(*std::move(error));
                          finish(*call);
                        }});
  announce();
}

template <class Request>
void Dispatcher::finish(Call<Request>& call) {
  if (!call.outcome && call.programs.mutated()) call.outcome.error().refused = false;
  deliver(call.ask, call.outcome);
}

void Dispatcher::save(const std::string& part, const JsonObject& members) {
  if (members.empty() || journal_.find(part) == nullptr) return;
  auto& saved = journal_.edit(part).saved;
  if (!saved) saved.emplace();
  for (const auto& [name, value] : members) (*saved)[name] = value;
}

bool Dispatcher::startProgram(Suspended& call) {
  if (call.running || agenda_.draining) return false;
  auto program = call.programs.pending().value();
  if (std::error_code gone;
      program.directory.empty() && std::filesystem::exists(directory_, gone)) {
    program.directory = directory_;
  }
  auto environment = owner_.environment ? owner_.environment() : StringMap{};
  auto running = std::move(environment).and_then([&](StringMap variables) {
    return RunningProgram::start(runtime_, program, std::move(variables), leaseEnd());
  });
  if (running) {
    call.programs.start();
    call.running = *std::move(running);
    return false;
  }
  // The provider may have another program to try.
  call.programs.finish(Failure(running.error()));
  call.resume(std::nullopt);
  return true;
}

bool Dispatcher::pollProgram(Suspended& call) {
  if (!call.running) {
    if (agenda_.draining) call.resume(Error{ErrorClass::Transient, "not started", true});
    return agenda_.draining;
  }
  const auto now = runtime_.now();
  if (agenda_.draining) call.running->interrupt(now.boot);
  auto [lines, state, result] = call.running->poll(now.boot, leaseEnd());
  for (auto& line : lines) {
    agenda_.events.push_back({now.wall, EventType::Notice, {}, call.part, std::move(line)});
  }
  if (state) save(call.part, {{"state", *state}});
  news_ |= state || !lines.empty();
  if (!result) return false;
  const auto error = *result ? std::nullopt : std::optional(result->error());
  call.programs.finish(*std::move(result));
  call.resume(error);
  return true;
}

void Dispatcher::start(Ask<HookRequest> ask, Instant /*committed*/) {
  auto process = owner_.hookCommand(ask.request.hook).and_then([&](Command command) {
    return LeasedProcess::start(runtime_, std::move(command), leaseEnd());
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
  const auto exit = hook_->process.poll(leaseEnd());
  if (exit && exit->leaseLapsed && !agenda_.draining) {
    // The hook runs again if the lease is renewed.
    if (leaseEnd() <= runtime_.now().boot) return;
    agenda_.actions.emplace_back(std::move(hook_->ask));
    hook_.reset();
    news_ = true;
    return;
  }
  if (exit && !exit->leaseLapsed) {
    if (exit->status != 0) outcome = fail(ErrorClass::Fatal, "exit status {}", exit->status);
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
  suspended_.remove_if([this](Suspended& call) { return startProgram(call); });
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
  suspended_.remove_if([this](Suspended& call) { return pollProgram(call); });
  return std::exchange(news_, false);
}

}  // namespace bivy
