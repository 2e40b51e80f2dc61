#include "agents/server/claim_queue.hpp"

#include "agents/server/policy.hpp"
#include "agents/server/pool_access.hpp"
#include "agents/server/quota.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/pools.hpp"

namespace bivy::server {
namespace {

Refusal noneReady(const Claimant& claimant, const Obstacle& obstacle) {
  const auto& name = claimant.pool.name;
  auto message = claimant.waits ? fmt::format("timed out after {}, waiting for a member of \"{}\"",
                                              formatDuration(claimant.timeout), name)
                                : fmt::format("no member of \"{}\" is ready", name);
  if (!obstacle.message.empty()) message += "; it cannot be filled: " + obstacle.message;
  return {Code::RESOURCE_EXHAUSTED, std::move(message), api::REASON_NONE_READY};
}

Refusal cannotFill(const Pool& pool, const Obstacle& obstacle) {
  return {Code::FAILED_PRECONDITION,
          fmt::format("the pool \"{}\" cannot be filled: {}", pool.id.name, obstacle.message),
          api::REASON_POOL_STOPPED};
}

}  // namespace

ClaimAnswer Claimant::takeTurn() const {
  auto& context = call.context();
  auto& store = *context.store;
  const auto& account = call.account;
  const auto stored = requirePool(store, pool);
  if (!stored) throw poolRefusal(stored.error());
  const bool hasMember = std::ranges::any_of(stored->members, [&](const Member& each) {
    return each.claim && each.claim->id == claim.id;
  });
  // The members of the pools in an account's namespace count towards its limit already. But if
  // another account shares that namespace, they may have been made within the other's limit.
  const bool counted = pool.namespace_ == account.namespace_;
  if (!hasMember && !(counted && accountOf(context.server.settings, *stored) == &account)) {
    checkQuota(call.writer, account, account.namespace_,
               counted ? 0 : std::ssize(stored->template_.resources));
  }

  auto terms = claim;
  if (!terms.ttl) terms.ttl = cutTtl(account, {stored->spec.claimTtl});
  auto turn = bivy::claim(context.services, pool, terms, waits);
  if (!turn) throw poolRefusal(turn.error());
  if (turn->records.empty()) return *std::move(turn);

  const auto& space = turn->records.front().namespaceName();
  for (const auto& record : turn->records) call.touched[record.uid] = record.qualifiedName();
  if (!turn->repeated) {
    const auto uids = uidsOf(turn->records);
    saveMembership(store, space, {pool.namespace_, account.name}, uids);
    call.writer.runs().add(space, uids);
    for (const auto& record : turn->records) call.audit(record);
  }
  return *std::move(turn);
}

std::vector<std::shared_ptr<Claimant>> ClaimQueue::undecided() {
  std::vector<std::shared_ptr<Claimant>> open;
  std::erase_if(claimants_, [&](const auto& each) {
    auto claimant = each.lock();
    if (!claimant || claimant->decided()) return true;
    open.push_back(std::move(claimant));
    return false;
  });
  return open;
}

bool ClaimQueue::dismiss(Instant now, const Obstacle& obstacle) {
  bool any = false;
  for (const auto& each : undecided()) {
    if (each->call.cancelled()) {
      each->refusal = Refusal{Code::CANCELLED, "the caller has left the queue"};
    } else if (now >= each->since + each->timeout) {
      each->refusal = noneReady(*each, obstacle);
    }
    any |= each->decided();
  }
  return any;
}

void ClaimQueue::refuseAll(const Refusal& refusal) {
  for (const auto& each : undecided()) each->refusal = refusal;
}

void ClaimQueue::dropAbsent(Pool& pool, WorkerId self) {
  std::set<std::string> present;
  for (const auto& each : undecided()) {
    if (each->waits) present.insert(each->claim.id);
  }
  for (const auto& [id, worker] : std::vector(pool.waiters)) {
    if (worker == self && !present.contains(id)) policy::leaveQueue(pool, id);
  }
}

std::vector<ClaimQueue::Decision> ClaimQueue::serve(const Pool& pool, const Obstacle& obstacle,
                                                    Time now) {
  const auto summary = policy::summarize(pool, now);
  const bool stopped = summary.state == PoolState::Stopped || obstacle.lasting;
  std::multimap<int, std::shared_ptr<Claimant>> due;
  for (auto& each : undecided()) {
    const auto place = std::ranges::find(pool.waiters, each->claim.id, &Waiter::id);
    const int ahead = static_cast<int>(place - pool.waiters.begin());
    // A waiter has no place if its id has a member, or if the pool is deleted.
    if (!each->waits || place == pool.waiters.end() || ahead < summary.ready ||
        (stopped && ahead >= summary.ready + summary.filling)) {
      due.emplace(ahead, std::move(each));
    }
  }

  std::vector<Decision> decisions;
  for (const auto& [ahead, claimant] : due) {
    Decision decision{claimant};
    try {
      decision.answer = claimant->takeTurn();
    } catch (Refusal& refusal) {
      decision.refusal = std::move(refusal);
    }
    if (decision.answer.records.empty() && !decision.refusal) {
      if (claimant->waits && !obstacle.lasting) continue;
      decision.refusal =
          claimant->waits ? cannotFill(pool, obstacle) : noneReady(*claimant, obstacle);
    }
    if (decision.refusal && claimant->waits) {
      leaveQueue(*claimant->call.context().store, pool.id, claimant->claim.id);
    }
    decisions.push_back(std::move(decision));
  }
  return decisions;
}

}  // namespace bivy::server
