#include "agents/cli/commands/pools.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/report.hpp"
#include "agents/cli/signals.hpp"

#include <list>

namespace bivy::cli {
namespace {

constexpr Duration kPoll = 250ms;

std::optional<PoolSummary> summaryOf(App& app, const PoolId& id) {
  for (auto& each : app.backend().pools().list(id.namespace_)) {
    if (each.name == id.name) return std::move(each);
  }
  return std::nullopt;
}

/// Follows one pool until it has been filled.
class Filling {
 public:
  Filling(App& app, PoolId id) : app_(app), id_(std::move(id)) {}

  /// Whether waiting would change anything.
  bool goesOn() {
    auto& pools = app_.backend().pools();
    const auto pool = summaryOf(app_, id_);
    if (!pool || pools.errorOf(id_)) return false;
    // A busy pool may never be full, so the members that were claimed meanwhile count too.
    claims_ += std::max(pool->claimed - claimed_.value_or(pool->claimed), 0);
    claimed_ = pool->claimed;
    const bool wantsMore = pool->state == PoolState::Filling ||
                           pool->state == PoolState::BackingOff ||
                           (pool->state == PoolState::AtMax && pool->leaving > 0);
    return pool->ready + claims_ < pool->size &&
           (pool->filling > 0 || (wantsMore && pools.mayStartMember(id_)));
  }

 private:
  App& app_;
  PoolId id_;
  std::optional<int> claimed_;
  int claims_ = 0;
};

std::string describe(const PoolSummary& pool) {
  auto text = fmt::format("{}: {} of {} ready", pool.name, pool.ready, pool.size);
  for (const auto& [count, word] : {std::pair{pool.filling, "filling"},
                                    {pool.claimed, "claimed"},
                                    {pool.leaving, "leaving"},
                                    {pool.waiting, "waiting"}}) {
    if (count > 0) text += fmt::format(", {} {}", count, word);
  }
  if (pool.state == PoolState::AtMax) text += fmt::format("; it has its max of {}", pool.max);
  if (pool.state == PoolState::Idle) text += "; it is idle until the next claim";
  return text;
}

std::string describeFailure(const PoolSummary& pool) {
  if (pool.failures == 0) return pool.failure;
  const auto* next = pool.state == PoolState::Stopped ? "it stays stopped until it is created again"
                                                      : "it will try again";
  return fmt::format("{}: {} failed fill{}, and {}; the last: {}", pool.name, pool.failures,
                     pool.failures == 1 ? "" : "s", next, pool.failure);
}

}  // namespace

int createPools(App& app, const std::vector<DeclaredPool>& pools) {
  auto& backend = app.open(StoreAccess::Create);
  std::vector<PoolId> ids;
  for (const auto& pool : pools) {
    backend.pools().apply(pool);
    ids.push_back(pool.head->id);
  }
  app.beginWork(app.commandLine({"resume"}));
  const auto timeout = app.args.timeout.value_or(kDefaultTimeout);
  const auto deadline = app.runtime->now().boot + timeout;
  std::list<Filling> fillings;
  for (const auto& id : ids) {
    backend.pools().keep(id, Pools::Keeping::Foreground);
    fillings.emplace_back(app, id);
  }
  bool timedOut = false;
  app.drive(App::OnInterrupt::Halt, [&, nextPoll = Instant()]() mutable {
    const auto now = app.runtime->now().boot;
    timedOut = now >= deadline;
    if (timedOut || signals::interrupted()) return false;
    if (now >= nextPoll) {
      nextPoll = now + kPoll;
      fillings.remove_if([](Filling& each) { return !each.goesOn(); });
    }
    return !fillings.empty();
  });

  const int status = reportPools(app, ids);
  if (app.args.format == Format::JsonText) {
    JsonArray summaries;
    for (const auto& id : ids) summaries.push_back(toJson(summaryOf(app, id)));
    printJson(summaries);
  }
  if (timedOut) app.console.error("timed out after " + formatDuration(timeout));
  if (timedOut || signals::interrupted()) {
    app.summary.next.push_back({app.commandLine({"resume"}), "to go on filling"});
    return kMayRemain;
  }
  if (status == kDone) {
    const auto& id = ids.front();
    const auto name =
        id.namespace_ == app.namespaceName() && !app.args.namespaceTyped ? id.name : id.text();
    app.summary.next.push_back({app.commandLine({"claim", name}), "to take a member"});
  }
  auto halted = keysOf(backend.outcomes());
  std::erase_if(halted,
                [&](const auto& uid) { return app.outcomeOf(uid).ending != Ending::Halted; });
  return reportRemains(app, halted) ? kMayRemain : status;
}

int reportPools(App& app, const std::vector<PoolId>& ids) {
  int status = kDone;
  for (const auto& id : ids) {
    const auto pool = summaryOf(app, id);
    if (!pool || pool->state == PoolState::Deleted) continue;
    app.console.notice(describe(*pool));
    const auto error = app.backend().pools().errorOf(id);
    if (error) {
      app.console.error(fmt::format("{}: cannot be filled from here: {}", id.name, error->text()));
    } else if (pool->failures > 0) {
      app.console.error(describeFailure(*pool));
    }
    if (error || pool->failures > 0) status = kFailedClean;
  }
  return status;
}

void refuseIfPoolIsElsewhere(App& app, const PoolId& id) {
  Words namesakes;
  for (const auto& each : app.backend().pools().list("")) {
    if (each.name == id.name && each.state != PoolState::Deleted) namesakes.push_back(each.text());
  }
  if (namesakes.empty()) return;
  throw refusal("no pool \"{}\" in the namespace {}; there is {}", id.name, id.namespace_,
                join(namesakes));
}

int poolsCommand(App& app) {
  auto& backend = app.open(StoreAccess::Read);
  const bool one = !app.args.pool.empty();
  auto pools =
      backend.pools().list(one ? app.pool().namespace_ : app.namespaceFilter().value_or(""));
  std::erase_if(pools, [&](const PoolSummary& each) {
    return (one && each.name != app.pool().name) ||
           (each.state == PoolState::Deleted && each.leaving == 0);
  });
  if (one && pools.empty()) {
    throw refusal("no pool \"{}\" in the namespace {}", app.pool().name, app.pool().namespace_);
  }
  if (app.args.format == Format::JsonText) {
    printJson(one ? toJson(pools.front()) : toJson(pools));
    return kDone;
  }

  std::vector<Row> rows{{"NAME", "STATE", "SIZE", "MAX", "READY", "FILLING", "CLAIMED", "LEAVING",
                         "WAITING", "FAILURES"}};
  for (const auto& each : pools) {
    auto& row = rows.emplace_back(
        Row{app.args.allNamespaces ? each.text() : each.name, enumName(each.state)});
    for (const int count : {each.size, each.max, each.ready, each.filling, each.claimed,
                            each.leaving, each.waiting, each.failures}) {
      row.push_back(std::to_string(count));
    }
  }
  pools.empty() ? app.console.notice("no pools") : printTable(rows);
  for (const auto& each : pools) {
    if (!each.failure.empty()) app.console.warning(describeFailure(each));
  }
  return kDone;
}

}  // namespace bivy::cli
