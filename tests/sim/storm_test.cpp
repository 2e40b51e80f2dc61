#include "tests/sim/storm.hpp"
#include "tests/sim/pool_storm.hpp"
#include "tests/sim/trial.hpp"

#include <gmock/gmock.h>

namespace bivy::sim {
namespace {

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoull(text);
}

template <class Run>
std::string storyOf(std::uint64_t seed) {
  Run run(seed);
  run.story.emplace();
  run.play();
  return *run.story;
}

template <class Run>
void playSeeds(std::uint64_t usualCount) {
  const auto first = setting("BIVY_SIM_FIRST", 0);
  const auto seeds = setting("BIVY_SIM_SEEDS", usualCount);
  for (auto seed = first; seed < first + seeds; ++seed) {
    Run run(seed);
    run.play();
    if (!run.broken()) continue;
    FAIL() << storyOf<Run>(seed) << "Seed " << seed << " breaks " << run.cloud.violations.front();
  }
}

TEST(Storm, BreaksNoPromise) { playSeeds<Storm>(1000); }

TEST(Storm, ADestroyThatTimesOutNamesATwinThatMayLandLate) {
  Storm storm(145184);
  storm.play();
  EXPECT_EQ(join(storm.cloud.violations), "");
}

TEST(Storm, ARefusedCreateIsNotRepeatedWithAnExpiredMark) {
  Storm storm(79804);
  storm.play();
  EXPECT_EQ(join(storm.cloud.violations), "");
}

TEST(Trial, BreaksNoPromise) { playSeeds<Trial>(200); }

TEST(PoolStorm, BreaksNoPromise) { playSeeds<PoolStorm>(40); }

TEST(PoolStorm, AKeeperDoesNotWaitForWorkThatItHasGivenUp) {
  PoolStorm storm(3985);
  storm.play();
  EXPECT_EQ(join(storm.cloud.violations), "");
}

TEST(Storm, ASeedReplaysItsRun) {
  EXPECT_EQ(storyOf<Storm>(7), storyOf<Storm>(7));
  EXPECT_NE(storyOf<Storm>(7), storyOf<Storm>(8));
}

}  // namespace
}  // namespace bivy::sim
