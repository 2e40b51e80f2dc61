#include "core/policy/claims.hpp"

#include <gmock/gmock.h>

namespace bivy::policy {
namespace {

using Condition = Sighting::Condition;
using testing::HasSubstr;

class APool : public testing::Test {
 protected:
  APool() { change({.size = 2, .max = 3}); }

  void change(const PoolSpec& spec, const char* revision = "one") {
    apply(pool, spec,
          {.revision = revision, .backoff = 1min, .labelRoom = 1, .longestLabelKey = 32}, now);
  }

  /// Retires and starts members, as a keeper does. Returns how many it has started.
  int tend(Duty duty = Duty::Full) {
    retire(pool, now);
    const int count = membersToStart(pool, duty, now);
    for (int i = 0; i < count; ++i) addMember(pool, std::string(1, nextName++), now);
    return count;
  }

  void see(std::string_view names, Condition condition, const std::optional<Error>& failure = {}) {
    for (const char name : names) observe(pool, {name}, {condition, true, failure}, now);
  }

  void fill() {
    tend();
    see("abcdefgh", Condition::Ready);
  }

  /// Returns the claim's member, or "" if it has to wait.
  std::string take(const char* id) { return claim(pool, {id}, 1, now).value().member; }

  /// Each member as its name and the first letter of its state.
  std::string members() const {
    std::string text;
    for (const auto& each : pool.members) {
      text += fmt::format("{}{}{}", text.empty() ? "" : " ", each.name, enumName(each.state)[0]);
    }
    return text;
  }

  PoolState state() const { return summarize(pool, now).state; }

