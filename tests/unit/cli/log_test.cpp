#include "agents/cli/amounts.hpp"
#include "agents/cli/console.hpp"
#include "agents/cli/timeline/timeline.hpp"
#include "core/host/virtual_runtime.hpp"
#include "core/model/origin.hpp"

#include <gmock/gmock.h>

namespace bivy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using timeline::Ending;
using enum EventType;
using Names = std::vector<std::string>;

Event at(Duration time, EventType type, std::string part = {}, Names after = {},
         std::string message = {}) {
  return {Time(1'800'000'000s + time), type, "env",           std::move(part),
          std::move(message),          "",   std::move(after)};
}

Names criticalPath(const timeline::Stage& stage) {
  Names names;
  for (const auto& span : stage.spans) {
    if (span.critical) names.push_back(span.name);
  }
  return names;
}

TEST(Console, NoMinuteIsSilentInAPipe) {
  VirtualRuntime runtime(1);
  testing::internal::CaptureStderr();
  cli::Console console(runtime, {});
  console.event(at(0s, Creating));
  console.event(at(0s, Creating, "cluster"));
  std::ignore = testing::internal::GetCapturedStderr();
  for (int minute = 0; minute < 70; ++minute) {
    testing::internal::CaptureStderr();
    for (int second = 0; second < 60; ++second) {
      runtime.pass(1s);
      console.tick();
    }
    const auto said = testing::internal::GetCapturedStderr();
    EXPECT_THAT(said, HasSubstr("] still creating env/cluster for "));
    EXPECT_LE(std::ranges::count(said, '\n'), 2);
  }
  testing::internal::CaptureStderr();
  console.event(at(0s, Ready, "cluster"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "[1:10:00] env/cluster: ready (1h10m)\n");
}

TEST(Timeline, TheCriticalPathFollowsNeedsAndNotCoincidence) {
  const auto stages = timeline::stagesOf(
      "uid",
      {at(0s, Creating), at(0s, Creating, "vpc"), at(0s, Creating, "role"),
       at(0s, Creating, "logs"), at(1s, Ready, "role"), at(5s, Ready, "vpc"), at(5s, Ready, "logs"),
       at(5s, Creating, "cluster", {"role", "vpc"}), at(600s, Ready, "cluster"), at(600s, Ready)});
  ASSERT_EQ(stages.size(), 1);
  EXPECT_EQ(stages[0].length(), 10min);
  EXPECT_THAT(criticalPath(stages[0]), ElementsAre("vpc", "cluster"));
}

TEST(Timeline, AFailedStageLeadsToItsFailure) {
  const auto stages =
      timeline::stagesOf("uid", {at(0s, Creating), at(0s, Creating, "role"),
                                 at(0s, Creating, "vpc"), at(1s, Failed, "role", {}, "denied"),
                                 at(3s, Ready, "vpc"), at(3s, Failed, "", {}, "role: denied")});
  EXPECT_THAT(criticalPath(stages.at(0)), ElementsAre("role"));
  EXPECT_EQ(stages[0].message, "role: denied");
}

TEST(Timeline, AKilledCreateEndsAtItsLastEventAndItsResumeIsAStageOfItsOwn) {
  const auto stages = timeline::stagesOf(
      "uid", {at(0s, Creating), at(0s, Creating, "vpc"), at(2s, Ready, "vpc"),
              at(2s, Creating, "cluster", {"vpc"}), at(1h, Requested), at(2h, Creating),
              at(2h + 9s, Ready, "cluster"), at(2h + 9s, Ready)});
  ASSERT_EQ(stages.size(), 2);
  EXPECT_EQ(stages[0].ending, Ending::Unfinished);
  EXPECT_EQ(stages[0].length(), 2s);
  ASSERT_THAT(criticalPath(stages[1]), ElementsAre("cluster"));
  EXPECT_EQ(stages[1].spans[0].length(), 9s);
}

TEST(Timeline, AClockThatGoesBackGivesNoNegativeLength) {
  const auto stages = timeline::stagesOf("uid", {at(9s, Destroying), at(9s, Destroying, "vpc"),
                                                 at(1s, Destroyed, "vpc"), at(2s, Destroyed)});
  EXPECT_EQ(stages.at(0).length(), 0s);
  EXPECT_EQ(stages[0].spans.at(0).length(), 0s);
}

TEST(Total, NeverShowsZeroForWhatCostsSomething) {
  const auto rateOf = [](const std::vector<Charge>& charges) {
    cli::Total total;
    total.add(charges, "env");
    return total.rate();
  };
  EXPECT_EQ(rateOf({}), "no price");
  EXPECT_EQ(rateOf({{"free", 0.0}}), "$0.000");
  EXPECT_EQ(rateOf({{"free", 0.0}, {"database"}}), "no price");
  EXPECT_EQ(rateOf({{"disk", 0.0001}}), "<$0.001");
  EXPECT_EQ(rateOf({{"cluster", 0.1}, {"database"}}), "$0.100+");
}

TEST(Origin, HasOnlyWhatEveryCloudTakes) {
  EXPECT_EQ(makeOrigin(" a;b,é\n", "https://ci.test/1"), (Origin{"a_b___", "https://ci.test/1"}));
  EXPECT_EQ(makeOrigin(std::string(99, 'x')).owner.size(), 64);
  EXPECT_EQ(makeOrigin("a", "https://ci.test/?job=1").job, "");
  EXPECT_EQ(makeOrigin("a", std::string(257, 'x')).job, "");
}

}  // namespace
}  // namespace bivy
