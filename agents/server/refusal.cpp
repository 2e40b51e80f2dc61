#include "agents/server/refusal.hpp"

#include "core/host/log.hpp"
#include "core/lifecycle/lifecycle.hpp"
#include "core/model/text.hpp"
#include "core/policy/claims.hpp"
#include "core/policy/neighbours.hpp"
#include "core/store/store.hpp"

#include <boost/algorithm/string/replace.hpp>

#include <span>

namespace bivy::server {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kTerms{{
    {"`bivy create`, and take from it with `bivy claim` or `bivy run --pool`",
     "ApplyPool, and take from it with Claim"},
    {"run `bivy unprotect ", "use SetProtection to unprotect `"},
    {"`bivy destroy --cascade`", "Destroy with `cascade`"},
    {"`bivy finalizer remove`", "RemoveFinalizer"},
    {"`bivy extend`", "Extend"},
    {"--replace", "`replace`"},
    {"--ttl", "`ttl`"},
    {"--force", "`force`"},
    {"--var ", "vars."},
    {"add its file", "add its document"},
}};

api::Reason reasonOf(const Error& error) {
  if (error.code == enumName(policy::Reason::Protected)) return api::REASON_PROTECTED;
  if (error.code == enumName(policy::Reason::HasDependents)) return api::REASON_HAS_DEPENDENTS;
  if (error.code == policy::kNoPool) return api::REASON_NO_POOL;
  if (error.code == policy::kPoolStopped) return api::REASON_POOL_STOPPED;
  if (error.code == policy::kClaimEnded) return api::REASON_CLAIM_ENDED;
  return error.code == kGone ? api::REASON_GONE : api::REASON_UNSPECIFIED;
}

}  // namespace

std::string worded(std::string message, Wording wording) {
  if (wording == Wording::Cli) return message;
  for (const auto& [command, call] : kTerms) boost::replace_all(message, command, call);
  return message;
}

void refuseField(std::string field, std::string message, Code code) {
  auto text = fmt::format("{}: {}", field, message);
  throw Refusal{.code = code,
                .message = std::move(text),
                .problems = {{.field = std::move(field), .message = std::move(message)}}};
}

void refuseInPhase(const Record& record, std::string_view advice) {
  throw Refusal{Code::FAILED_PRECONDITION,
                fmt::format("\"{}\" is {}{}", record.name(), enumName(record.phase()), advice)};
}

void refuseOn(Problems problems, Code code) {
  if (problems.empty()) return;
  std::ranges::sort(problems);
  problems.erase(std::unique(problems.begin(), problems.end()), problems.end());
  const auto count = problems.size();

  std::vector<std::string> lines;
  for (auto problem : std::span(problems).first(std::min(count, kMostProblems))) {
    problem.file = worded(std::move(problem.file), Wording::Api);
    problem.message = worded(std::move(problem.message), Wording::Api);
    lines.push_back(problem.text());
  }
  if (count > kMostProblems) lines.push_back(fmt::format("and {} more", count - kMostProblems));
  throw Refusal{.code = code, .message = join(lines, "\n"), .problems = std::move(problems)};
}

void refuseWith(const Error& error) {
  const bool invalid = error.class_ == ErrorClass::Invalid;
  throw Refusal{.code = invalid ? Code::INVALID_ARGUMENT : Code::FAILED_PRECONDITION,
                .message = worded(error.text(), Wording::Api),
                .reason = reasonOf(error),
                .cliMessage = error.code == kGone ? error.message : error.text()};
}

Refusal poolRefusal(const Error& error) {
  const auto code = error.class_ == ErrorClass::Invalid ? Code::INVALID_ARGUMENT
                    : error.code == policy::kNoPool     ? Code::NOT_FOUND
                                                        : Code::FAILED_PRECONDITION;
  return {code, error.message, reasonOf(error)};
}

void refuseForCloud(std::string_view what, const Error& error) {
  throw Refusal{.code = Code::UNAVAILABLE,
                .message = fmt::format("{}: {}", what, error.text()),
                .reason = api::REASON_CLOUD_FAILED,
                .cliMessage = error.text()};
}

void refuseWhileStopping() {
  throw Refusal{Code::UNAVAILABLE, "the server is stopping; try again"};
}

std::optional<Refusal> attempt(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (Refusal& refusal) {
    return std::move(refusal);
  } catch (const StoreError& error) {
    log(LogLevel::Warning, error.what());
    return Refusal{Code::UNAVAILABLE, "the server cannot use its store; its log says why"};
  } catch (const std::exception& error) {
    log(LogLevel::Warning, error.what());
    return Refusal{Code::INTERNAL, "the server made a mistake; its log says which"};
  }
}

}  // namespace bivy::server
