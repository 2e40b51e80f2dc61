// The six rules of doubt, each against the race that it closes.

#include "core/lifecycle/doubt.hpp"

#include "tests/sim/world.hpp"

namespace bivy::sim {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

std::string one(std::string_view kind) {
  return manifest("env", fmt::format("{{key: a, kind: {}, userNamed: {}}}", kind, kind == "named"));
}

void lagAlmostASettle(World& world) {
  world.cloud.lag = [] { return kSettle - 1s; };
}

TEST(Doubt, ACleanCreateAndDestroyWaitOutNothing) {
  World world;
  const auto start = world.runtime.elapsed();
  world.create(manifest("env", "{key: a, kind: plain}, {key: b, kind: token, needs: [a]}"));
  EXPECT_THAT(world.cloud.timesOf("discover"), IsEmpty());
  world.destroy("env");
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
  EXPECT_LT(world.runtime.elapsed() - start, kSettle);
}

TEST(Doubt, ACallThatStallsPastItsIntentIsNotSentUnderIt) {
  World world;
  world.inject(Fate::Throttled, "create");
  world.startCreate(one("plain"));
  world.runUntilCall("create");
  world.runtime.stall = kSendWindow + 1s;
  world.run();
  const auto times = world.cloud.timesOf("create");
  ASSERT_THAT(times, SizeIs(2));
  const auto events = world.store->events(world.record("env").uid);
  EXPECT_THAT(events, testing::Contains(testing::Field(&Event::message, "not sent")));
}

TEST(Doubt, AnUnansweredCreateIsFoundByItsMarkAndNotSentAgain) {
  World world;
  lagAlmostASettle(world);
  world.inject(Fate::ReplyLost, "create");
  world.create(one("plain"));
  EXPECT_EQ(world.phase("env"), Phase::Ready);
  EXPECT_THAT(world.cloud.timesOf("create"), SizeIs(1));
}

TEST(Doubt, WithNoTokenACreateIsRepeatedOnlyAfterItsWindow) {
  World world;
  world.inject(Fate::Dropped, "create");
  world.create(one("plain"));
  const auto times = world.cloud.timesOf("create");
  ASSERT_THAT(times, SizeIs(2));
  EXPECT_GE(times[1] - times[0], kSettle);
}

TEST(Doubt, WithATokenItIsRepeatedAtOnceAndMakesOneObject) {
  World world;
  lagAlmostASettle(world);
  world.inject(Fate::ReplyLost, "create");
  world.create(one("token"));
  const auto times = world.cloud.timesOf("create");
  ASSERT_THAT(times, SizeIs(2));
  EXPECT_LT(times[1] - times[0], 1s);
  EXPECT_THAT(world.cloud.ids(), SizeIs(1));
}

TEST(Doubt, ARefusedCreateLeavesNone) {
  World world;
  world.inject(Fate::Denied, "create");
  const auto start = world.runtime.elapsed();
  world.create(one("plain"));
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_LT(world.runtime.elapsed() - start, kSettle);
}

TEST(Doubt, DestroyWaitsForACreateThatShowsAfterItsSenderDied) {
  World world;
  lagAlmostASettle(world);
  world.startCreate(one("plain"));
  world.runUntilCall("create");
  world.crash();
  world.destroy("env");
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Doubt, NotFoundForAFreshIdIsNotAbsence) {
  World world;
  lagAlmostASettle(world);
  world.startCreate(one("plain"));
  world.runUntilCall("status");
  world.destroy("env");
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Doubt, AfterARebootOpenWindowsStartAgain) {
  World world;
  world.inject(Fate::Dropped, "create");
  world.startCreate(one("plain"));
  world.runUntilCall("status");
  world.crash();
  world.runtime.reboot();
  const auto start = world.runtime.elapsed();
  world.destroy("env");
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_GE(world.runtime.elapsed() - start, kSettle);
  EXPECT_LT(world.runtime.elapsed() - start, 2 * kSettle);
}

TEST(Doubt, AFencedSenderHasTenSecondsMoreThanADeadOne) {
  const Instant now(1h);
  for (const bool fenced : {false, true}) {
    Journal journal;
    journal.edit("a").creates.inFlight = true;
    inherit(journal, {.fenced = fenced}, now);
    EXPECT_EQ(doubtEnds(journal.at("a"), kSettle), now + kSettle + (fenced ? 10s : 0s));
  }
}

TEST(Doubt, AFencedSendersTenSecondsOutliveASecondTakeoverOnAnotherMachine) {
  const Instant there(5min);
  for (const bool fenced : {false, true}) {
    Journal journal;
    journal.edit("a").creates.inFlight = true;
    inherit(journal, {.fenced = fenced}, Instant(1h));
    inherit(journal, {.otherBoot = true}, there);
    EXPECT_EQ(doubtEnds(journal.at("a"), kSettle), there + kSettle + (fenced ? 10s : 0s));
  }
}

TEST(Doubt, RemovingAContainerEndsTheDoubtAboutWhatIsInIt) {
  World world;
  world.create(
      manifest("env", "{key: a, kind: plain}, {key: b, kind: plain, needs: [a], goesWith: [a]}"));
  world.cloud.partOf("b").deleted = true;
  const auto start = world.runtime.elapsed();
  world.destroy("env");
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_LT(world.runtime.elapsed() - start, kSettle / 2);
}

TEST(Doubt, OfTwinsTheJournalledOneStays) {
  World world;
  // Later than the promises assume, so that the repeat cannot be avoided.
  world.cloud.lag = [first = true]() mutable {
    return std::exchange(first, false) ? kSettle + 2s : 5s;
  };
  world.inject(Fate::ReplyLost, "create");
  world.create(one("plain"));
  EXPECT_THAT(std::exchange(world.cloud.violations, {}), ElementsAre("P4: a duplicate of a"));
  EXPECT_THAT(world.cloud.ids(),
              ElementsAre(plainText(world.record("env").status.outputs.at("a"))));
}

TEST(Doubt, APartIsReplacedOnlyOnceItsEarlierCreateHasShownAndGone) {
  World world;
  lagAlmostASettle(world);
  world.startCreate(one("token"));
  world.runUntilCall("create");
  world.crash();
  world.create(manifest("env", "{key: a, kind: token, spec: {size: 2}}"));
  ASSERT_THAT(world.cloud.ids(), SizeIs(1));
  EXPECT_EQ(world.cloud.partOf("a").mark.attempt, 2);
  EXPECT_NE(world.cloud.partOf("a").token, world.cloud.objects.front().token);
}

TEST(Doubt, ADeleteByTheUsersNameIsNotRepeatedWhileOneMayStillLand) {
  for (const std::string_view kind : {"named", "plain"}) {
    World world;
    world.create(one(kind));
    world.inject(Fate::Dropped, "destroy");
    world.destroy("env");
    const auto times = world.cloud.timesOf("destroy");
    ASSERT_THAT(times, SizeIs(2));
    EXPECT_EQ(times[1] - times[0] >= kSettle, kind == "named");
  }
}

TEST(Doubt, AKindThatComesBackIsRemovedAgainASettleLater) {
  World world;
  world.create(one("log"));
  world.startDestroy("env");
  world.runUntil([&] { return world.cloud.ids().empty(); });
  auto& log = world.cloud.objects.front();
  log.deleted = false;
  log.showsAt = world.runtime.elapsed() + kSettle - 1s;
  world.run();
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

}  // namespace
}  // namespace bivy::sim
