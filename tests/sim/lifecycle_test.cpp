#include "core/store/database.hpp"
#include "tests/sim/world.hpp"
#include "tests/unit/core/temporary_directory.hpp"

namespace bivy::sim {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kOne = "{key: a, kind: plain}";
constexpr const char* kChain = "{key: a, kind: plain}, {key: b, kind: plain, needs: [a]}";
constexpr const char* kBroken = "{key: x, kind: plain, spec: {fails: true}}";

TEST(Create, ThrottledPollsNeitherFailNorRepeatIt) {
  World world;
  world.inject(Fate::Throttled, "status", 12);
  world.create(manifest("env", kOne));
  EXPECT_EQ(world.phase("env"), Phase::Ready);
  EXPECT_THAT(world.cloud.timesOf("create"), SizeIs(1));
}

TEST(Create, AFailureRollsBackTheBatchButNotWhatWasReadyBefore) {
  World world;
  world.create(manifest("old", kOne));
  const auto before = world.cloud.ids();
  world.create(manifest("old", kOne) + manifest("new", kChain) +
               manifest("bad", kBroken, "dependsOn: [old, new]"));
  EXPECT_EQ(world.phase("old"), Phase::Ready);
  EXPECT_EQ(world.phase("new"), Phase::Destroyed);
  EXPECT_EQ(world.phase("bad"), Phase::Destroyed);
  EXPECT_EQ(world.cloud.ids(), before);
}

TEST(Create, AWaitingDependentTurnsNeitherAKeptFailureNorAHaltIntoARollback) {
  const auto others = manifest("top", "", "dependsOn: [base]") + manifest("apart", kOne);
  World kept;
  kept.create(manifest("base", kBroken, "onFailure: keep") + others);
  EXPECT_EQ(kept.phase("apart"), Phase::Ready);
  EXPECT_EQ(kept.phase("top"), Phase::Pending);

  World halted;
  halted.startCreate(manifest("base", kChain) + others);
  halted.runUntilCall("create", "b");
  halted.crash();
  halted.cloud.account = "theirs";
  halted.create(manifest("base", kChain) + others);
  EXPECT_EQ(halted.phase("base"), Phase::Creating);
}

TEST(Create, AFailedReplacementDoesNotDestroyWhatWasOnceReady) {
  World world;
  world.create(manifest("env", kOne));
  world.create(manifest("env", fmt::format("{}, {}", kOne, kBroken)));
  EXPECT_EQ(world.phase("env"), Phase::Failed);
  EXPECT_THAT(world.cloud.timesOf("destroy"), IsEmpty());
}

TEST(Create, AKeptFailureResumesByReplacingOnlyTheFailedPart) {
  World world;
  world.create(manifest(
      "env", "{key: a, kind: plain}, {key: b, kind: plain, needs: [a], spec: {fails: true}}",
      "onFailure: keep"));
  EXPECT_EQ(world.phase("env"), Phase::Failed);
  world.create(manifest("env", kChain));
  EXPECT_EQ(world.phase("env"), Phase::Ready);
  EXPECT_THAT(world.cloud.timesOf("create", "a"), SizeIs(1));
  EXPECT_EQ(world.cloud.partOf("b").mark.attempt, 2);
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
}

TEST(Create, ChangingAReadyPartNeedsLeaveAndTakesWhatStandsOnIt) {
  World world;
  world.create(manifest("env", kChain));
  const auto changed =
      manifest("env", "{key: a, kind: plain, spec: {v: 2}}, {key: b, kind: plain, needs: [a]}");
  EXPECT_THAT(world.startCreate(changed).problems,
              ElementsAre(Field(&Problem::message, HasSubstr("(a, b); pass --replace"))));
  world.create(changed, {.replace = true});
  EXPECT_EQ(world.cloud.partOf("a").mark.attempt, 2);
  EXPECT_EQ(world.cloud.partOf("b").mark.attempt, 2);
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
}

TEST(Create, TimesOutNamingWhatItWaitedFor) {
  World world;
  world.inject(Fate::Throttled, "create", 1000);
  world.create(manifest("env", kOne, "timeout: 1m"));
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_EQ(world.record("env").status.failure->message,
            "timed out after 1m, waiting for a (slow down)");
}

TEST(Create, FailsAtTheExpiryEvenIfFailuresAreKept) {
  World world;
  world.inject(Fate::Throttled, "status", 1000);
  world.create(manifest("env", kOne, "ttl: 1m, onFailure: keep"));
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Create, AStrangerWithOurNameIsLeftAloneByTheRollback) {
  World world;
  world.cloud.objects.push_back({.kind = "named", .id = "demo"});
  world.create(manifest("env", "{key: a, kind: plain}, {key: demo, kind: named, needs: [a]}"));
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.ids(), ElementsAre("demo"));
  EXPECT_THAT(world.cloud.timesOf("destroy", "demo"), IsEmpty());
}

