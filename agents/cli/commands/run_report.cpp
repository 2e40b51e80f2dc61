#include "agents/cli/commands/run_report.hpp"

#include <cstring>
#include <filesystem>

namespace bivy::cli {
namespace {

using junit::Outcome;

constexpr const char* kSuite = "bivy";

/// Returns for how long a part, or with no key the resource, has existed between two times.
Duration lifeOf(const std::string& part, const std::vector<Event>& events, Time from, Time until) {
  Duration life{};
  std::optional<Time> since;
  for (const auto& event : events) {
    const bool gone = event.type == EventType::Destroyed || event.type == EventType::Released;
    if (event.part == part && event.type == EventType::Creating && !since) {
      since = std::max(event.time, from);
    } else if (event.part == part && gone && since) {
      life += std::max<Duration>(event.time - *std::exchange(since, std::nullopt), 0s);
    } else if (event.part.empty() && event.type == EventType::Destroyed) {
      // The part needed no destroy, so its create was refused.
      since.reset();
    }
  }
  return life + (since ? std::max<Duration>(until - *since, 0s) : 0s);
}

}  // namespace

RunReport::RunReport(App& app) : app_(app) {
  for (std::size_t step = 0; const char* name : {"create", "test", "destroy"}) {
    cases_.at(step++) = {kSuite, name, 0s, Outcome::Skipped, "not reached"};
  }
  if (app.args.junit.empty()) return;
  file_.open(app.args.junit);
  if (!file_) throw refusal("cannot write {}: {}", app.args.junit, std::strerror(errno));
  writeUnfinished(Create);
}

void RunReport::writeUnfinished(Step step) {
  // A pipe would get one document after another.
  std::error_code absent;
  if (!std::filesystem::is_regular_file(app_.args.junit, absent)) return;
  std::vector cases(cases_.begin(), cases_.end());
  cases.at(step).outcome = Outcome::Error;
  cases.at(step).message = "bivy ended before this step did; see its log";
  std::ofstream(app_.args.junit) << junit::toXml("bivy run", cases);
}

void RunReport::record(Step step, Instant began, Outcome outcome, const std::string& message) {
  auto& each = cases_.at(step);
  each.time += app_.runtime->now().boot - began;
  each.outcome = outcome;
  each.message = redact(message);
  if (step == Destroy) return;
  writeUnfinished(step == Create && outcome == Outcome::Passed ? Test : Destroy);
}

void RunReport::addSpending(const Uids& uids, const std::vector<Cost>& costs) {
  for (std::size_t i = 0; i < costs.size(); ++i) {
    const auto& [charges, notices] = costs[i];
    if (charges.empty()) {
      spent_.add({}, app_.stored(uids[i]).name());
      continue;
    }
    const auto events = app_.backend().events(uids[i]);
    for (const auto& charge : charges) {
      const auto life = lifeOf(charge.part, events, app_.began.wall, app_.now());
      if (life == 0s) continue;
      hasCharges_ = true;
      spent_.add({charge}, "", life);
      notices_.insert(notices.begin(), notices.end());
    }
  }
}

bool RunReport::write() {
  if (!file_.is_open()) return true;
  // The command may have removed or replaced the file.
  file_ = std::ofstream(app_.args.junit);
  if (file_ << junit::toXml("bivy run", {cases_.begin(), cases_.end()}) << std::flush) return true;
  app_.console.error("cannot write " + app_.args.junit);
  return false;
}

void RunReport::summarise() {
  const auto& [create, test, destroy] = cases_;
  auto& summary = app_.summary;
  summary.outcome = create.outcome != Outcome::Passed ? "the create failed"
                    : test.outcome == Outcome::Passed ? "the test passed"
                    : test.outcome == Outcome::Failed ? "the test failed"
                                                      : "the test could not finish";
  if (destroy.outcome == Outcome::Error) summary.outcome += ", and something is left";
  if (!hasCharges_) return;
  for (const auto& notice : notices_) app_.console.notice(notice);
  if (!spent_.unpriced.empty()) app_.console.notice("no price for: " + join(spent_.unpriced));
  if (spent_.dollars) summary.remark = "it cost " + spent_.about();
}

}  // namespace bivy::cli
