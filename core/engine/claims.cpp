#include "core/engine/claims.hpp"

#include "core/engine/drift.hpp"
#include "core/engine/pools.hpp"

namespace bivy {
namespace {

using Condition = policy::Sighting::Condition;

/// Returns how far the calendar of the record's cloud is ahead of `poolTime`.
Duration cloudOffset(const Services& services, const Record& record) {
  // The record's own offset is that of another machine, and a bucket agrees with the clouds.
  if (services.store.remoteTime() && record.status.clockOffsetSeconds) return 0s;
  return clockOffset(cloudNow(services, record), poolTime(services));
}

/// Returns the claim's answer, or nothing if its member was broken and it should try another.
Result<std::optional<ClaimAnswer>> takeTurn(const Services& services, const PoolId& id,
                                            const Claim& claim, std::optional<WorkerId> waiter,
                                            Result<policy::Turn>& turn) {
  auto& store = services.store;
  const auto pool = BIVY_TRY(editPool(store, id, [&](Pool& edited) {
    dropDeadWaiters(store, edited);
    turn = policy::claim(edited, claim, waiter, poolTime(services));
  }));
  const auto* member = turn ? pool.member(turn->member) : nullptr;
  if (member == nullptr) return ClaimAnswer{.ahead = turn ? turn->ahead : 0};

  const auto outcome = handOver(services, *member);
  if (outcome == HandOver::NotYet) return ClaimAnswer();
  if (outcome == HandOver::Done) return ClaimAnswer{recordsOf(store, *member)};
  BIVY_TRY(
      editPool(store, id, [&](Pool& edited) { policy::revoke(edited, member->name, waiter); }));
  return std::nullopt;
}

}  // namespace

Result<ClaimAnswer> claim(const Services& services, const PoolId& id, const Claim& claim,
                          bool wait) {
  auto& store = services.store;
  const auto waiter = wait ? std::optional(store.self()) : std::nullopt;
  // A refusal is kept apart, since what it has changed in the pool is to be committed.
  Result<policy::Turn> turn;
  std::optional<ClaimAnswer> answer;
  const auto tryOnce = [&]() -> Result<> {
    answer = BIVY_TRY(takeTurn(services, id, claim, waiter, turn));
    return {};
  };
  while (!answer) BIVY_TRY(togetherIfPossible(store, tryOnce));
  BIVY_TRY(turn);
  const auto ended = [](const Record& each) { return each.leaving() || !each.status.live(); };
  if (std::ranges::none_of(answer->records, ended)) return *std::move(answer);
  return Failure(Error{ErrorClass::Conflict,
                       fmt::format("the claim with this request id had {}, and has ended; choose a "
                                   "new id",
                                   turn->member),
                       true, policy::kClaimEnded});
}

void leaveQueue(Store& store, const PoolId& id, const std::string& claimId) {
  std::ignore = editPool(store, id, [&](Pool& pool) { policy::leaveQueue(pool, claimId); });
}

void dropDeadWaiters(Store& store, Pool& pool) {
  std::erase_if(pool.waiters, [&](const Waiter& each) { return !store.alive(each.worker); });
}

HandOver handOver(const Services& services, const Member& member) {
  auto& store = services.store;
  const auto& claim = member.claim.value();
  const auto handedOver = [](const Record& each) { return !each.requests.claim.empty(); };
  auto outcome = HandOver::Done;
  store.commit([&] {
    outcome = HandOver::Done;
    auto records = recordsOf(store, member);
    if (std::ranges::any_of(records, handedOver)) return;
    const auto condition = policy::assess(records, false).condition;
    if (condition != Condition::Ready) {
      // The pool has seen the member ready, so an earlier condition is that of a stale read.
      outcome = condition < Condition::Ready ? HandOver::NotYet : HandOver::Broken;
      return;
    }

    const auto now = poolTime(services);
    for (auto& record : records) {
      policy::handOver(record, claim, cloudOffset(services, record));
      store.saveRequests(record);
      store.append(record.uid,
                   {now, EventType::Notice, record.name(), "", "claimed by " + claim.owner});
    }
    if (auto run = claim.run) {
      run->id = runIdOf(member.name);
      store.saveGroup(*run, uidsOf(records));
    }
  });
  return outcome;
}

}  // namespace bivy
