#include "core/policy/pool.hpp"

#include <ranges>

namespace bivy::policy {
namespace {

using Condition = Sighting::Condition;
using enum MemberState;

Time retiresAt(const Pool& pool, const Member& member) {
  return member.startedAt + std::min(member.maxAge, pool.spec.maxAge);
}

Time idleAt(const Pool& pool) { return pool.usedAt + pool.spec.idleAfter; }

Time retryAt(const Pool& pool) {
  return pool.failedAt + pool.template_.backoff * (pool.failures > 1 ? 2 : 1);
}

bool isCurrent(const Pool& pool, const Member& member) {
  return member.revision == pool.template_.revision;
}

/// How many members should be ready or filling.
int target(const Pool& pool, Time now) {
  if (pool.deleted) return 0;
  return (now < idleAt(pool) ? pool.spec.size : 0) + static_cast<int>(pool.waiters.size());
}

/// The members of a pool, counted by what they are good for.
struct Census {
  int ready = 0;
  int filling = 0;
  int claimed = 0;
  int leaving = 0;
  /// These are unclaimed, and will never be handed out.
  int outdated = 0;

  Census(const Pool& pool, Time now) {
    for (const auto& member : pool.members) {
      ++(member.state == Claimed                              ? claimed
         : member.state == Leaving                            ? leaving
         : isClaimable(pool, member, now)                     ? ready
         : member.state == Filling && isCurrent(pool, member) ? filling
                                                              : outdated);
    }
  }

