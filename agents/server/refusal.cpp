#include "agents/server/refusal.hpp"

#include "core/host/log.hpp"
#include "core/model/text.hpp"
#include "core/policy/neighbours.hpp"
#include "core/store/store.hpp"

#include <boost/algorithm/string/replace.hpp>

namespace bivy::server {
namespace {

constexpr std::size_t kMostProblems = 10;

constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kTerms{{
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

}  // namespace

std::string inApiTerms(std::string message) {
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
  problems.resize(std::min(count, kMostProblems));

  std::vector<std::string> lines;
  for (auto& problem : problems) {
    problem.file = inApiTerms(std::move(problem.file));
    problem.message = inApiTerms(std::move(problem.message));
    lines.push_back(problem.text());
  }
  if (count > kMostProblems) lines.push_back(fmt::format("and {} more", count - kMostProblems));
  throw Refusal{.code = code, .message = join(lines, "\n"), .problems = std::move(problems)};
}

void refuseWith(const Error& error) {
  throw Refusal{
      error.class_ == ErrorClass::Invalid ? Code::INVALID_ARGUMENT : Code::FAILED_PRECONDITION,
      inApiTerms(error.text()),
      error.code == enumName(policy::Reason::Protected)       ? api::REASON_PROTECTED
      : error.code == enumName(policy::Reason::HasDependents) ? api::REASON_HAS_DEPENDENTS
                                                              : api::REASON_UNSPECIFIED};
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
