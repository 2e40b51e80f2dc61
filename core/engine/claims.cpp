#include "core/engine/claims.hpp"

#include "core/engine/drift.hpp"
#include "core/engine/pools.hpp"

namespace bivy {
namespace {

using Condition = policy::Sighting::Condition;

/// A bucket's reads are at most a second old.
constexpr Duration kLongestStaleRead = 3s;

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

  auto outcome = handOver(services, *member);
  const auto deadline = services.runtime.now().boot + kLongestStaleRead;
  while (outcome == HandOver::NotYet && store.remote() && services.runtime.now().boot < deadline) {
    services.runtime.wait(services.runtime.now().boot + 100ms);
    outcome = handOver(services, *member);
  }
  if (outcome == HandOver::Done || outcome == HandOver::Earlier) {
    return ClaimAnswer{.records = recordsOf(store, *member),
                       .repeated = outcome == HandOver::Earlier};
  }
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
  const auto ended = [&](const Record& each) {
    const auto now = poolTime(services) + cloudOffset(services, each);
    return each.requests.claim != claim.id || policy::hasEnded(each, now);
  };
  if (!answer->repeated || std::ranges::none_of(answer->records, ended)) return *std::move(answer);
  return Failure(Error{ErrorClass::Conflict,
                       fmt::format("the claim with this request id had {}, and has ended; choose a "
                                   "new id",
                                   turn->member),
                       true, policy::kClaimEnded});
}

Error unfitError(const ClaimAnswer& answer, const Record& unfit,
                 const std::optional<Error>& cause) {
  auto error = cause.value_or(
      Error{.message = unfit.leaving() ? "it is being destroyed" : "the work did not end in time"});
  error.message = fmt::format("the marks of {} cannot be extended{}: {}", unfit.qualifiedName(),
                              answer.repeated ? "" : ", so the claim is given up", error.message);
  return error;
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
  auto outcome = HandOver::Earlier;
  store.commit([&] {
    outcome = HandOver::Earlier;
    auto records = recordsOf(store, member);
    if (!records.empty() && uidsOf(records) != member.uids) {
      // A name has been used again. Its first life is forgotten only long after any hand-over.
      records.clear();
      for (const auto& uid : member.uids) {
        auto original = store.get(uid);
        if (!original) return;
        records.push_back(*std::move(original));
      }
    }
    if (std::ranges::any_of(records, handedOver)) return;
    const auto condition = policy::assess(records, false).condition;
    if (condition != Condition::Ready) {
      outcome = condition < Condition::Ready ? HandOver::NotYet : HandOver::Broken;
      return;
    }

    outcome = HandOver::Done;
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
