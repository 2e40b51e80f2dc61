#include "core/engine/preview.hpp"
#include "tests/sim/world.hpp"

namespace bivy::sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// A cluster, and nodes that need it.
std::string sized(int cluster, int nodes, std::string_view spec = "") {
  return manifest("a",
                  fmt::format("{{key: cluster, kind: plain, spec: {{size: {}}}}}, "
                              "{{key: nodes, kind: plain, needs: [cluster], spec: {{size: {}}}}}",
                              cluster, nodes),
                  spec);
}

TEST(Update, ChangesOnlyWhatDiffersAndKeepsTheIds) {
  World world;
  world.create(sized(1, 2));
  const auto ids = world.cloud.ids();
  world.create(sized(1, 5));
  EXPECT_EQ(world.phase("a"), Phase::Ready);
  EXPECT_EQ(world.cloud.ids(), ids);
  EXPECT_EQ(world.cloud.partOf("nodes").size, 5);
  EXPECT_THAT(world.cloud.timesOf("update", "cluster"), IsEmpty());
}

TEST(Update, APartWaitsForTheUpdateOfWhatItNeeds) {
  World world;
  world.create(sized(1, 2));
  world.cloud.lag = [] { return 5s; };
  world.create(sized(2, 5));
  EXPECT_LE(world.cloud.timesOf("update", "cluster").back(),
            world.cloud.timesOf("update", "nodes").front());
}

TEST(Update, AFailureIsReportedAndNothingIsRolledBack) {
  World world;
  world.create(sized(1, 2, "onFailure: destroy"));
  const auto ids = world.cloud.ids();
  world.create(sized(-1, 5, "onFailure: destroy"));
  EXPECT_EQ(world.phase("a"), Phase::Failed);
  EXPECT_THAT(world.record("a").status.failure.value_or(Error{}).message,
              HasSubstr("cluster: the update failed: no such size"));
  EXPECT_EQ(world.cloud.partOf("nodes").size, 2);

  world.create(sized(1, 2, "onFailure: destroy"));
  EXPECT_EQ(world.phase("a"), Phase::Ready);
  EXPECT_EQ(world.cloud.ids(), ids);
}

TEST(Update, ALateCallDoesNotUndoTheNextUpdate) {
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    World world(seed);
    world.create(sized(1, 2));
    world.inject(Fate::Late, "update");
    world.startCreate(sized(1, 5));
    world.runUntilCall("update");
    world.crash();
    world.create(sized(1, 2));
    world.runtime.wait(world.runtime.now().boot + kSettle);
    world.cloud.catchUp();
    EXPECT_EQ(world.cloud.partOf("nodes").size, 2) << seed;
  }
}

TEST(Update, EachStepGetsTheWholeTimeout) {
  World world;
  world.create(sized(1, 2, "timeout: 12s"));
  world.cloud.lag = [] { return 8s; };
  world.create(sized(2, 5, "timeout: 12s"));
  EXPECT_EQ(world.phase("a"), Phase::Ready);
}

TEST(Update, ThePlanSaysWhichPartsAreUpdated) {
  World world;
  world.create(sized(1, 2));
  Problems problems;
  const auto manifests = readManifests({{"test.yaml", sized(1, 5)}}, {}, problems);
  const auto previews = preview(*world.services, manifests, problems);
  std::vector<Change> changes;
  for (const auto& part : previews.at(0).changes.value()) changes.push_back(part.change);
  EXPECT_THAT(changes, ElementsAre(Change::Keep, Change::Update));
}

}  // namespace
}  // namespace bivy::sim
