#include "core/engine/estimate.hpp"

#include "core/engine/config.hpp"
#include "core/host/parallel.hpp"

namespace bivy {
namespace {

constexpr Duration kPatience = 5s;

struct Question {
  Provider* provider = nullptr;
  EstimateRequest request;
};

Result<Question> questionAbout(const Services& services, const Record& record) {
  auto* provider = BIVY_TRY(services.providers.find(record.spec().provider));
  const auto stored = storedOutputs(services.store, record);
  // An output that is not there yet, or not any more, stays a reference.
  const auto lookup = [&](const Reference& reference) -> Result<std::optional<Json>> {
    return stored(reference).value_or(std::nullopt);
  };
  auto config = resolveConfig(record, *provider, lookup);
  if (!config.findings.empty()) {
    return invalidField(config.findings.front().field, config.findings.front().message);
  }
  auto& members = config.value.get_object();
  auto access = accessOf(members, provider->description());
  // Without its region, the provider would give the prices of another.
  for (const auto& [key, value] : access) {
    if (config.expansion.symbolic.contains(memberPath(kConfigPath, key))) return Question{};
  }
  return Question{provider, {std::move(members), std::move(access)}};
}

}  // namespace

std::vector<Cost> estimateCosts(const Services& services, const std::vector<Record>& records) {
  std::vector<Result<Question>> questions;
  questions.reserve(records.size());
  for (const auto& record : records) questions.push_back(questionAbout(services, record));
  const auto ask = [](const Result<Question>& question, const CallLimits& limits) {
    auto cost = question.and_then([&](const Question& each) {
      return each.provider == nullptr ? Cost{} : each.provider->estimate(each.request, limits);
    });
    return cost ? *std::move(cost) : Cost{.notices = {"no estimate: " + cost.error().summary()}};
  };
  const auto deadline = services.runtime.now().boot + kPatience;
  return readInParallel(questions, ask, [&] { return services.runtime.now().boot >= deadline; });
}

void addCosts(const Services& services, std::vector<Preview>& previews) {
  std::vector<Record> records;
  records.reserve(previews.size());
  for (const auto& each : previews) {
    records.push_back({.requests = {.document = each.document, .vars = each.manifest->vars}});
  }
  auto costs = estimateCosts(services, records);
  for (std::size_t i = 0; i < previews.size(); ++i) previews[i].cost = std::move(costs[i]);
}

}  // namespace bivy
