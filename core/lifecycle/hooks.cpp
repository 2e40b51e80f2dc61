#include "core/lifecycle/hooks.hpp"

namespace bivy {

bool HookRunner::advance() {
  if (running_ || blocker_) return false;
  const auto& hooks = record_.spec().hooks.preDestroy;
  const auto next =
      std::ranges::find_if(hooks, [this](const Hook& hook) { return !contains(done_, hook.name); });
  if (next == hooks.end()) return true;

  if (!context_.mayRunHooks) return skip(*next) && advance();

  running_ = true;
  context_.agenda.note(EventType::Notice, "", "running hook " + next->name);
  context_.agenda.ask(HookRequest{*next},
                      [this, hook = *next](const auto& outcome) { onEnd(hook, outcome); });
  return false;
}

/// Returns true if the work may go on without the hook.
bool HookRunner::skip(const Hook& hook) {
  constexpr const char* kReason = "another machine wrote it";
  constexpr const char* kAdvice = "if you trust it, pass --allow hooks";
  if (hook.onError == OnError::Block) {
    blocker_ = {"hook", hook.name, kReason, kAdvice};
    return false;
  }
  context_.agenda.note(
      EventType::Notice, "",
      fmt::format("warning: hook {} is skipped, as {}; {}", hook.name, kReason, kAdvice));
  done_.push_back(hook.name);
  return true;
}

void HookRunner::onEnd(const Hook& hook, const Result<HookRequest::Reply>& outcome) {
  running_ = false;
  // A hook that was cut short is not recorded, so it runs again.
  if (!outcome && context_.agenda.draining) return;
  const auto message = outcome ? "is done" : "failed: " + outcome.error().text();
  context_.agenda.note(EventType::Notice, "", fmt::format("hook {} {}", hook.name, message));
  if (outcome || hook.onError == OnError::Continue) {
    done_.push_back(hook.name);
  } else {
    blocker_ = {"hook", hook.name, message, "make it succeed"};
  }
}

}  // namespace bivy
