#include "plugins/aws/checks.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

bool isObjection(const Error& error) {
  return error.code.empty() &&
         (error.class_ == ErrorClass::Invalid || error.class_ == ErrorClass::Quota);
}

}  // namespace

Checks::Checks(Session of, const PlanRequest& forRequest, IsUnchanged isUnchanged)
    : session(std::move(of)), request(forRequest), isUnchanged_(std::move(isUnchanged)) {
  session.client.shareReads();
}

void Checks::run(const std::string& part, const std::string& field, const Check& check,
                 OnOutage onOutage) {
  if (failure_) return;
  const auto outcome = check();
  if (outcome) return;
  auto error = outcome.error();
  if (isObjection(error)) {
    if (error.field.empty()) error.field = field;
    if (request.knows(part) && isUnchanged_(part).value_or(true)) {
      addWarning(fmt::format("{} could not be made again: {}", part, error.summary()));
    } else {
      failure_ = std::move(error);
    }
    return;
  }
  const bool repeats = onOutage == OnOutage::Repeat && error.retryable() &&
                       request.knownParts.empty() && !request.check;
  if (repeats || error.aboutCredentials()) {
    failure_ = std::move(error);
  } else {
    addWarning(fmt::format("{} could not be checked: {}", field, error.summary()));
  }
}

void Checks::warn(std::string_view field, std::string_view message) {
  addWarning(fmt::format("{}: {}", field, message));
}

void Checks::addWarning(std::string warning) {
  if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(std::move(warning));
}

Result<Plan> Checks::finish(Plan plan) const {
  if (failure_) return Failure(*failure_);
  std::ranges::copy(warnings_, std::back_inserter(plan.warnings));
  return plan;
}

Arn::Arn(std::string_view text) {
  std::string scheme;
  for (auto* word : {&scheme, &partition, &service, &region, &account}) {
    const auto colon = text.find(':');
    if (colon == std::string_view::npos) return;
    *word = text.substr(0, colon);
    text.remove_prefix(colon + 1);
  }
  resource = text;
}

}  // namespace bivy::aws
