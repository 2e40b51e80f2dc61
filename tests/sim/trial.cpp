#include "tests/sim/trial.hpp"

#include "tests/sim/scenario.hpp"

namespace bivy::sim {
namespace {

constexpr Duration kTtl = 30min;
constexpr Duration kForEver = 1000h;
constexpr Duration kGrace = kGraceInSettles * kSettle;
/// By how much the clock that writes an expiry and the one that judges it may differ.
constexpr Duration kSlack = 2 * kMostSkew;
constexpr std::array kNames{"base", "top"};

}  // namespace

void Trial::play() {
  static constexpr std::array kSituations{
      &Trial::finalizerMeetsExpiry, &Trial::clocksAreFarOff,    &Trial::clockIsSetDuringRun,
      &Trial::copyMeetsLaterChange, &Trial::copyMeetsLiveRun,   &Trial::hookOutlastsHeartbeat,
      &Trial::releaseIsKilled,      &Trial::createIsRolledBack, &Trial::runEndsBetweenCommits,
      &Trial::expiryMeetsDependent, &Trial::updatesAreKilled};
  letReadsLag();
  cloud.tellsTime = roll(2) == 0;
  (this->*pick(kSituations))();
}

void Trial::finalizerMeetsExpiry() {
  tell("a finalizer is never removed");
  declare("ttl: 30m", "");
  finish("create", errands::create(manifests_));
  const std::string name = pick(kNames);
  finish("add a finalizer to " + name,
         errands::amend(name, policy::AddFinalizer{"example.com/logs"}));
  const auto left = *record(name).status.terms.expires - timeline.now().wall;
  keep(name, left + kFinalizerGraceInSettles * kSettle, "its finalizer still had time");

  wait(left - 1min);
  if (roll(2) == 0) cutShort("destroy base", errands::destroy("base"));
  wait(1min + Duration(roll(kGrace.count())));
  cutShort("resume", errands::resume());
  finish("resume", errands::resume());
  expectEmpty("it has expired");
  const auto events = disk->store->events(record(name).uid);
  if (std::ranges::none_of(events, [](const Event& event) {
        return event.message.ends_with("without the finalizers example.com/logs");
      })) {
    cloud.violations.emplace_back("P7: no event names the finalizer that was passed over");
  }
}

void Trial::clocksAreFarOff() {
  tell("the clocks are far off");
  cloud.tellsTime = true;
  declare("ttl: 30m", "");
  for (auto& machine : machines) setClock(machine);
  auto end = timeline.elapsed() + kTtl;
  finish("create", errands::create(manifests_));
  while (timeline.elapsed() < end - 5min && !broken()) {
    for (const auto* name : kNames) keep(name, end - kSlack - timeline.elapsed(), "it is in time");
    wait(Duration(roll(Duration(4min).count())));
    setClock(pick(machines));
    if (roll(12) == 0) {
      end = timeline.elapsed() + kTtl;
      finish("extend base", errands::extend("base", kTtl));
    } else {
      tidyUp(roll(2) == 0 ? nullptr : &emptyDisk);
    }
  }
  wait(end - timeline.elapsed() + kGrace + kSlack + 1min);
  finish("sweep", errands::sweep(cloud, std::nullopt), roll(2) == 0 ? nullptr : &emptyDisk);
  expectEmpty("it has expired");
}

void Trial::clockIsSetDuringRun() {
  tell("a clock is set during a run");
  cloud.tellsTime = true;
  declare("", "");
  for (auto& machine : machines) setClock(machine);
  const auto end = timeline.elapsed() + 5min;
  // Two readings of a clock may each be off by the tolerance, and the heartbeat must cover that.
  startRun(5min, 4 * kClockTolerance);
  for (const auto* name : kNames) keep(name, end - timeline.elapsed(), "its run is alive");
  while (timeline.elapsed() < end - 1min && !broken()) {
    setClock(pick(machines));
    wait(Duration(roll(kHeartbeat.count())));
    start("sweep", errands::sweep(cloud, std::nullopt), &emptyDisk);
    wait(kHeartbeat);
  }
  runFor(kPatience, [this] { return workers.empty(); });
  expectEmpty("its run has ended");
}

void Trial::copyMeetsLaterChange() {
  tell("the state is copied, and the original changes");
  declare("ttl: 30m", "");
  for (auto& machine : machines) setClock(machine);
  finish("create", errands::create(manifests_));
  const auto copy = copyOf(*disk);

  const auto change = roll(4);
  for (const std::string name : kNames) {
    if (change == 0) break;
    finish("change " + name, change == 1   ? errands::protect(name, true)
                             : change == 2 ? errands::extend(name, 12h)
                                           : errands::amend(name, policy::Release{}));
    keep(name, 11h, "the original has protected, extended or released it");
  }
  wait(kSettle);
  if (change == 1 && roll(2) == 0) {
    finish("extend base on the copy", errands::extend("base", kTtl), copy.get());
  }
  // The copy then has a later expiry for the top than for the base.
  if (change == 2 && roll(2) == 0) {
    finish("unprotect top on the copy", errands::protect("top", false), copy.get());
  }
  // Longer than any clock is off, so that the copy takes it for expired.
  wait(kTtl + 5h);
  cloud.fate = [this](const ModelCloud::Call&) {
    constexpr std::array kFaults{ModelCloud::Fate::Throttled, ModelCloud::Fate::Denied,
                                 ModelCloud::Fate::Partial};
    return roll(3) == 0 ? pick(kFaults) : ModelCloud::Fate::Normal;
  };
  cutShort("resume on the copy", errands::resume(), copy.get());
  tidyUp(copy.get());
  cloud.fate = [](const ModelCloud::Call&) { return ModelCloud::Fate::Normal; };
  finish("resume on the copy", errands::resume(), copy.get());
  workers.clear();

  if (change == 0) return expectEmpty("it has expired");
  for (const auto& each : copy->store->listLive(std::nullopt)) {
    if (each.leaving()) cloud.violations.push_back("P4: the copy never gives up " + each.name());
  }
}

void Trial::copyMeetsLiveRun() {
  tell("the state of a live run is copied");
  declare("", "");
  const auto end = timeline.elapsed() + 5min;
  startRun(5min);
  for (const auto* name : kNames) keep(name, end - timeline.elapsed(), "its run is alive");
  const auto copy = copyOf(*disk);
  while (timeline.elapsed() < end - 2min && !broken()) {
    start("resume on the copy", errands::resume(), copy.get());
    wait(Duration(roll(3 * kHeartbeat.count())));
  }
  runFor(kPatience, [this] { return workers.empty(); });
  workers.clear();
  expectEmpty("its run has ended");
}

void Trial::hookOutlastsHeartbeat() {
  tell("a hook takes longer than the heartbeat and the grace");
  constexpr Duration kHook = 3min;
  const auto* hook = "hooks: {preDestroy: [{name: logs, command: [sleep, 3m]}]}";
  // The base waits for a hook of the top as well.
  const bool onTop = roll(2) == 0;
  declare(onTop ? "" : hook, onTop ? hook : "");
  const auto end = timeline.elapsed() + 1min;
  startRun(1min);
  auto left = end - timeline.elapsed();
  if (roll(2) == 0) {
    left = {};
    workers.clear();
    start("resume", errands::resume());
  }
  for (const auto* name : kNames) {
    if (onTop || name == kNames.front()) keep(name, left + kHook, "a hook is running");
  }
  for (int sweeps = 0; sweeps < 12 && !broken(); ++sweeps) {
    wait(20s);
    start("sweep", errands::sweep(cloud, std::nullopt), &emptyDisk);
  }
  runFor(kPatience, [this] { return workers.empty(); });
  expectEmpty("its run has ended");
}

void Trial::releaseIsKilled() {
  tell("a release is killed");
  const bool isProtected = roll(2) == 0;
  declare("destructionPolicy: never", isProtected ? "protected: true" : "");
  finish("create", errands::create(manifests_));
  for (const auto* name : kNames) keep(name, kForEver, "it is protected or being released");

  auto& worker = start("release top", errands::amend("top", policy::Release{}));
  if (roll(2) == 0) worker.store.arrange(SharedStore::Mishap::CrashAfterCommit, 1);
  pause();
  workers.clear();
  if (isProtected && roll(2) == 0) finish("destroy top", errands::destroy("top", false));
  cutShort("destroy base", errands::destroy("base", false));
  finish("destroy base", errands::destroy("base", false));
  finish("resume", errands::resume());
  if (const auto top = record("top"); top.goal() == Goal::Released && top.status.live()) {
    cloud.violations.emplace_back("P4: the release is never finished");
  }
}

void Trial::createIsRolledBack() {
  tell("the create of the top fails");
  constexpr std::array kBases{"", "onFailure: keep", "protected: true"};
  const std::string base = pick(kBases);
  const bool readyBefore = roll(3) == 0;
  const bool keeps = roll(4) == 0;
  declare(base, keeps ? "onFailure: keep" : "");
  if (readyBefore) {
    const std::vector first{manifests_.front()};
    finish("create the base", errands::create(first));
  }
  const bool spared = readyBefore || keeps || !base.empty();
  cloud.onMade = [&](ModelCloud::Object& object) {
    object.fails = object.mark.name == "default/top";
    if (spared) keep("base", kTtl, "the rollback spares it");
  };
  finish("create", errands::create(manifests_));
  cloud.onMade = [](ModelCloud::Object&) {};
  if (!spared) return expectEmpty("its batch has failed");
  if (record("top").phase() != (keeps ? Phase::Failed : Phase::Destroyed)) {
    cloud.violations.push_back("P4: the top is " + enumName(record("top").phase()));
  }
  // What was spared once stays, though the reason for that goes.
  finish("destroy top", errands::destroy("top"));
  finish("unprotect base", errands::protect("base", false));
  finish("resume", errands::resume());
}

void Trial::runEndsBetweenCommits() {
  tell("a run dies just after its outcome is committed");
  const std::string keeper = pick(kNames);
  const auto* keeps = "destructionPolicy: onTestSuccess";
  declare(keeper == "base" ? keeps : "", keeper == "top" ? keeps : "");
  startRun(5min);
  const bool passed = roll(2) == 0;
  workers.clear();
  finish("note the outcome",
         errands::noteOutcome(passed ? GroupOutcome::TestPassed : GroupOutcome::TestFailed));
  if (!passed) keep("base", kTtl, "a failed test keeps it, or its dependent");
  if (!passed) keep(keeper, kTtl, "a failed test keeps it");
  cutShort("resume", errands::resume());
  finish("resume", errands::resume());
  if (passed) return expectEmpty("its test has passed");
  if (keeper == "base" && record("top").status.live()) {
    cloud.violations.emplace_back("P5: the top is left, although its run has ended");
  }
  // What the run has kept stays, though its dependent goes.
  finish("abandon top", errands::amend("top", policy::Abandon{}));
  finish("resume", errands::resume());
}

void Trial::expiryMeetsDependent() {
  tell("a dependent has not heard that its dependency expires sooner");
  declare("ttl: 12h", "ttl: 12h");
  finish("create", errands::create(manifests_));
  cutShort("extend base", errands::extend("base", kTtl));
  wait(kTtl + 1min);
  const bool expired = record("base").status.overdue(timeline.now().wall);
  finish("resume", errands::resume());
  if (expired) expectEmpty("the base has expired");
}

void Trial::updatesAreKilled() {
  tell("updates to several sizes are killed, fail and overtake each other");
  declare("", "");
  finish("create", errands::create(manifests_));
  const auto ids = cloud.ids();
  for (const auto* name : kNames) keep(name, kForEver, "it is only being updated");
  const auto resize = [this](std::int64_t size) {
    for (auto& manifest : manifests_) {
      for (auto& part : manifest.resource.spec.config.at("parts").as_array()) {
        part.at("spec").at("size") = size;
      }
    }
    return fmt::format("update to {}", size);
  };

  cloud.fate = [this](const ModelCloud::Call&) {
    using enum ModelCloud::Fate;
    constexpr std::array kFaults{Throttled, Dropped, ReplyLost, Late, Late};
    return roll(3) == 0 ? pick(kFaults) : Normal;
  };
  for (auto rounds = 1 + roll(4); rounds > 0; --rounds) {
    const auto what = resize(static_cast<std::int64_t>(roll(4)) - 1);
    if (roll(3) == 0) {
      finish(what, errands::create(manifests_));
    } else {
      cutShort(what, errands::create(manifests_));
    }
    if (roll(8) == 0) reboot(pick(machines));
  }
  cloud.fate = [](const ModelCloud::Call&) { return ModelCloud::Fate::Normal; };
  const auto size = static_cast<std::int64_t>(roll(3));
  finish(resize(size), errands::create(manifests_));
  wait(kSettle);
  cloud.catchUp();

  if (cloud.ids() != ids) cloud.violations.emplace_back("P4: an update has changed the ids");
  if (record("top").phase() != Phase::Ready) cloud.violations.emplace_back("P4: it is not ready");
  for (const auto& object : cloud.objects) {
    if (object.size != size) cloud.violations.push_back("P4: the update has missed " + object.id);
  }
}

void Trial::declare(const std::string& base, const std::string& top) {
  const Random dice = [this] { return timeline.random(); };
  auto yaml = manifest("base", randomPartsYaml("base", dice), base);
  yaml += manifest("top", randomPartsYaml("top", dice), "dependsOn: [base], " + top);
  tell("{}", yaml);
  Problems problems;
  manifests_ = readManifests({{"trial.yaml", yaml}}, {}, problems);
  if (!problems.empty()) throw std::invalid_argument(problems.front().text());
}

void Trial::startRun(Duration length, Duration heartbeat) {
  start("run", errands::steadyRun(manifests_, heartbeat, length));
  runFor(kPatience, [this] {
    const auto top = disk->store->latest("default", "top");
    return top && top->phase() != Phase::Pending && top->phase() != Phase::Creating;
  });
}

void Trial::cutShort(const std::string& what, errands::Errand errand, Disk* other) {
  start(what, std::move(errand), other);
  pause();
  tell("all workers are killed");
  workers.clear();
}

void Trial::tidyUp(Disk* other) {
  if (roll(2) == 0) return finish("resume", errands::resume(), other);
  finish("sweep", errands::sweep(cloud, std::nullopt), other);
}

void Trial::wait(Duration time) {
  runFor(time, [] { return false; });
}

void Trial::keep(const std::string& name, Duration time, const std::string& why) {
  auditor.expectKept(record(name).uid, timeline.elapsed() + time, why);
}

void Trial::expectEmpty(const std::string& why) {
  if (broken()) return;
  for (const auto& id : cloud.ids()) {
    cloud.violations.push_back(fmt::format("P5: {} is left, although {}", id, why));
  }
}

Record Trial::record(const std::string& name) const {
  return disk->store->latest("default", name).value();
}

}  // namespace bivy::sim
