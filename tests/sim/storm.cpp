#include "tests/sim/storm.hpp"

namespace bivy::sim {
namespace {

using Fate = ModelCloud::Fate;
using Object = ModelCloud::Object;

constexpr std::size_t kMostWorkers = 3;
constexpr std::uint64_t kMostRaces = 24;
}  // namespace

Storm::Storm(std::uint64_t seed) : Fleet(seed), scenario_([this] { return timeline.random(); }) {
  if (seed % 2 == 1) disk->racesLeft = static_cast<int>(seed % kMostRaces);
  for (std::size_t version = 0; version < manifests_.size(); ++version) {
    Problems problems;
    manifests_[version] =
        readManifests({{"storm.yaml", scenario_.versions[version].yaml}}, {}, problems);
    if (!problems.empty()) throw std::invalid_argument(problems.front().text());
  }
}

void Storm::play() {
  tell("version 0:\n{}version 1:\n{}", scenario_.versions[0].yaml, scenario_.versions[1].yaml);
  turnHostile();
  rage();
  calmDown();

  const bool byExpiry = roll(2) == 0;
  sweepOrphans(byExpiry);
  if (!byExpiry && scenario_.ttl > kPatience) createWhole();
  finish("destroy --all", errands::destroyAll());
  if (broken()) return;
  for (const auto& record : disk->store->listLive(std::nullopt)) {
    cloud.violations.push_back(fmt::format("P4: {} is never destroyed", record.name()));
  }
  for (const auto& id : cloud.ids()) cloud.violations.push_back(fmt::format("P5: {} is left", id));
}

/// Each seed has its own mix of faults, so that one kind does not always hide another.
void Storm::turnHostile() {
  std::vector<Fate> fates{Fate::Normal};
  for (const auto fate :
       {Fate::Throttled, Fate::Denied, Fate::Dropped, Fate::ReplyLost, Fate::Late, Fate::Partial}) {
    if (roll(2) == 0) fates.insert(fates.end(), fate == Fate::Denied ? 1 : 4, fate);
  }
  cloud.fate = [this, fates, odds = 2 + roll(8)](const ModelCloud::Call& call) {
    const auto fate = roll(odds) == 0 ? pick(fates) : Fate::Normal;
    tell("    {} {}, fate {}", call.verb, call.subject, static_cast<int>(fate));
    return fate;
  };
  letReadsLag();
  cloud.tellsTime = roll(2) == 0;
  cloud.glimpse = [this, flickers = roll(2) == 0] { return flickers && roll(8) == 0; };
  cloud.onMade = [this](Object& object) {
    tell("      {} is made", object.id);
    object.fails = roll(25) == 0;
  };
  cloud.onRemoved = [this, eager = roll(2) == 0](const Object& object) {
    tell("      {} is removed", object.id);
    if (eager && object.kind == "named") takeName(object.id);
  };
}

void Storm::rage() {
  if (roll(4) == 0) {
    start("run", errands::run(pick(manifests_), kHeartbeat));
  } else {
    start("create", errands::create(pick(manifests_)));
  }
  for (auto rounds = 2 + roll(14); rounds > 0 && !broken(); --rounds) {
    pause();
    if (roll(3) == 0) meddle();
    if (roll(2) == 0) mishap();
    if (workers.size() < kMostWorkers && (workers.empty() || roll(3) != 0)) command();
  }
  pause();
}

void Storm::command() {
  const auto& name = pick(scenario_.names);
  const auto lost = orphans();
  Worker* worker = nullptr;
  switch (roll(12)) {
    case 0:
    case 1:
    case 2:
      worker = &start("create", errands::create(pick(manifests_)));
      break;
    case 3:
    case 4:
    case 5:
      worker = &start("destroy " + name, errands::destroy(name));
      if (roll(8) == 0) worker->account = "theirs";
      break;
    case 6:
      worker = &start("resume", errands::resume());
      break;
    case 7:
      worker = &start("extend " + name, errands::extend(name, scenario_.ttl));
      break;
    case 8:
      worker = &start("protect or unprotect " + name, errands::protect(name, roll(2) == 0));
      break;
    default:
      const auto uid = lost.empty() ? std::nullopt : std::optional(pick(lost));
      worker = &start("sweep " + uid.value_or(""), errands::sweep(cloud, uid),
                      roll(3) == 0 ? nullptr : &emptyDisk);
  }
  if (roll(4) == 0) worker->services.limits.timeout = Duration(1000 + roll(30'000));
}

void Storm::mishap() {
  if (roll(8) == 0) setClock(pick(machines));
  if (roll(16) == 0) reboot(pick(machines));
  if (roll(16) == 0) {
    loseState();
    if (const auto lost = orphans(); !lost.empty()) {
      start("sweep --uid", errands::sweep(cloud, pick(lost)));
    }
    return;
  }
  if (workers.empty()) return;

  auto& worker = pick(workers);
  const auto id = worker.store.self();
  const auto choice = roll(6);
  if (choice < 2) {
    kill(worker);
  } else if (choice == 2) {
    worker.store.arrange(static_cast<SharedStore::Mishap>(roll(3)), 1 + static_cast<int>(roll(12)));
  } else {
    // Mostly within the send window, where its calls still go out.
    const auto stall = Duration(roll((roll(2) == 0 ? kSendWindow : 6 * kSettle).count()));
    const bool lapses = choice != 3;
    tell("worker {} stalls for {}{}", id, formatDuration(stall), lapses ? ", and is fenced" : "");
    worker.stalledUntil = timeline.elapsed() + stall;
    for (auto& [uid, holder] : disk->leases.holders) holder.lapsed |= lapses && holder.worker == id;
  }
}

/// What parts and strangers do by themselves.
void Storm::meddle() {
  if (!scenario_.userNames.empty() && roll(6) == 0) takeName(pick(scenario_.userNames));
  if (cloud.objects.empty()) return;
  auto& object = pick(cloud.objects);
  if (object.deleted || object.inside || object.maker) return;
  if (object.mark.uid.empty()) {
    tell("the stranger {} leaves", object.id);
    object.deleted = true;
  } else if (roll(4) == 0) {
    tell("a stranger holds {}", object.id);
    cloud.objects.push_back({.kind = "plain",
                             .id = fmt::format("stranger-{}", cloud.objects.size()),
                             .uses = {{object.kind, object.id}}});
  } else {
    tell("{} litters", object.id);
    cloud.litter(object);
  }
}

void Storm::takeName(const std::string& name) {
  if (cloud.existing(name) != nullptr) return;
  tell("a stranger takes the name {}", name);
  cloud.objects.push_back({.kind = "named", .id = name});
}

void Storm::calmDown() {
  tell("the faults stop");
  cloud.fate = [this](const ModelCloud::Call& call) {
    tell("    {} {}", call.verb, call.subject);
    return Fate::Normal;
  };
  cloud.onMade = [this](Object& object) { tell("      {} is made", object.id); };
  cloud.onRemoved = [this](const Object& object) { tell("      {} is removed", object.id); };
  for (auto& object : cloud.objects) {
    object.fails = false;
    object.deleted |= object.mark.uid.empty();
  }
  for (auto& worker : workers) worker.store.callOff();
  runFor(kPatience, [this] { return workers.empty(); });
  finish("resume", errands::resume());
}

/// The uids that the cloud has and the store has never heard of.
std::set<std::string> Storm::orphans() {
  std::set<std::string> uids;
  for (const auto& object : cloud.objects) {
    if (!object.deleted && !object.mark.uid.empty()) uids.insert(object.mark.uid);
  }
  std::erase_if(uids, [this](const auto& uid) { return disk->store->get(uid).has_value(); });
  return uids;
}

void Storm::sweepOrphans(bool byExpiry) {
  const auto never = [] { return false; };
  runFor(kSettle, never);
  if (byExpiry && !orphans().empty()) {
    runFor(scenario_.ttl + kGraceInSettles * kSettle + 2 * kMostSkew + 1min, never);
    std::set<std::string> expired = orphans();
    for (const auto& object : cloud.objects) {
      if (!object.deleted && object.mark.terms.value_or(Terms{}).hold) {
        expired.erase(object.mark.uid);
      }
    }
    finish("sweep", errands::sweep(cloud, std::nullopt));
    for (const auto& uid : expired) auditor.expectGone(uid);
  }
  for (const auto& uid : orphans()) finish("sweep " + uid, errands::sweep(cloud, uid));
}

void Storm::createWhole() {
  const auto allReady = [this] {
    return std::ranges::all_of(scenario_.names, [this](const std::string& name) {
      const auto record = disk->store->findLive("default", name);
      return record && record->phase() == Phase::Ready;
    });
  };
  finish("create", errands::create(manifests_[1]));
  if (broken()) return;
  if (!allReady()) cloud.violations.emplace_back("P4: a create in the calm is not ready");

  runFor(kSettle, [] { return false; });
  cloud.catchUp();
  std::vector<std::string> made;
  for (const auto& object : cloud.objects) {
    if (object.deleted || object.maker) continue;
    made.push_back(object.mark.part);
    if (object.size != 1) cloud.violations.push_back("P4: the update has missed " + object.id);
  }
  std::ranges::sort(made);
  const auto& planned = scenario_.versions[1].partKeys;
  if (!broken() && made != planned) {
    cloud.violations.push_back(
        fmt::format("P4: the plan is {}, but the cloud has {}", join(planned), join(made)));
  }
}

}  // namespace bivy::sim
