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
  if (confirmed_ || failure_ || !pace_.ready(site_)) return confirmed_;
  if (recorded) access.insert(recorded->access.begin(), recorded->access.end());

  pace_.begin(site_);
  site_.agenda.ask(ScopeRequest{std::move(access)}, [this, recorded](const Result<Scope>& reached) {
    pace_.resume();
    if (site_.agenda.draining) return;
    const auto checked = reached.and_then(
        [&](const Scope& scope) { return checkIdentity(recorded.value_or(scope), scope); });
    if (checked) {
      site_.scope = *reached;
      confirmed_ = true;
      return;
    }
    const auto& error = checked.error();
    if (error.class_ == ErrorClass::Throttled ||
        (error.retryable() && pace_.failures() + 1 < kTriesWhenUnreachable)) {
      if (pace_.failures() == 0) site_.agenda.note(EventType::Waiting, "", error.summary());
      pace_.backOff(site_, error);
    } else {
      failure_ = error;
    }
  });
  return false;
}

}  // namespace bivy