  int all() const { return ready + filling + claimed + leaving + outdated; }
};

void countFailure(Pool& pool, const Member& member, const Error& failure, Time now) {
  // A template that has since been replaced says nothing about the present one.
  if (!isCurrent(pool, member)) return;
  // Fills that ran side by side count as one, so that a single outage does not stop the pool.
  if (pool.failures > 0 && member.startedAt <= pool.failedAt) return;
  // One machine that lacks credentials has made nothing, and must not stop the pool for all.
  pool.failures = failure.aboutCredentials() ? std::max(pool.failures, 1) : pool.failures + 1;
  pool.failedAt = now;
  pool.failure = failure.text();
}

void clearFailures(Pool& pool) {
  pool.failures = 0;
  pool.failure.clear();
}

/// Retires up to `count` of `members` that `fit`.
void retireSome(auto&& members, int count, const auto& fits) {
  for (auto& member : members) {
    if (count <= 0 || !fits(member)) continue;
    member.state = Leaving;
    --count;
  }
}

}  // namespace

void apply(Pool& pool, const PoolSpec& spec, PoolTemplate template_, Time now) {
  pool.spec = spec;
  pool.template_ = std::move(template_);
  ++pool.generation;
  pool.deleted = false;
  pool.usedAt = now;
  clearFailures(pool);
}

void remove(Pool& pool) {
  pool.deleted = true;
  pool.template_ = {};
  pool.waiters.clear();
  clearFailures(pool);
}

Sighting assess(const std::vector<Record>& records, bool busy) {
  if (records.empty()) return {};
  Sighting sighting{.condition = Condition::Ready, .busy = busy, .uids = uidsOf(records)};
  for (const auto& record : records) {
    // A resource that never started has only heard of another's failure.
    if (record.status.failure && (record.status.startedAt || !sighting.failure)) {
      sighting.failure = record.status.failure;
      sighting.failure->message.insert(0, record.name() + ": ");
    }
    if (!record.status.live() || record.leaving() || record.status.failure) {
      sighting.condition = Condition::Broken;
    } else if (record.phase() != Phase::Ready && sighting.condition == Condition::Ready) {
      sighting.condition = Condition::Filling;
    }
  }
  if (std::ranges::none_of(records, &Status::live, &Record::status)) {
    sighting.condition = Condition::Gone;
  }
  return sighting;
}

void observe(Pool& pool, const std::string& name, const Sighting& sighting, Time now) {
  const auto member = std::ranges::find(pool.members, name, &Member::name);
  if (member == pool.members.end()) return;
  const auto condition = sighting.condition;
  const bool tooOld = now >= retiresAt(pool, *member);
  if (member->state == Filling && condition == Condition::Ready) {
    member->state = Ready;
    member->uids = sighting.uids;
    if (tooOld) {
      countFailure(pool, *member, {.message = "a member was past maxAge when it was ready"}, now);
    } else if (isCurrent(pool, *member)) {
      clearFailures(pool);
    }
  } else if (member->state == Filling && sighting.failure) {
    countFailure(pool, *member, *sighting.failure, now);
  }
  // A fill that is under way goes on, so that a maxAge that is too short shows as a failure.
  const bool abandoned = member->state == Filling && tooOld && !sighting.busy;
  if (abandoned && sighting.attended && condition == Condition::Filling) {
    countFailure(pool, *member, {.message = "a member was not ready by maxAge"}, now);
  }
  if (condition == Condition::Broken || abandoned) retireMember(pool, name);
  if (condition == Condition::Gone) pool.members.erase(member);
}

void retireMember(Pool& pool, const std::string& name) {
  for (auto& member : pool.members) {
    if (member.name == name && member.state != Claimed) member.state = Leaving;
  }
}

void retire(Pool& pool, Time now) {
  auto& members = pool.members;
  for (auto& member : members) {
    const bool tooOld = member.state == Ready && now >= retiresAt(pool, member);
    if (tooOld || (member.state == Filling && !isCurrent(pool, member))) member.state = Leaving;
  }

  const int wanted = target(pool, now);
  const Census census(pool, now);
  const int surplus = census.ready + census.filling - wanted;
  retireSome(std::views::reverse(members), surplus,
             [](const Member& each) { return each.state == Filling; });
  retireSome(members, surplus - census.filling,
             [&](const Member& each) { return isClaimable(pool, each, now); });

  // Members of an earlier template stay until new ones are ready, in case that template comes back.
  // They go sooner if the new ones need their room.
  const int replaced = census.outdated + census.ready - wanted;
  const int room = pool.spec.mostMembers() - census.all() + census.leaving;
  retireSome(members, std::max(replaced, std::max(-surplus, 0) - room),
             [&](const Member& each) { return each.state == Ready && !isCurrent(pool, each); });

  // A `max` that was lowered leaves the claims alone, and takes from the rest.
  const Census after(pool, now);
  retireSome(std::views::reverse(members), after.all() - after.leaving - pool.spec.mostMembers(),
             [](const Member& each) { return each.state == Filling || each.state == Ready; });
}

bool isClaimable(const Pool& pool, const Member& member, Time now) {
  return member.state == Ready && isCurrent(pool, member) && now < retiresAt(pool, member);
}

int membersToStart(const Pool& pool, Duty duty, Time now) {
  const Census census(pool, now);
  const int wanted = duty == Duty::Full ? target(pool, now) : static_cast<int>(pool.waiters.size());
  int count = wanted - census.ready - census.filling;
  count = std::min(count, pool.spec.mostMembers() - census.all());
  if (duty != Duty::Full) count = std::min(count, duty == Duty::Waiters ? 1 : 0);
  // After a failure, one member at a time tries again.
  if (pool.failures > 0) count = std::min(count, now < retryAt(pool) ? 0 : 1 - census.filling);
  return pool.failures < kMostFailures ? std::max(count, 0) : 0;
}

std::string memberName(const std::string& poolName, std::uint64_t random) {
  return fmt::format("{:.50}-{:012x}", poolName, random >> 16);
}

void addMember(Pool& pool, std::string name, Time now) {
  auto& member = pool.members.emplace_back(Member{.name = std::move(name),
                                                  .revision = pool.template_.revision,
                                                  .startedAt = now,
                                                  .maxAge = pool.spec.maxAge});
  for (const auto& each : pool.template_.resources) {
    member.resources.push_back(each.document.metadata.name);
  }
}

PoolSummary summarize(const Pool& pool, Time now) {
  const Census census(pool, now);
  const auto state = [&] {
    if (pool.deleted) return PoolState::Deleted;
    if (pool.failures >= kMostFailures) return PoolState::Stopped;
    if (now >= idleAt(pool) && pool.waiters.empty()) return PoolState::Idle;
    if (census.ready >= target(pool, now)) return PoolState::Full;
    if (census.filling > 0) return PoolState::Filling;
    if (pool.failures > 0) return PoolState::BackingOff;
    return census.all() < pool.spec.mostMembers() ? PoolState::Filling : PoolState::AtMax;
  };
  return {pool.id,
          state(),
          pool.spec.size,
          pool.spec.mostMembers(),
          census.ready,
          census.filling,
          census.claimed,
          census.leaving + census.outdated,
          static_cast<int>(pool.waiters.size()),
          pool.failures,
          pool.failure};
}

std::optional<Duration> nextChange(const Pool& pool, Time now) {
  std::optional<Time> next;
  const auto consider = [&](Time time) { next = time > now ? earliest(next, time) : next; };
  consider(idleAt(pool));
  if (pool.failures > 0) consider(retryAt(pool));
  for (const auto& member : pool.members) {
    if (member.state == Filling || member.state == Ready) consider(retiresAt(pool, member));
  }
  return next ? std::optional<Duration>(*next - now) : std::nullopt;
}

}  // namespace bivy::policy