class FailingStore : public testing::Test {
 protected:
  /// From now on the store refuses to save a part that matches the pattern.
  void rejectParts(std::string_view pattern) {
    Database database(directory.path() / "bivy.db");
    for (const auto* verb : {"INSERT", "UPDATE"}) {
      database.runScript(
          fmt::format("CREATE TRIGGER no_{0} BEFORE {0} ON parts WHEN new.part LIKE '{1}' "
                      "BEGIN SELECT RAISE(ABORT, 'disk full'); END",
                      verb, pattern));
    }
  }

  void tryTwentyTimes() {
    for (int pass = 0; pass < 20; ++pass) {
      world.create(manifest("env", kOne));
      ASSERT_THAT(world.outcome("env").error->message, HasSubstr("disk full"));
      world.crash();
    }
  }

  TemporaryDirectory directory;
  World world{1, openStore(directory.path(), StoreAccess::Create)};
};

TEST_F(FailingStore, NoCreateIsSentIfItsIntentCannotBeSaved) {
  rejectParts(R"(%"inFlight":true%)");
  tryTwentyTimes();
  EXPECT_THAT(world.cloud.timesOf("create"), IsEmpty());
}

TEST_F(FailingStore, OneObjectIsMadeIfItsIdCanNeverBeSaved) {
  rejectParts(R"(%"id":"a-%)");
  tryTwentyTimes();
  EXPECT_THAT(world.cloud.ids(), SizeIs(1));
}

TEST(Destroy, OfAPendingResourceMakesNoCall) {
  World world;
  world.startCreate(manifest("env", kOne));
  world.crash();
  world.destroy("env");
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.calls, IsEmpty());
}

TEST(Destroy, InAnotherAccountStopsAtOnceAndKeepsTheRecord) {
  World world;
  world.create(manifest("env", kOne));
  world.runtime.pass(kSettle);
  world.cloud.account = "theirs";
  world.destroy("env");
  EXPECT_EQ(world.outcome("env").error.value_or(Error{}).code, kWrongScope);
  EXPECT_EQ(world.phase("env"), Phase::Destroying);

  world.cloud.account = "ours";
  world.resume();
  EXPECT_EQ(world.phase("env"), Phase::Destroyed);
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Destroy, WithoutAListingRemovesWhatItKnowsButDoesNotFinish) {
  World world;
  world.create(manifest("env", kChain));
  world.inject(Fate::Denied, "discover", 1000);
  world.destroy("env");
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
  EXPECT_EQ(world.phase("env"), Phase::Destroying);
  EXPECT_THAT(world.record("env").status.blockers,
              ElementsAre(Field(&Blocker::reason, HasSubstr("cannot be listed"))));
}

TEST(Destroy, ABlockedPartHoldsUpOnlyItsSuccessorsAndItsHolderIsNamed) {
  World world;
  world.create(manifest("env", fmt::format("{}, {{key: c, kind: plain}}", kChain)));
  const auto a = world.cloud.partOf("a").id;
  const auto b = world.cloud.partOf("b").id;
  world.cloud.objects.push_back({.kind = "vm", .id = "i-1", .uses = {{"plain", b}}});
  world.destroy("env");
  EXPECT_THAT(world.cloud.ids(), ElementsAre(a, b, "i-1"));
  EXPECT_THAT(world.record("env").status.blockers,
              testing::Contains(Field(&Blocker::reason, HasSubstr("held by vm i-1"))));

  world.cloud.objects.back().deleted = true;
  world.destroy("env");
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Destroy, AHaltDuringARetryStillNamesTheHolder) {
  World world;
  world.create(manifest("env", kOne));
  const auto a = world.cloud.partOf("a").id;
  world.cloud.objects.push_back({.kind = "vm", .id = "i-1", .uses = {{"plain", a}}});
  world.runtime.pass(kSettle);
  world.startDestroy("env");
  world.runUntilCall("destroy", a);
  world.runUntilCall("destroy", a);
  world.engine->halt(world.record("env").uid, {ErrorClass::Transient, "timed out"});
  world.run();
  EXPECT_THAT(world.record("env").status.blockers,
              ElementsAre(Field(&Blocker::reason, HasSubstr("held by vm i-1"))));
}

