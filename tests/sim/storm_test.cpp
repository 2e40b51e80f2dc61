#include "tests/sim/storm.hpp"

#include <gmock/gmock.h>

namespace bivy::sim {
namespace {

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoull(text);
}

std::string storyOf(std::uint64_t seed) {
  Storm storm(seed);
  storm.story.emplace();
  storm.play();
  return *storm.story;
}

TEST(Storm, BreaksNoPromise) {
  const auto first = setting("BIVY_SIM_FIRST", 0);
  const auto seeds = setting("BIVY_SIM_SEEDS", 1000);
  for (auto seed = first; seed < first + seeds; ++seed) {
    Storm storm(seed);
    storm.play();
    if (!storm.broken()) continue;
    FAIL() << storyOf(seed) << "Seed " << seed << " breaks " << storm.cloud.violations.front();
  }
}

TEST(Storm, ASeedReplaysItsRun) {
  EXPECT_EQ(storyOf(7), storyOf(7));
  EXPECT_NE(storyOf(7), storyOf(8));
}

}  // namespace
}  // namespace bivy::sim
