#include "agents/cli/local_pools.hpp"

#include "agents/cli/signals.hpp"

namespace bivy::cli {
namespace {

/// A waiter asks less often the more others are ahead of it, up to this interval.
constexpr Duration kLongestPoll = 2s;

}  // namespace

void LocalPools::apply(const DeclaredPool& pool) {
  Problems problems;
  applyPool(services_, pool, std::filesystem::current_path(), problems);
  refuseOn(std::move(problems));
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
  auto answer = BIVY_TRY(bivy::claim(services_, id, claim, !app_.args.noWait));
  if (answer.records.empty()) {
    auto awaited = awaitMember(id, claim);
    if (!awaited) leaveQueue(store, id, claim.id);
    keeping_ = Keeping::Background;
    stopKeeping();
    answer = BIVY_TRY(std::move(awaited));
  }
  if (policy::findUnfit(answer.records) != nullptr) BIVY_TRY(rewriteMarks(answer));
  return answer.records;
}

Result<ClaimAnswer> LocalPools::awaitMember(const PoolId& id, const Claim& claim) {
  const auto& args = app_.args;
  const auto timeout = args.timeout.value_or(kDefaultTimeout);
  const auto deadline = app_.runtime->now().boot + timeout;
  // A member may be ready, and its filler have died before it told the pool.
  BIVY_TRY(tendPool(services_, id, {.duty = policy::Duty::None}));
  auto answer = BIVY_TRY(bivy::claim(services_, id, claim, !args.noWait));
  if (!answer.records.empty()) return answer;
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
  return answer;
}

/// Gives a new claim up if the marks cannot be made to last as long as it does.
Result<> LocalPools::rewriteMarks(ClaimAnswer& answer) {
  const auto uids = uidsOf(answer.records);
  engine_.attend(uids);
  app_.drive(App::OnInterrupt::Halt);
  for (auto& record : answer.records) record = app_.stored(record.uid);
  const auto* unfit = policy::findUnfit(answer.records);
  if (unfit == nullptr) return {};
  const auto error = unfitError(answer, *unfit, app_.outcomeOf(unfit->uid).error);
  if (!answer.repeated) {
    engine_.attend(requestDeletionWherePossible(services_.store, uids, app_.now()));
    app_.drive(App::OnInterrupt::Halt);
  }
  return Failure(error);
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
  if (keeping == Keeping::Foreground) {
    retireDrifted(id);
    if (!deadline_)
      deadline_ = app_.runtime->now().boot + app_.args.timeout.value_or(kDefaultTimeout);
  }
  auto& keeper = keepers_.emplace_back(services_, engine_, id, policy::Duty::Full);
  if (keeping == Keeping::Foreground) keeper.step();
}

void LocalPools::retireDrifted(const PoolId& id) try {
  const auto pool = requirePool(services_.store, id);
  const auto drifted = pool ? findDrift(services_, *pool) : Words();
  for (const auto& member : drifted) app_.console.notice(member + " has drifted, and is replaced");
  retireMembers(services_.store, id, drifted);
} catch (const UnreadableNamespace&) {  // NOLINT(bugprone-empty-catch): the keeper reports it.
}

bool LocalPools::mayStartMember(const PoolId& id) {
  const auto keeper = std::ranges::find(keepers_, id, &PoolKeeper::id);
  return keeper != keepers_.end() && keeper->mayStart();
}

std::optional<Error> LocalPools::errorOf(const PoolId& id) {
  const auto keeper = std::ranges::find(keepers_, id, &PoolKeeper::id);
  return keeper == keepers_.end() ? std::nullopt : keeper->error();
}

void LocalPools::stopKeeping() {
  halt();
  const auto busy = [](const PoolKeeper& each) { return !each.working().empty(); };
  while (std::ranges::any_of(keepers_, busy)) {
    engine_.step();
    app_.console.tick();
  }
  app_.console.finish();
  keepers_.clear();
  ahead_ = 0;
}

void LocalPools::step() {
  if (deadline_ && app_.runtime->now().boot >= *deadline_) {
    deadline_.reset();
    halt();
  }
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