TEST(Destroy, TakesWhatAppearsWhileItWorks) {
  World world;
  world.create(manifest("env", kOne));
  auto late = world.cloud.partOf("a");
  world.startDestroy("env");
  world.runUntilCall("destroy");
  late.id = "late";
  world.cloud.objects.push_back(late);
  world.run();
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Destroy, LooksAgainJustBeforeAPartWithTheUsersNameGoes) {
  World world;
  world.create(manifest(
      "env", "{key: demo, kind: named, userNamed: true}, {key: b, kind: plain, needs: [demo]}"));
  world.destroy("env");
  std::vector<std::string> verbs;
  for (const auto& call : world.cloud.calls) {
    if (call.verb == "discover" || call.verb == "destroy") verbs.push_back(call.verb);
  }
  EXPECT_THAT(verbs, ElementsAre("discover", "destroy", "discover", "destroy", "discover"));
}

TEST(Destroy, TakesDependentsFirstAndStopsWhenTheyCannotGo) {
  World world;
  world.create(manifest("base", kOne) +
               manifest("top", "{key: t, kind: plain}", "dependsOn: [base]"));
  world.inject(Fate::Denied, "destroy", 1, world.cloud.partOf("t").id);
  const auto start = world.runtime.elapsed();
  world.destroy("base");
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
  EXPECT_LT(world.runtime.elapsed() - start, 1min);
  world.destroy("base");
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Expiry, ADependentFollowsWhatItDependsOnUpToItsOwn) {
  World world;
  world.create(manifest("base", kOne, "ttl: 1h") +
               manifest("top", "{key: t, kind: plain}", "dependsOn: [base], ttl: 3h"));
  const auto expiryOf = [&](const char* key) {
    return world.cloud.partOf(key).mark.terms->expires;
  };
  const auto extendBase = [&](Duration ttl) {
    ASSERT_TRUE(amend(*world.store, world.record("base").uid, policy::Extend{{ttl}}, world.now()));
    world.serve("base");
  };
  EXPECT_EQ(expiryOf("t"), expiryOf("a"));
  extendBase(2h);
  EXPECT_GT(expiryOf("a"), world.now() + 119min);
  EXPECT_EQ(expiryOf("t"), expiryOf("a"));
  extendBase(9h);
  EXPECT_EQ(expiryOf("t"), world.record("top").requests.expires);
}

TEST(Expiry, AnExtendThatReachesNoMarkIsNotInForce) {
  World world;
  world.create(manifest("env", kChain, "ttl: 1h"));
  const auto before = world.record("env").status.terms;
  world.inject(Fate::Denied, "retag", 2);
  ASSERT_TRUE(amend(*world.store, world.record("env").uid, policy::Extend{{5h}}, world.now()));
  world.serve("env");
  EXPECT_EQ(world.outcome("env").ending, Ending::Halted);
  EXPECT_EQ(world.record("env").status.terms, before);
}

TEST(Expiry, WithdrawingAnExtendLeavesAnotherCommandsProtection) {
  World world;
  world.create(manifest("env", kOne, "ttl: 1h"));
  const auto before = world.record("env");
  ASSERT_TRUE(amend(*world.store, before.uid, policy::Extend{{5h}}, world.now()));
  const auto asked = world.record("env").requests;
  ASSERT_TRUE(amend(*world.store, before.uid, policy::Protect{}, world.now()));
  withdraw(*world.store, {before, asked});
  EXPECT_EQ(world.record("env").requests.expires, before.requests.expires);
  EXPECT_TRUE(world.record("env").requests.desired.isProtected());
}

