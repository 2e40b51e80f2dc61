// Workers that lose their lease while they still run.

#include "tests/sim/fleet.hpp"
#include "tests/sim/scenario.hpp"

#include <gmock/gmock.h>

namespace bivy::sim {
namespace {

TEST(Fencing, EndsAWorkerThatOnlyWaits) {
  Problems problems;
  const auto yaml = manifest("base", "{key: b, kind: plain}") +
                    manifest("top", "{key: t, kind: plain}", "dependsOn: [base]");
  const auto manifests = readManifests({{"test.yaml", yaml}}, {}, problems);
  Fleet fleet(1);
  const auto runUntilOnly = [&](std::size_t workers) {
    fleet.runFor(5min, [&] { return fleet.workers.size() == workers; });
  };
  fleet.start("create", errands::create(manifests));
  runUntilOnly(0);

  // Its `base` waits for a `top`, and when it wakes there is one again, of a later life.
  auto& stalled = fleet.start("destroy", errands::destroy("base"));
  fleet.runFor(5min, [&] { return !fleet.cloud.timesOf("destroy").empty(); });
  stalled.stalledUntil = fleet.timeline.elapsed() + 4min;
  for (auto& [uid, holder] : fleet.disk->leases.holders) holder.lapsed = true;
  fleet.start("destroy", errands::destroy("base"));
  runUntilOnly(1);
  fleet.start("create", errands::create(manifests));
  runUntilOnly(0);

  EXPECT_TRUE(fleet.workers.empty());
  EXPECT_EQ(fleet.disk->store->latest("default", "base").value().phase(), Phase::Ready);
  EXPECT_THAT(fleet.cloud.violations, testing::IsEmpty());
}

}  // namespace
}  // namespace bivy::sim
