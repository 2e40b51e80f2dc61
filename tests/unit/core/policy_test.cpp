#include "core/policy/admission.hpp"
#include "core/policy/amendments.hpp"
#include "core/policy/decision.hpp"
#include "core/policy/deletion.hpp"
#include "core/policy/terms.hpp"

#include <gmock/gmock.h>

namespace bivy::policy {
namespace {

constexpr Time kNow(100h);

/// A resource that became ready an hour ago, and expires in another.
Record ready(std::string name, std::vector<std::string> dependsOn = {}) {
  Record record{name};
  record.requests.document.metadata.name = std::move(name);
  record.requests.document.spec = {.dependsOn = std::move(dependsOn), .ttl = Ttl{2h}};
  start(record, {}, kNow - 1h);
  record.status.phase = Phase::Ready;
  record.status.wasReady = true;
  return record;
}

Record with(Record record, const Desired& desired) {
  record.requests.desired = desired;
  return record;
}

Goal decided(const Record& record, const Neighbours& neighbours, Time now = kNow) {
  return decide(record, neighbours, now).requests.value_or(record.requests).desired.goal;
}

const Desired kHeld = Desired().withProtection(true);

TEST(Policy, AnExpirySaysWhenToLookAgainAndThenDestroys) {
  auto record = ready("a");
  record.status.clockOffsetSeconds = 600;
  EXPECT_EQ(decide(record, {}, kNow).requeueAfter, 50min);
  EXPECT_EQ(decided(record, {}, kNow + 49min), Goal::Running);
  EXPECT_EQ(decided(record, {}, kNow + 50min), Goal::Destroyed);
  EXPECT_TRUE(decide(record, {}, kNow, kNow + 1h).requests);
}

TEST(Policy, OnlyAHoldThatHasReachedTheMarksOutlastsTheExpiry) {
  auto record = with(ready("a"), kHeld);
  EXPECT_EQ(decided(record, {}, kNow + 2h), Goal::Destroyed);
  record.status.terms.hold = true;
  EXPECT_EQ(decided(record, {}, kNow + 2h), Goal::Held);
}

TEST(Policy, OnlyAnExpiryTakesADependentThatHasStarted) {
  const auto under = [](DeletionCause cause) -> Neighbours {
    return {{{with(ready("base"), Desired().destroyed({cause, kNow, kNow}))}}};
  };
  auto top = ready("top", {"base"});
  EXPECT_EQ(decided(top, under(DeletionCause::Expiry)), Goal::Destroyed);
  EXPECT_EQ(decided(top, under(DeletionCause::Requested)), Goal::Running);
  EXPECT_EQ(decided(with(top, kHeld), under(DeletionCause::Expiry)), Goal::Held);
  top.requests.outdatedLimits = {kNow};
  EXPECT_EQ(decided(top, under(DeletionCause::Expiry)), Goal::Running);
  top.status = {};
  EXPECT_EQ(decided(top, under(DeletionCause::Requested)), Goal::Destroyed);
}

TEST(Policy, ARollbackDecidesDependentsFirstAndSparesForGood) {
  auto base = ready("base");
  auto top = ready("top", {"base"});
  base.requests.rollsBack = top.requests.rollsBack = true;
  Neighbours neighbours{.dependents = {top}, .batch = Group{.outcome = GroupOutcome::CreateFailed}};
  EXPECT_FALSE(decide(base, neighbours, kNow).requests);

  neighbours.dependents = {with(top, Desired().destroyed({}))};
  EXPECT_EQ(decided(base, neighbours), Goal::Destroyed);

  top.requests.rollsBack = false;
  neighbours.dependents = {top};
  base.requests = decide(base, neighbours, kNow).requests.value();
  neighbours.dependents.clear();
  EXPECT_EQ(decided(base, neighbours), Goal::Running);
}

TEST(Policy, ARunEndsWithItsOwnerOnlyWhereThatIsKnown) {
  auto record = ready("a");
  record.requests.run = runIdOf("default");
  EXPECT_EQ(decided(record, {.run = Group{}, .runOwner = Liveness::Alive}), Goal::Running);
  EXPECT_EQ(decided(record, {.run = Group{}, .runOwner = Liveness::Unknown}), Goal::Running);
  EXPECT_EQ(decided(record, {.run = Group{}, .runOwner = Liveness::Dead}), Goal::Destroyed);
}

TEST(Policy, ATtlEditedIntoThePastChangesNothing) {
  auto record = ready("a");
  EXPECT_EQ(editTtl(record, {.ttl = Ttl{1h}}, kNow).value().field, "spec.ttl");
  EXPECT_EQ(record.requests.expires, kNow + 1h);
  EXPECT_FALSE(editTtl(record, {}, kNow));
  EXPECT_EQ(record.spec().ttl, Ttl{2h});
  EXPECT_FALSE(editTtl(record, {.ttl = Ttl{61min}}, kNow));
  EXPECT_EQ(record.requests.expires, kNow + 1min);
}

TEST(Policy, AWithdrawnReleaseLeavesTheProtectionAsItWas) {
  for (const auto& desired : {Desired(), kHeld}) {
    const auto before = with(ready("a"), desired);
    auto record = before;
    ASSERT_FALSE(amend(record, Release{}, {}, kNow));
    EXPECT_EQ(record.goal(), Goal::Released);
    EXPECT_EQ(checkUnprotected(record).has_value(), desired == kHeld);
    const auto asked = record.requests;
    withdraw(record.requests, before.requests, asked);
    EXPECT_EQ(record.requests.desired, desired);
  }
}

}  // namespace
}  // namespace bivy::policy
