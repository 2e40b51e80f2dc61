#include "agents/cli/local_pools.hpp"

#include "agents/cli/signals.hpp"
#include "core/engine/claims.hpp"

namespace bivy::cli {
namespace {

/// A waiter asks less often the more others are ahead of it, up to this interval.
constexpr Duration kLongestPoll = 2s;

}  // namespace

void LocalPools::apply(const DeclaredPool& pool) {
  Problems problems;
  applyPool(services_, pool, std::filesystem::current_path(), problems);
  refuseOn(std::move(problems));
  // --timeout says how long the command waits, and must not fail a member that others can finish.
  services_.limits.timeout.reset();
}

Result<Uids> LocalPools::remove(const PoolId& id) {
  auto going = BIVY_TRY(deletePool(services_, id));
  // The keeper drops the pool from the store when its last member is gone.
  keepers_.emplace_back(services_, engine_, id, policy::Duty::None).step();
  return going;
}

std::vector<PoolSummary> LocalPools::list(const std::string& namespaceName) {
  std::vector<PoolSummary> summaries;
  for (auto& pool : services_.store.pools(namespaceName)) {
    summaries.push_back(inspectPool(services_.store, std::move(pool), poolTime(services_)));
  }
  return summaries;
}

Result<std::vector<Record>> LocalPools::claim(const PoolId& id, Claim claim) {
  auto& store = services_.store;
  if (claim.run) claim.run->owner = {store.self(), store.lockId()};
  auto records = BIVY_TRY(bivy::claim(services_, id, claim, !app_.args.noWait)).records;
  const auto timeout = std::exchange(services_.limits.timeout, std::nullopt);
  if (records.empty()) {
    auto awaited = awaitMember(id, claim);
    if (!awaited) leaveQueue(store, id, claim.id);
    keeping_ = Keeping::Background;
    stopKeeping();
    records = BIVY_TRY(std::move(awaited));
  }
  services_.limits.timeout = timeout;
  if (std::ranges::any_of(records, policy::outlastsMarks)) BIVY_TRY(rewriteMarks(records));
  return records;
}

Result<std::vector<Record>> LocalPools::awaitMember(const PoolId& id, const Claim& claim) {
  const auto& args = app_.args;
  const auto timeout = args.timeout.value_or(kDefaultTimeout);
  const auto deadline = app_.runtime->now().boot + timeout;
  // A member may be ready, and its filler have died before it told the pool.
  BIVY_TRY(tendPool(services_, id, {.duty = policy::Duty::None}));
  auto answer = BIVY_TRY(bivy::claim(services_, id, claim, !args.noWait));
  if (!answer.records.empty()) return answer.records;
  if (args.noWait) return refuse(ErrorClass::Transient, "no member of \"{}\" is ready", id.name);

  app_.console.notice(
      fmt::format("no member of \"{}\" is ready; waiting{}", id.name,
                  answer.ahead == 0 ? "" : fmt::format(" behind {}", answer.ahead)));
  const auto& keeper = keepers_.emplace_back(services_, engine_, id, policy::Duty::Waiters);
  for (auto askedAt = app_.runtime->now().boot; answer.records.empty();) {
    const auto now = app_.runtime->now().boot;
    if (signals::interrupted()) return refuse(ErrorClass::Fatal, "interrupted");
    if (now >= deadline) {
      return refuse(ErrorClass::Transient, "timed out after {}, waiting for a member of \"{}\"",
                    formatDuration(timeout), id.name);
    }
    if (keeper.error() && keeper.working().empty() && !keeper.othersFill()) {
      return Failure(*keeper.error());
    }
    ahead_ = answer.ahead;
    engine_.step();
    step();
    app_.console.tick();
    services_.store.pollChanges();
    if (now < askedAt + std::min(Engine::kTick * answer.ahead, kLongestPoll)) continue;
    askedAt = now;
    answer = BIVY_TRY(bivy::claim(services_, id, claim, true));
  }
  return answer.records;
}

/// Gives the claim up if the marks cannot be made to last as long as it does.
Result<> LocalPools::rewriteMarks(const std::vector<Record>& records) {
  const auto uids = uidsOf(records);
  engine_.attend(uids);
  app_.drive(App::OnInterrupt::Halt);
  for (const auto& uid : uids) {
    const auto record = app_.stored(uid);
    if (!record.leaving() && !policy::outlastsMarks(record)) continue;
    auto error = app_.outcomeOf(uid).error.value_or(Error{.message = "it is being destroyed"});
    error.message = fmt::format("the marks of {} cannot be extended, so the claim is given up: {}",
                                record.qualifiedName(), error.message);
    engine_.attend(requestDeletionWherePossible(services_.store, uids, app_.now()));
    app_.drive(App::OnInterrupt::Halt);
    return Failure(error);
  }
  return {};
}

std::vector<PoolId> LocalPools::ids(const std::string& namespaceName) {
  auto& store = services_.store;
  std::vector<PoolId> ids;
  for (const auto& space :
       namespaceName.empty() ? store.namespaces() : std::vector{namespaceName}) {
    try {
      for (const auto& pool : store.pools(space)) ids.push_back(pool.id);
    } catch (const UnreadableNamespace&) {
      // The other pools must still be kept. `resume` meets this namespace again, and reports it.
      if (!namespaceName.empty()) throw;
    }
  }
  return ids;
}

void LocalPools::keep(const PoolId& id, Keeping keeping) {
  keeping_ = keeping;
  if (keeping == Keeping::Background) services_.limits.timeout.reset();
  if (const auto pool = requirePool(services_.store, id); pool && keeping == Keeping::Foreground) {
    const auto drifted = findDrift(services_, *pool);
    for (const auto& member : drifted)
      app_.console.notice(member + " has drifted, and is replaced");
    retireMembers(services_.store, id, drifted);
  }
  auto& keeper = keepers_.emplace_back(services_, engine_, id, policy::Duty::Full);
  if (keeping == Keeping::Foreground) keeper.step();
}

std::optional<Error> LocalPools::errorOf(const PoolId& id) {
  const auto keeper = std::ranges::find(keepers_, id, &PoolKeeper::id);
  return keeper == keepers_.end() ? std::nullopt : keeper->error();
}

void LocalPools::stopKeeping() {
  halt();
  const auto busy = [](const PoolKeeper& each) { return !each.working().empty(); };
  while (std::ranges::any_of(keepers_, busy)) engine_.step();
  app_.console.finish();
  keepers_.clear();
  ahead_ = 0;
}

void LocalPools::step() {
  for (auto& keeper : keepers_) keeper.step(ahead_);
}

void LocalPools::halt() {
  for (auto& keeper : keepers_) keeper.halt();
}

std::size_t LocalPools::inBackground() const {
  std::size_t count = 0;
  if (keeping_ == Keeping::Foreground) return count;
  for (const auto& keeper : keepers_) count += keeper.working().size();
  return count;
}

void LocalPools::print(Event event) {
  const auto touched = [&](const PoolKeeper& each) { return each.touched(event.namespaceName); };
  if (std::ranges::any_of(keepers_, touched)) {
    if (keeping_ == Keeping::Background) return;
    event.resource = fmt::format("{}/{}", event.namespaceName, event.resource);
  }
  app_.console.event(event);
}

}  // namespace bivy::cli
