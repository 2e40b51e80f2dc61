#include "tests/sim/pool_storm.hpp"

#include "core/engine/claims.hpp"

namespace bivy::sim {
namespace {

using Fate = ModelCloud::Fate;

const PoolId kPool{"default", "small"};
constexpr Duration kMaxAge = 5min;
constexpr Duration kClaimTtl = 4min;
/// This ttl outlasts the marks of every member.
constexpr Duration kLongTtl = 40min;
constexpr Duration kGrace = kGraceInSettles * kSettle;
constexpr std::size_t kMostWorkers = 5;
/// Keepers are told of so many more waiters ahead, which keeps a run short.
constexpr int kSlowdown = 5;

std::string poolYaml(int size, int max, int version) {
  return fmt::format(R"(
    apiVersion: bivy.dev/v1alpha1
    kind: Pool
    metadata: {{name: small}}
    spec:
      size: {}
      max: {}
      maxAge: {}
      claimTtl: {}
      resources:
        - metadata: {{name: base}}
          spec: {{provider: model, config: {{parts: [{{key: a, kind: plain}}]}}}}
        - metadata: {{name: top}}
          spec: {{provider: model, dependsOn: [base], config: {{parts: [{{key: v{}, kind: token}}]}}}}
  )",
                     size, max, formatDuration(kMaxAge), formatDuration(kClaimTtl), version);
}

std::shared_ptr<PoolKeeper> keeperFor(Worker& worker, policy::Duty duty) {
  return std::make_shared<PoolKeeper>(worker.services, worker.engine, kPool, duty);
}

}  // namespace

PoolStorm::PoolStorm(std::uint64_t seed)
    : Fleet(seed),
      size_(static_cast<int>(roll(4))),
      max_(std::max(size_ + static_cast<int>(roll(3)), 1)) {
  disk->remote = seed % 2 == 1;
  if (disk->remote) disk->racesLeft = static_cast<int>(roll(24));
  for (const int version : {0, 1}) {
    Problems problems;
    versions_.at(version) = readManifests({{"pool.yaml", poolYaml(size_, max_, version)}},
                                          {.takesPools = true}, problems);
    if (!problems.empty()) throw std::invalid_argument(problems.front().text());
  }
}

void PoolStorm::play() {
  tell("size {}, max {}, remote {}", size_, max_, disk->remote);
  letReadsLag();
  cloud.fate = [this, odds = 4 + roll(20)](const ModelCloud::Call& call) {
    constexpr std::array kFaults{Fate::Throttled, Fate::Dropped, Fate::ReplyLost, Fate::Late};
    const auto fate = roll(odds) == 0 ? pick(kFaults) : Fate::Normal;
    tell("    {} {}, fate {}", call.verb, call.subject, static_cast<int>(fate));
    return fate;
  };
  cloud.onMade = [this, odds = 6 + roll(40)](ModelCloud::Object& object) {
    object.fails = roll(odds) == 0;
    const auto count = std::ssize(membersInCloud());
    expect(count <= max_, fmt::format("the cloud has {} members, and max is {}", count, max_));
  };

  start("create", apply(0));
  for (auto rounds = 10 + roll(20); rounds > 0 && !broken(); --rounds) {
    pause();
    if (workers.empty() && roll(3) == 0) runFor(kMaxAge, [] { return false; });
    if (roll(3) == 0 && !workers.empty()) mishap();
    if (workers.size() < kMostWorkers) command();
  }

  tell("the faults stop");
  cloud.fate = [this](const ModelCloud::Call& call) {
    tell("    {} {}", call.verb, call.subject);
    return Fate::Normal;
  };
  for (auto& worker : workers) worker.store.callOff();
  runFor(kPatience, [this] { return workers.empty(); });
  roll(3) == 0 ? endBySweep() : endByDestroy();
  for (const auto& member : membersInCloud()) expect(false, member + " is left in the cloud");
}

void PoolStorm::command() {
  const auto choice = roll(12);
  if (choice < 6) {
    // One claim in six repeats an earlier one.
    const auto number = choice == 0 ? roll(claims_ + 1) : ++claims_;
    Claim asked{.id = fmt::format("claim-{}", number)};
    if (number % 4 == 0) asked.ttl = Ttl{kLongTtl};
    if (number % 4 == 1 && choice != 0)
      asked = {.id = fmt::format("run-{}", number), .run = Group()};
    start(asked.id, claim(asked));
  } else if (choice < 8) {
    start("resume", resume());
  } else if (choice == 8) {
    const auto version = static_cast<int>(roll(2));
    start(fmt::format("create version {}", version), apply(version));
  } else if (choice == 9) {
    start("sweep", errands::sweep(cloud, std::nullopt), &emptyDisk);
  } else if (!holders_.empty()) {
    giveUp(pick(holders_).first);
  }
  if (workers.empty() || roll(5) != 0) return;
  workers.back().store.afterPoolCommit = [this, &worker = workers.back()] {
    stallInside(worker, Duration(roll(Duration(1min).count())));
    start("resume", resume());
    stallInside(worker, 10s);
  };
}

void PoolStorm::mishap() {
  auto& worker = pick(workers);
  if (roll(2) == 0) return kill(worker);
  worker.store.arrange(static_cast<SharedStore::Mishap>(roll(3)), 1 + static_cast<int>(roll(6)));
}

void PoolStorm::giveUp(const std::string& member) {
  for (const auto& record : disk->store->listLive(member)) auditor.expectKept(record.uid, {}, "");
  start("give up " + member, [member](Worker& worker) {
    const auto uids = uidsOf(worker.store.listLive(member));
    worker.engine.attend(requestDeletionWherePossible(worker.store, uids, worker.now()));
    return true;
  });
}

