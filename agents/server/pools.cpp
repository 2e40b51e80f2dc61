#include "agents/server/pools.hpp"

#include "agents/server/policy.hpp"
#include "agents/server/pool_access.hpp"
#include "agents/server/quota.hpp"
#include "core/engine/pools.hpp"
#include "core/host/log.hpp"

namespace bivy::server {
namespace {

/// Tending reads every member, so a pool rests this many times as long as that took.
constexpr int kRestFactor = 4;
/// A pool is tended at this interval with no cause, in case what stood in its way has gone.
constexpr Duration kLongestPause = 30s;
/// This pause follows a failure of the store. It also bounds how long a dead `bivy` command keeps
/// its place in a queue.
constexpr Duration kShortPause = 1s;
/// All checks for drift get the share of the readers that one account gets. No account has this
/// name.
constexpr const char* kDriftChecks = "/drift";

/// How many members a pool's account lets it start, and why not more.
struct Allowance {
  int members = std::numeric_limits<int>::max();
  Obstacle limit;
};

/// The server's config may have changed since the pool was applied.
Result<> checkTemplate(const Account& account, Providers& providers, const Pool& pool) {
  BIVY_TRY(checkMemberTtl(account, pool.spec));
  const auto manifests = memberManifests(pool, policy::memberName(pool.id.name, 0));
  const auto refusal = attempt([&] { checkAllowed(account, providers, manifests); });
  if (!refusal) return {};
  return refuse(ErrorClass::Invalid, "{}", refusal->message.substr(0, refusal->message.find('\n')));
}

Allowance allowanceOf(Writer& writer, const Pool& pool) {
  auto& context = writer.context();
  const auto found = accountOf(context.server.settings, pool);
  if (pool.deleted || (found && *found == nullptr)) return {};
  if (!found) return {0, {found.error().message, true}};
  const auto& account = **found;
  if (const auto allowed = checkTemplate(account, context.services.providers, pool); !allowed) {
    return {0, {allowed.error().message, true}};
  }
  if (!account.maxLive) return {};
  const auto live = countTowardsQuota(writer, account, pool.id.namespace_);
  const auto each = std::ssize(pool.template_.resources);
  const auto room =
      std::clamp<std::int64_t>((*account.maxLive - live) / each, 0, pool.spec.mostMembers());
  return {
      static_cast<int>(room),
      {fmt::format("{}; a member would add {}", describeQuota(account, live + room * each), each)}};
}

/// Returns why the create of some member has halted, or "" if none has.
std::string haltOf(Writer& writer, const Pool& pool) {
  for (const auto& member : pool.members) {
    if (member.state != MemberState::Filling) continue;
    for (const auto& record : recordsOf(*writer.context().store, member)) {
      const auto error = writer.haltReason(record.uid);
      if (error && !writer.engine().atWorkOn(record.uid)) return error->summary();
    }
  }
  return {};
}

/// Whether the create of a member that is listed as filling has failed for lack of credentials.
bool isLockedOut(Store& store, const Pool& pool) {
  const auto lockedOut = [](const Record& each) {
    return each.status.failure && each.status.failure->aboutCredentials();
  };
  return std::ranges::any_of(pool.members, [&](const Member& member) {
    return member.state == MemberState::Filling &&
           std::ranges::any_of(recordsOf(store, member), lockedOut);
  });
}

/// Retires members of an earlier template, which would otherwise keep their successors from
/// starting within the account's limit. Returns true if there were any.
bool makeRoom(Store& store, const Pool& pool, Time now) {
  auto lacking = policy::membersToStart(pool, policy::Duty::Full, now) -
                 std::ranges::count(pool.members, MemberState::Leaving, &Member::state);
  Words outdated;
  for (const auto& member : pool.members) {
    if (member.state != MemberState::Ready || policy::isClaimable(pool, member, now)) continue;
    if (lacking-- > 0) outdated.push_back(member.name);
  }
  if (!outdated.empty()) retireMembers(store, pool.id, outdated);
  return !outdated.empty();
}

/// What one transaction on a pool has come to.
struct Round {
  PoolWork work;
  Obstacle obstacle;
  std::vector<ClaimQueue::Decision> decisions;
  /// The pool has changed since it was tended.
  bool again = false;
};

/// Tends a pool within the limits of its account, and finds what keeps it from being full.
Result<Round> replenish(Writer& writer, const Pool& stored, Time now) {
  auto& context = writer.context();
  const auto allowance = allowanceOf(writer, stored);
  const TendOptions options{.mostNew = allowance.members, .createsHere = [&](const Record& each) {
                              return writer.engine().beingCreated(each.uid);
                            }};
  const bool lockedOut = isLockedOut(*context.store, stored);
  Round round{BIVY_TRY(tendPool(context.services, stored.id, options))};
  auto& pool = round.work.pool;
  if (round.work.error) {
    pool = BIVY_TRY(requirePool(*context.store, stored.id));
    round.obstacle = {round.work.error->summary(), true};
  } else if (allowance.limit.lasting) {
    round.obstacle = allowance.limit;
  } else if (pool.failures > 0 &&
             (lockedOut || valueOf(pool.annotations, kObstacle) == redact(pool.failure))) {
    // Such failures never stop a pool. The obstacle stands until a fill ends in another way.
    round.obstacle = {pool.failure, true};
  } else if (!allowance.limit.message.empty() &&
             policy::membersToStart(pool, policy::Duty::Full, now) > 0) {
    round.again = makeRoom(*context.store, pool, now);
    // Members on their way out are about to make room.
    if (policy::summarize(pool, now).leaving == 0) round.obstacle = allowance.limit;
  } else {
    round.obstacle = {haltOf(writer, pool)};
  }
  round.obstacle.message = redact(std::move(round.obstacle.message));
  return round;
}

/// Notes whose the new members are. A `bivy` command on the same store may have started some.
void adopt(Store& store, const Pool& pool, const std::set<std::string>& known) {
  for (const auto& member : pool.members) {
    if (known.contains(member.name)) continue;
    if (!membershipOf(store, member.name).poolNamespace.empty()) continue;
    const auto uids = uidsOf(recordsOf(store, member));
    if (!uids.empty()) saveMembership(store, member.name, {pool.id.namespace_}, uids);
  }
}

void passOn(Writer& writer, ClaimQueue::Decision& decision) {
  auto& claimant = *decision.claimant;
  claimant.refusal = std::move(decision.refusal);
  claimant.answer = std::move(decision.answer);
  if (claimant.refusal) return;
  const auto now = writer.context().runtime->now().boot;
  writer.metrics().observeWait(claimant.pool, now - std::exchange(claimant.since, now));
  writer.startWork({}, uidsOf(claimant.answer.records));
}

}  // namespace

void Pools::tendAll() {
  for (const auto& [id, schedule] : schedules_) tendNext(id);
  for (const auto& pool : writer_.context().store->pools("")) tendNext(pool.id);
  step();
}

void Pools::enqueue(const std::shared_ptr<Claimant>& claimant) {
  auto& schedule = schedules_[claimant->pool];
  schedule.queue.add(claimant);
  claimant->waits && !schedule.stale ? tendSoon(claimant->pool) : tendNext(claimant->pool);
}

void Pools::noteEvents(const std::vector<Entry>& events) {
  for (auto& [id, schedule] : schedules_) {
    for (const auto& each : events) {
      if (!each.event.part.empty()) continue;
      // The end of any resource may make room within an account's limit.
      const bool ended =
          each.event.type == EventType::Destroyed || each.event.type == EventType::Released;
      schedule.stale |= schedule.members.contains(each.namespaceName);
      if (schedule.stale || (ended && !schedule.obstacle.message.empty())) schedule.hurry();
    }
  }
}

void Pools::step() {
  for (auto entry = schedules_.begin(); entry != schedules_.end();) {
    const auto& id = entry->first;
    auto& schedule = entry->second;
    const auto now = writer_.context().runtime->now().boot;
    if (schedule.queue.dismiss(now, schedule.obstacle)) tendNext(id);
    if (schedule.check && schedule.check->done) schedule.hurry();
    bool exists = true;
    if (now >= schedule.tendAt) {
      schedule.tendAt = schedule.restUntil = now + kShortPause;
      std::ignore = attempt([&] { exists = tend(id, schedule); });
    }
    if (!exists) writer_.metrics().forget(id);
    entry = exists ? std::next(entry) : schedules_.erase(entry);
  }
}

bool Pools::tend(const PoolId& id, Schedule& schedule) {
  auto& context = writer_.context();
  auto& store = *context.store;
  const auto began = context.runtime->now();
  const bool checked = schedule.check && schedule.check->done;
  const auto drifted = checked ? schedule.check->drifted : Words();

  auto round = store.transact([&]() -> Result<Round> {
    const auto stored = BIVY_TRY(editPool(store, id, [&](Pool& edited) {
      schedule.queue.dropAbsent(edited, store.self());
      for (const auto& member : drifted) policy::retireMember(edited, member);
    }));
    auto made = BIVY_TRY(replenish(writer_, stored, began.wall));
    const auto& pool = made.work.pool;
    adopt(store, pool, schedule.members);
    made.decisions = schedule.queue.serve(pool, made.obstacle, context.now());
    if (valueOf(pool.annotations, kObstacle) != made.obstacle.message) {
      std::ignore = editPool(
          store, id, [&](Pool& edited) { edited.annotations[kObstacle] = made.obstacle.message; });
    }
    return made;
  });
  if (!round) {
    schedule.queue.refuseAll(poolRefusal(round.error()));
    return false;
  }

  const auto& pool = round->work.pool;
  writer_.startWork(round->work.creates, round->work.others);
  for (auto& decision : round->decisions) passOn(writer_, decision);
  for (const auto& member : drifted) {
    log(LogLevel::Warning, member + " has drifted", {{"pool", id.text()}});
  }
  if (const auto& why = round->obstacle.message; !why.empty() && why != schedule.obstacle.message) {
    log(LogLevel::Warning, "the pool cannot be filled: " + why, {{"pool", id.text()}});
  }
  schedule.obstacle = round->obstacle;
  schedule.stale = false;
  schedule.members.clear();
  for (const auto& member : pool.members) schedule.members.insert(member.name);

  const auto now = context.runtime->now().boot;
  const bool othersWait = std::ranges::any_of(
      pool.waiters, [&](const Waiter& each) { return each.worker != store.self(); });
  schedule.restUntil = now + kRestFactor * (now - began.boot);
  schedule.tendAt = now + std::min(othersWait ? kShortPause : kLongestPause,
                                   policy::nextChange(pool, began.wall).value_or(kLongestPause));
  if (round->again || !round->decisions.empty()) schedule.hurry();
  if (checked) {
    schedule.check.reset();
    schedule.checkedAt = now;
  }
  checkForDrift(pool, schedule, {context.now(), now});
  return !pool.ended();
}

void Pools::checkForDrift(const Pool& pool, Schedule& schedule, Moment now) {
  if (schedule.check) return;
  const auto every = pool.spec.checkEvery;
  const bool due = !schedule.checkedAt || now.boot >= *schedule.checkedAt + every;
  if (due) schedule.checkedAt = now.boot;
  if (!due || policy::summarize(pool, now.wall).ready == 0) {
    schedule.tendAt = std::min(schedule.tendAt, *schedule.checkedAt + every);
    return;
  }

  schedule.check = std::make_shared<DriftCheck>();
  const std::weak_ptr<DriftCheck> wanted = schedule.check;
  const auto work = [wanted, pool](ThreadContext& context) {
    auto one = pool;
    for (const auto& member : pool.members) {
      if (wanted.expired()) return;
      one.members = {member};
      if (findDrift(context.services, one).empty()) continue;
      if (const auto check = wanted.lock()) check->drifted.push_back(member.name);
    }
  };
  cloudReaders_.submit(kDriftChecks, work, [wanted](const std::optional<Refusal>& /*logged*/) {
    if (const auto check = wanted.lock()) check->done = true;
  });
}

}  // namespace bivy::server