TEST(Expiry, OneMarkIsEnoughToProtectButAllAreNeededToUnprotect) {
  World world;
  world.create(manifest("env", kChain, "ttl: 1h"));
  const auto change = [&](bool protect, const char* deniedPart) {
    world.inject(Fate::Denied, "retag", 1, deniedPart);
    ASSERT_TRUE(amend(*world.store, world.record("env").uid,
                      protect ? policy::Amendment(policy::Protect{}) : policy::Unprotect{},
                      world.now()));
    world.serve("env");
  };
  change(true, "a");
  world.runtime.pass(2h);
  world.resume();
  EXPECT_EQ(world.phase("env"), Phase::Ready);

  change(false, "b");
  EXPECT_TRUE(world.record("env").status.terms.hold);
  change(false, "neither");
  EXPECT_FALSE(world.cloud.partOf("b").mark.terms->hold);
  world.resume();
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Expiry, APartIsNotReplacedWhileItAloneCarriesTheExpiry) {
  World world;
  world.create(manifest("env", kChain, "ttl: 1h"));
  world.inject(Fate::Denied, "retag", 2, "a");
  ASSERT_TRUE(amend(*world.store, world.record("env").uid, policy::Extend{{5h}}, world.now()));
  world.serve("env");
  const auto withoutB = manifest("env", kOne, "ttl: 1h");
  world.create(withoutB, {.replace = true});
  EXPECT_THAT(world.outcome("env").error.value().message, HasSubstr("carry its expiry"));
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));

  world.create(withoutB, {.replace = true});
  EXPECT_THAT(world.cloud.ids(), SizeIs(1));
  EXPECT_GT(world.cloud.partOf("a").mark.terms->expires, world.now() + 4h);
}

/// Cuts a create of `a` and `b` short with no answer for `b`, and asks for a later expiry.
void extendAfterALostReply(World& world, PartState stateOfA) {
  world.inject(Fate::ReplyLost, "create", 1, "b");
  world.startCreate(manifest("env", "{key: a, kind: plain}, {key: b, kind: plain}", "ttl: 1h"));
  const auto uid = world.record("env").uid;
  world.runUntil([&] {
    const auto journal = world.store->journal(uid);
    const auto* part = journal.find("a");
    return part != nullptr && !part->id.empty() && part->state == stateOfA &&
           !world.cloud.timesOf("create", "b").empty();
  });
  world.crash();
  ASSERT_THAT(world.store->journal(uid).at("b").id, IsEmpty());
  ASSERT_TRUE(amend(*world.store, uid, policy::Extend{{5h}}, world.now()));
  world.serve("env");
}

TEST(Expiry, AMarkThatIsAheadDoesNotHoldUpAReplacement) {
  World world;
  extendAfterALostReply(world, PartState::Pending);
  const auto kept = world.cloud.partOf("a").id;
  world.create(
      manifest("env", "{key: a, kind: plain}, {key: b, kind: plain, spec: {v: 2}}", "ttl: 1h"));
  EXPECT_EQ(world.phase("env"), Phase::Ready);
  EXPECT_EQ(world.cloud.partOf("a").id, kept);
  EXPECT_GT(world.record("env").status.terms.expires, world.now() + 4h);
}

TEST(Expiry, APartWithNoIdGoesWithThoseThatCarryTheExpiry) {
  World world;
  extendAfterALostReply(world, PartState::Ready);
  world.create(
      manifest("env", "{key: a, kind: plain, spec: {v: 2}}, {key: b, kind: plain}", "ttl: 1h"),
      {.replace = true});
  EXPECT_EQ(world.phase("env"), Phase::Ready);
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
  EXPECT_GT(world.cloud.partOf("b").mark.terms->expires, world.now() + 4h);
}

TEST(Sweep, ALaterExpiryThatShowsLateSavesWhatIsLeft) {
  World world;
  world.create(manifest("env", kChain, "ttl: 1m"));
  world.use(openMemoryStore());
  world.runtime.pass(1h);
  world.cloud.fate = [&, listings = 0](const ModelCloud::Call& call) mutable {
    if (call.verb == "discover" && ++listings == 2) {
      world.cloud.partOf("b").mark.terms->expires = world.now() + 1h;
    }
    return Fate::Normal;
  };
  EXPECT_THAT(world.sweep(), IsEmpty());
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
}

