#include "core/lifecycle/scope_check.hpp"

namespace bivy {
namespace {

/// An endpoint that never answers at all is a mistake more often than an outage.
constexpr int kTriesWhenUnreachable = 5;

}  // namespace

std::string describeIdentity(const StringMap& identity) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : identity) pairs.push_back(fmt::format("{} {}", key, value));
  return join(pairs);
}

Result<> checkIdentity(const Scope& recorded, const Scope& reached) {
  if (recorded.identity == reached.identity) return {};
  return Failure(Error{.class_ = ErrorClass::Denied,
                       .message = fmt::format("it lives in {}, but these credentials lead to {}",
                                              describeIdentity(recorded.identity),
                                              describeIdentity(reached.identity)),
                       .refused = true,
                       .code = kWrongScope});
}

bool ScopeCheck::advance(const std::optional<Scope>& recorded, StringMap access) {
  if (confirmed_ || failure_ || !backoff_.ready(context_)) return confirmed_;
  if (recorded) access.insert(recorded->access.begin(), recorded->access.end());

  backoff_.begin(context_);
  context_.agenda.ask(
      ScopeRequest{std::move(access)}, [this, recorded](const Result<Scope>& reached) {
        backoff_.resume();
        if (context_.agenda.draining) return;
        const auto checked = reached.and_then(
            [&](const Scope& scope) { return checkIdentity(recorded.value_or(scope), scope); });
        if (checked) {
          context_.scope = *reached;
          confirmed_ = true;
          return;
        }
        const auto& error = checked.error();
        if (error.class_ == ErrorClass::Throttled ||
            (error.retryable() && backoff_.failures() + 1 < kTriesWhenUnreachable)) {
          if (backoff_.failures() == 0) {
            context_.agenda.note(EventType::Waiting, "", error.summary());
          }
          backoff_.backOff(context_, error);
        } else {
          failure_ = error;
        }
      });
  return false;
}

}  // namespace bivy