void PoolStorm::endByDestroy() {
  // A claim whose process died before the hand-over lives on until its expiry, like any other.
  const auto claimed = disk->store->pool(kPool).value_or(Pool()).members;
  finish("destroy --pool", [](Worker& worker) {
    worker.engine.attend(deletePool(worker.services, kPool).value_or(Uids()));
    return true;
  });
  for (const auto& member : claimed) {
    if (member.claim) giveUp(member.name);
  }
  runFor(kPatience, [this] { return workers.empty(); });
  for (const auto& member : membersInCloud()) expect(false, member + " outlives its pool");
  finish("resume", resume());
  expect(!disk->store->pool(kPool), "the store keeps the pool for ever");
}

void PoolStorm::endBySweep() {
  const auto never = [] { return false; };
  for (const auto& record : disk->store->listLive(std::nullopt)) {
    if (record.leaving() || !record.status.startedAt || !record.requests.claim.empty()) continue;
    const auto left = *record.status.startedAt + kMaxAge + kClaimTtl - timeline.now().wall;
    auditor.expectKept(record.uid, timeline.elapsed() + left - 1min, "its pool might claim it");
  }
  loseState();
  for (const Duration wait : {kMaxAge, kClaimTtl, kLongTtl + kGrace}) {
    runFor(wait, never);
    finish("sweep", errands::sweep(cloud, std::nullopt));
  }
}

errands::Errand PoolStorm::apply(int version) {
  return [this, version, keep = resume(), applied = false](Worker& worker) mutable {
    Problems problems;
    if (!std::exchange(applied, true)) {
      applyPool(worker.services, poolsIn(versions_.at(version)).front(), "", problems);
    }
    expect(problems.empty(), "the pool is refused");
    return keep(worker);
  };
}

errands::Errand PoolStorm::resume() {
  return [keeper = std::shared_ptr<PoolKeeper>()](Worker& worker) mutable {
    if (!keeper) keeper = keeperFor(worker, policy::Duty::Full);
    keeper->step(kSlowdown);
    return keeper->working().empty();
  };
}

errands::Errand PoolStorm::claim(Claim claim) {
  return [this, claim, keeper = std::shared_ptr<PoolKeeper>(), records = std::vector<Record>(),
          next = Instant(), end = Instant()](Worker& worker) mutable {
    const auto now = worker.runtime.now().boot;
    if (!keeper) {
      keeper = keeperFor(worker, policy::Duty::Waiters);
      end = now + Duration(roll(Duration(90s).count()));
      if (claim.run) claim.run->owner = {worker.store.self(), worker.store.lockId()};
    }
    if (records.empty()) {
      if (now < next) return false;
      next = now + 1s;
      const auto answer = bivy::claim(worker.services, kPool, claim, true);
      if (answer) records = answer->records;
      if (answer && records.empty() && now < end) {
        keeper->step(kSlowdown + answer->ahead);
        return false;
      }
      keeper->halt();
      if (records.empty()) {
        leaveQueue(worker.store, kPool, claim.id);
        return true;
      }
      onServed(claim, records);
      if (policy::findUnfit(records) != nullptr) worker.engine.attend(uidsOf(records));
    }

    if (!worker.engine.idle() || (claim.run && now < end)) return false;
    const auto& member = records.front().namespaceName();
    if (claim.run) {
      worker.engine.attend(endRun(worker.store, member, GroupOutcome::TestPassed, worker.now()));
      return true;
    }
    const auto current = worker.store.listLive(member);
    if (policy::findUnfit(current) != nullptr) return true;
    for (const auto& record : current) {
      const auto left = *record.requests.expires - worker.now();
      auditor.expectKept(record.uid, timeline.elapsed() + left - 1s, "it is claimed");
    }
    return true;
  };
}

void PoolStorm::onServed(const Claim& claim, const std::vector<Record>& records) {
  const auto& name = records.front().namespaceName();
  tell("{} has {}", claim.id, name);
  const auto [holder, isNew] = holders_.try_emplace(name, claim.id);
  expect(holder->second == claim.id, fmt::format("{} was handed out twice", name));
  for (const auto& [other, id] : holders_) {
    const auto live = disk->store->listLive(other);
    expect(id != claim.id || other == name || live.empty(), claim.id + " has two members");
  }

  // A repeat, or a process that has stalled, gets what was chosen for it earlier.
  const auto pool = disk->store->pool(kPool).value();
  const auto* member = pool.member(name);
  if (member == nullptr || !member->claim) return;
  expect(member->claim->at < member->startedAt + kMaxAge, name + " was handed out past maxAge");
  if (member->claim->at < timeline.now().wall) return;
  expect(records.back().spec().config == pool.template_.resources.back().document.spec.config,
         name + " has an old template");
  const auto parts = std::ranges::count_if(cloud.objects, [&](const auto& object) {
    return !object.deleted && object.mark.name.starts_with(name);
  });
  expect(parts >= std::ssize(records), name + " was handed out with parts missing");
}

std::set<std::string> PoolStorm::membersInCloud() const {
  std::set<std::string> members;
  for (const auto& object : cloud.objects) {
    if (!object.deleted) members.insert(object.mark.name.substr(0, object.mark.name.find('/')));
  }
  return members;
}

void PoolStorm::expect(bool holds, const std::string& otherwise) {
  if (!holds) cloud.violations.push_back("a rule of pools: " + otherwise);
}

}  // namespace bivy::sim