TEST(Sweep, TakesAnExpiredGroupOnlyAfterTheGrace) {
  World world;
  world.create(manifest("env", kChain, "ttl: 1h") + manifest("kept", "{key: k, kind: plain}"));
  const auto expires = *world.record("env").status.terms.expires;
  world.use(openMemoryStore());
  world.runtime.pass(expires - world.now() + 9 * kSettle);
  EXPECT_THAT(world.sweep(), IsEmpty());
  EXPECT_THAT(world.cloud.ids(), SizeIs(3));
  world.runtime.pass(kSettle);
  EXPECT_THAT(world.sweep(), IsEmpty());
  EXPECT_THAT(world.cloud.ids(), ElementsAre(world.cloud.partOf("k").id));
}

TEST(Sweep, AHoldOnAnyPartYieldsOnlyToForce) {
  World world;
  world.create(manifest("env", kChain, "ttl: 1m"));
  const auto uid = world.record("env").uid;
  world.cloud.partOf("b").mark.terms->hold = true;
  world.use(openMemoryStore());
  world.runtime.pass(1h);
  world.sweep();
  world.sweep({.uid = uid});
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
  world.sweep({.uid = uid, .force = true});
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Sweep, AHoldInTheCloudCountsAlthoughTheStoreKnowsOfNone) {
  World world;
  world.create(manifest("env", kOne));
  world.cloud.partOf("a").mark.terms->hold = true;
  world.sweep({.uid = world.record("env").uid});
  EXPECT_EQ(world.phase("env"), Phase::Ready);
}

TEST(Sweep, WithNoJournalWaitsASettleForWhatIsNamed) {
  World world;
  world.cloud.lag = [] { return kSettle - 1s; };
  world.startCreate(manifest("env", kOne));
  world.runUntilCall("create");
  const auto uid = world.record("env").uid;
  world.use(openMemoryStore());
  EXPECT_THAT(world.sweep({.uid = uid}), IsEmpty());
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Sweep, ALateArrivalIsGarbageByItsTombstone) {
  World world;
  world.create(manifest("env", kOne));
  world.destroy("env");
  world.cloud.objects.front().deleted = false;
  world.sweep();
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Sweep, AnIncompleteListingExpiresNothing) {
  const MarkGroup group{.uid = "u", .terms = Terms{.expires = Time(1h)}};
  EXPECT_EQ(judge(group, {}, {.began = Time(9h), .complete = true}, false), Verdict::Expired);
  EXPECT_EQ(judge(group, {}, {.began = Time(9h), .complete = false}, false), Verdict::Unconfirmed);
}

TEST(Sweep, AGroupInItsGraceIsNotCalledLive) {
  const MarkGroup group{.uid = "u", .terms = Terms{.expires = Time(1h)}};
  EXPECT_EQ(judge(group, {}, {Time(59min), true, 1min}, false), Verdict::Live);
  EXPECT_EQ(judge(group, {}, {Time(69min), true, 1min}, false), Verdict::Grace);
  EXPECT_EQ(judge(group, {}, {Time(70min), true, 1min}, false), Verdict::Expired);
}

TEST(Expiry, ALaggingReadOfAHoldThatWasTakenOffSavesNothing) {
  World world;
  world.create(manifest("env", kOne, "ttl: 1m, protected: true"));
  world.runtime.pass(1h);
  world.cloud.lag = [] { return kSettle - 1s; };
  ASSERT_TRUE(amend(*world.store, world.record("env").uid, policy::Unprotect{}, world.now()));
  world.serve("env");
  world.resume();
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Expiry, MarksThatCannotBeReadStopItUntilSomeoneAsks) {
  World world;
  world.create(manifest("env", kChain, "ttl: 1m"));
  world.runtime.pass(1h);
  world.inject(Fate::Denied, "discover", 1000);
  world.resume();
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
  EXPECT_THAT(world.record("env").status.blockers,
              ElementsAre(Field(&Blocker::reason, HasSubstr("cannot be listed"))));
  world.destroy("env");
  EXPECT_THAT(world.cloud.ids(), IsEmpty());
}