  Pool pool{{"default", "small"}};
  Time now{1000h};
  char nextName = 'a';
  const Error noQuota{.message = "no quota"};
};

TEST_F(APool, HandsOutTheOldestReadyMemberOnce) {
  fill();
  EXPECT_EQ(state(), PoolState::Full);
  EXPECT_EQ(take("x"), "a");
  EXPECT_EQ(take("y"), "b");
  EXPECT_EQ(take("x"), "a");
  EXPECT_EQ(take("z"), "");
  EXPECT_EQ(pool.members[0].claim->ttl, Ttl{2h});
}

TEST_F(APool, ServesWaitersInTheOrderOfArrival) {
  for (const char* id : {"x", "y", "z"}) take(id);
  tend();
  see("b", Condition::Ready);
  EXPECT_EQ(take("y"), "");
  EXPECT_EQ(claim(pool, {"late"}, std::nullopt, now)->ahead, 3);
  EXPECT_EQ(take("x"), "b");
  leaveQueue(pool, "y");
  see("a", Condition::Ready);
  EXPECT_EQ(take("z"), "a");
  EXPECT_TRUE(pool.waiters.empty());
}

TEST_F(APool, CountsClaimedAndLeavingMembersTowardsMax) {
  fill();
  take("x");
  see("b", Condition::Broken);
  EXPECT_EQ(tend(), 1);
  EXPECT_EQ(members(), "aC bL cF");
  see("c", Condition::Ready);
  EXPECT_EQ(state(), PoolState::AtMax);
  see("b", Condition::Gone);
  EXPECT_EQ(tend(), 1);
}

TEST_F(APool, AWaiterStartsOnlyWhatWaitersLack) {
  EXPECT_EQ(tend(Duty::Waiters), 0);
  take("x");
  take("y");
  EXPECT_EQ(tend(Duty::None), 0);
  for (const int started : {1, 1, 0}) EXPECT_EQ(tend(Duty::Waiters), started);
}

TEST_F(APool, BacksOffAndStopsAfterThreeFailuresInARow) {
  change({.size = 1, .max = 5});
  tend();
  see("a", Condition::Gone, noQuota);
  for (const auto& [name, pause] : {std::pair{"b", 1min}, {"c", 2min}}) {
    EXPECT_EQ(state(), PoolState::BackingOff);
    EXPECT_EQ(nextChange(pool, now), pause);
    EXPECT_EQ(tend(), 0);
    now += pause;
    take("x");
    EXPECT_EQ(tend(), 1);
    see(name, Condition::Broken, noQuota);
    see(name, Condition::Gone, noQuota);
  }
  now += 1h;
  EXPECT_EQ(tend(), 0);
  EXPECT_EQ(state(), PoolState::Stopped);
  EXPECT_THAT(claim(pool, {"x"}, 1, now).error().message, HasSubstr("no quota"));
  change(pool.spec);
  EXPECT_EQ(tend(), 1);
}

TEST_F(APool, CountsFillsThatFailSideBySideAsOne) {
  change({.size = 3});
  tend();
  see("abc", Condition::Gone, noQuota);
  EXPECT_EQ(state(), PoolState::BackingOff);
  now += 1min;
  EXPECT_EQ(tend(), 1);
}

TEST_F(APool, AReadyMemberEndsARowOfFailures) {
  tend();
  see("a", Condition::Broken, noQuota);
  see("b", Condition::Ready);
  EXPECT_EQ(pool.failures, 0);
}

TEST_F(APool, IsNotStoppedByAMachineWithoutCredentials) {
  for (const char* names : {"ab", "c", "d"}) {
    tend();
    see(names, Condition::Gone, Error{.code = kBadCredentials});
    now += 1min;
  }
  EXPECT_EQ(tend(), 1);
}

TEST_F(APool, NeverHandsOutAMemberPastItsAge) {
  fill();
  change({.size = 2, .max = 3, .maxAge = 48h});
  now += 12h;
  EXPECT_EQ(take("x"), "");
  tend();
  EXPECT_EQ(members(), "aL bL cF");
}

TEST_F(APool, CountsAFillThatOutlastsMaxAgeAsFailed) {
  tend();
  now += 13h;
  observe(pool, "a", {Condition::Filling}, now);
  see("b", Condition::Filling);
  EXPECT_EQ(members(), "aL bF");
  EXPECT_EQ(pool.failures, 0);
  see("b", Condition::Ready);
  EXPECT_THAT(pool.failure, HasSubstr("maxAge"));
}

TEST_F(APool, CountsAFillThatAControllerCannotFinishAsFailed) {
  tend();
  now += 13h;
  observe(pool, "a", {.condition = Condition::Filling, .attended = true}, now);
  EXPECT_EQ(members(), "aL bF");
  EXPECT_THAT(pool.failure, HasSubstr("not ready by maxAge"));
}

TEST_F(APool, EmptiesWhenIdleUntilTheNextClaim) {
  change({.size = 2, .max = 5, .idleAfter = 1h});
  fill();
  now += 1h;
  tend();
  EXPECT_EQ(members(), "aL bL");
  EXPECT_EQ(state(), PoolState::Idle);
  claim(pool, {"x"}, std::nullopt, now).value();
  EXPECT_EQ(tend(), 2);
}

TEST_F(APool, RollsOverNewBeforeOldWhereMaxAllows) {
  change({.size = 2, .max = 4});
  fill();
  change(pool.spec, "two");
  tend();
  EXPECT_EQ(members(), "aR bR cF dF");
  EXPECT_EQ(claim(pool, {"x"}, std::nullopt, now)->member, "");
  see("d", Condition::Ready);
  tend();
  EXPECT_EQ(members(), "aL bR cF dR");
  change(pool.spec, "one");
  tend();
  EXPECT_EQ(take("x"), "b");
}

TEST_F(APool, RollsOverOldBeforeNewWhereItMust) {
  fill();
  change(pool.spec, "two");
  tend();
  EXPECT_EQ(members(), "aL bR cF");
}

TEST_F(APool, ShrinksButLeavesClaimsAlone) {
  change({.size = 3, .max = 4});
  fill();
  take("x");
  tend();
  change({.size = 1, .max = 4});
  tend();
  EXPECT_EQ(members(), "aC bL cR dL");
  change({.size = 1, .max = 1});
  tend();
  EXPECT_EQ(members(), "aC bL cL dL");
}

TEST_F(APool, OnceDeletedKeepsOnlyItsClaims) {
  fill();
  take("x");
  remove(pool);
  EXPECT_EQ(tend(), 0);
  EXPECT_EQ(members(), "aC bL");
  EXPECT_EQ(take("x"), "a");
  EXPECT_EQ(claim(pool, {"y"}, 1, now).error().code, kNoPool);
  see("ab", Condition::Gone);
  EXPECT_TRUE(pool.ended());
}

TEST_F(APool, RefusesLabelsThatNoMarkCouldHold) {
  fill();
  for (const StringMap& labels :
       {StringMap{{"a", ""}, {"b", ""}}, StringMap{{std::string(33, 'k'), ""}},
        StringMap{{kOwnerLabel, ""}}}) {
    EXPECT_FALSE(claim(pool, {.id = "x", .labels = labels}, 1, now));
  }
  EXPECT_EQ(members(), "aR bR");
}

TEST(AClaim, HasAnOwnerThatFitsInALabel) {
  const auto label = [](std::string owner) {
    return labelsOf({.owner = std::move(owner)}).at(kOwnerLabel);
  };
  EXPECT_EQ(label("ci_7.x"), "ci_7.x");
  EXPECT_EQ(label(" repo:team/app\n"), "repo-team-app");
  EXPECT_EQ(label("é"), "");
  EXPECT_EQ(label(std::string(99, 'a')).size(), 63);
}

TEST(AClaim, WaitsForNewMarksOnlyIfItOutlastsTheOld) {
  const auto outlasts = [](Ttl ttl, std::optional<Duration> heartbeat = {}) {
    Record record{.status = {.terms = {Time(14h)}}};
    handOver(record, {.ttl = ttl, .run = Group{.heartbeat = heartbeat}, .at = Time(11h)}, 1h);
    return outlastsMarks(record);
  };
  EXPECT_FALSE(outlasts({2h}));
  EXPECT_TRUE(outlasts({2h + 1s}));
  EXPECT_TRUE(outlasts({}));
  EXPECT_FALSE(outlasts({}, 10min));
}

}  // namespace
}  // namespace bivy::policy