TEST(Expiry, ABaseStopsAtOnceForADependentThatTheMarksSave) {
  World world;
  world.create(manifest("base", kOne, "ttl: 1m") +
               manifest("top", "{key: t, kind: plain}", "dependsOn: [base]"));
  world.cloud.partOf("t").mark.terms->hold = true;
  world.runtime.pass(1h);
  const auto start = world.runtime.elapsed();
  world.resume();
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
  EXPECT_TRUE(world.record("top").requests.desired.isProtected());
  EXPECT_EQ(world.outcome("base").ending, Ending::Halted);
  EXPECT_LT(world.runtime.elapsed() - start, 1min);
}

TEST(Expiry, AProtectionThatReachedOnlyTheMarksIsFoundUnderAProtectedDependent) {
  World world;
  world.create(manifest("base", kOne, "ttl: 1m") +
               manifest("top", "{key: t, kind: plain}", "dependsOn: [base]"));
  for (const auto* name : {"base", "top"}) {
    ASSERT_TRUE(amend(*world.store, world.record(name).uid, policy::Protect{}, world.now()));
  }
  world.serve("top");
  world.engine->attend({world.record("base").uid});
  world.runUntilCall("retag");
  world.crash();
  world.runtime.pass(1h);
  world.resume();
  EXPECT_TRUE(world.record("base").status.terms.hold);
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
}

TEST(Destroy, OfABaseLeavesADependentsExpiryToItsMarks) {
  World world;
  world.create(manifest("base", kOne) +
               manifest("top", "{key: t, kind: plain}", "dependsOn: [base], ttl: 1m"));
  world.cloud.partOf("t").mark.terms->expires = world.now() + 5h;
  world.runtime.pass(1h);
  applyPolicy(*world.store, {world.record("top").uid}, world.now());
  world.engine->attend(
      requestDeletion(*world.store, {world.record("base").uid}, {}, world.now()).value());
  world.run();
  EXPECT_THAT(world.cloud.ids(), SizeIs(2));
  EXPECT_EQ(world.phase("top"), Phase::Ready);
}

TEST(Create, AHoldOnTheMarksStopsARollback) {
  World world;
  world.cloud.onMade = [](ModelCloud::Object& object) { object.mark.terms->hold = true; };
  world.create(manifest("env", kBroken));
  EXPECT_EQ(world.phase("env"), Phase::Failed);
  EXPECT_THAT(world.cloud.ids(), SizeIs(1));
}

TEST(Create, AMissingPartIsMadeAgainUnderThoseThatOutlivedIt) {
  World world;
  world.create(manifest("env", kChain));
  const auto top = world.cloud.partOf("b").id;
  world.cloud.partOf("a").deleted = true;
  world.create(manifest("env", kChain));
  EXPECT_EQ(world.phase("env"), Phase::Ready);
  EXPECT_EQ(world.cloud.partOf("a").mark.attempt, 2);
  EXPECT_EQ(world.cloud.partOf("b").id, top);
}

TEST(Create, ALaggingReadDoesNotMakeAPartMissing) {
  World world;
  world.create(manifest("env", kOne));
  world.cloud.partOf("a").showsAt = world.runtime.elapsed() + kSettle / 2;
  world.create(manifest("env", kOne));
  EXPECT_THAT(world.cloud.timesOf("create"), SizeIs(1));
}

TEST(Create, ADeadPartTakesReadyOnesOnlyWithLeaveAndMayRecoverMeanwhile) {
  World world;
  world.create(manifest("env", kChain));
  const auto before = world.cloud.ids();
  world.cloud.partOf("a").fails = true;
  world.create(manifest("env", kChain));
  EXPECT_THAT(world.outcome("env").error.value().message,
              HasSubstr("making a again would destroy parts that are ready (b)"));

  world.cloud.partOf("a").fails = false;
  world.create(manifest("env", kChain));
  EXPECT_EQ(world.outcome("env").error, std::nullopt);
  EXPECT_EQ(world.cloud.ids(), before);

  world.cloud.partOf("a").fails = true;
  world.create(manifest("env", kChain), {.replace = true});
  EXPECT_EQ(world.cloud.partOf("b").mark.attempt, 2);
}

}  // namespace
}  // namespace bivy::sim
