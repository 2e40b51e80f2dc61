#include "tests/sim/fleet.hpp"

namespace bivy::sim {

Fleet::Fleet(std::uint64_t seed) : timeline(seed), cloud(timeline), auditor(cloud, timeline) {
  cloud.onMutation = [this](const ModelCloud::Call& call, const std::string& uid) {
    auditor.onMutation(call, uid, *current_, *disk);
  };
}

Worker& Fleet::start(const std::string& what, errands::Errand errand, Disk* other) {
  const auto id = ++lastWorker_;
  const auto machine = roll(machines.size());
  tell("worker {} on machine {}: {}", id, machine, what);
  auto& worker = workers.emplace_back(timeline, machines[machine], cloud,
                                      other != nullptr ? *other : *disk, id);
  worker.errand = std::move(errand);
  worker.services.onEvent = [this, id](const Event& event) {
    tell("  worker {}: {} {} {} {}", id, event.resource, event.part, enumName(event.type),
         event.message);
  };
  return worker;
}

void Fleet::finish(const std::string& what, errands::Errand errand, Disk* other) {
  if (broken()) return;
  start(what, std::move(errand), other);
  runFor(kPatience, [this] { return workers.empty(); });
  if (!broken() && !workers.empty()) cloud.violations.push_back("P4: no end to " + what);
}

void Fleet::pause() {
  const auto calls = cloud.calls.size() + 1 + roll(12);
  const auto commits = disk->commits + 1 + static_cast<int>(roll(6));
  switch (roll(3)) {
    case 0:
      return runFor(2 * kSettle, [&] { return cloud.calls.size() >= calls; });
    case 1:
      return runFor(2 * kSettle, [&] { return disk->commits >= commits; });
    default:
      return runFor(Duration(roll(std::uint64_t{1} << (10 + roll(8)))), [] { return false; });
  }
}

void Fleet::setClock(Machine& machine) {
  const auto most = cloud.tellsTime && roll(2) == 0 ? Duration(2h) : kMostSkew;
  machine.skew = Duration(roll(2 * most.count())) - most;
  tell("machine {} is {} ms ahead", &machine - machines.data(), machine.skew.count());
}

void Fleet::letReadsLag() {
  cloud.lag = [this, odds = 1 + roll(6)] {
    if (roll(odds) != 0) return Duration();
    return roll(2) == 0 ? kSettle - 1ms : Duration(roll(kSettle.count()));
  };
}

void Fleet::stallInside(Worker& worker, Duration time) {
  tell("worker {} stalls for {} in its step", worker.store.self(), formatDuration(time));
  worker.stalledUntil = Duration::max();
  runFor(time, [] { return false; });
  worker.stalledUntil = timeline.elapsed();
  current_ = &worker;
}

void Fleet::kill(const Worker& worker) {
  tell("worker {} ends", worker.store.self());
  workers.remove_if([&](const Worker& each) { return &each == &worker; });
}

void Fleet::reboot(Machine& machine) {
  tell("machine {} reboots", &machine - machines.data());
  workers.remove_if([&](const Worker& each) { return &each.runtime.machine() == &machine; });
  timeline.pass(1ms);
  machine.bootedAt = timeline.elapsed();
}

void Fleet::loseState() {
  tell("the state is lost");
  workers.clear();
  disk = std::make_unique<Disk>();
  ++generation_;
}

void Fleet::runFor(Duration time, const std::function<bool()>& enough) {
  const auto end = timeline.elapsed() + time;
  const auto nextTurn = [](const Worker& worker) {
    return std::max(worker.runtime.wakeAt(), worker.stalledUntil);
  };
  while (timeline.elapsed() < end && !broken() && !enough()) {
    const auto next = std::ranges::min_element(workers, {}, nextTurn);
    const auto turn = next == workers.end() ? end : std::min(end, nextTurn(*next));
    timeline.pass(std::max(turn - timeline.elapsed(), 1ms));
    cloud.catchUp();
    if (turn < end) step(*next);
    auditor.afterStep(*disk);
  }
}

void Fleet::step(Worker& worker) {
  current_ = &worker;
  cloud.account = worker.account;
  // Those who share a journal delete as one.
  cloud.caller = worker.sweep ? worker.store.self() : -generation_;
  // A worker that is always due must not keep the others from their turns.
  worker.stalledUntil = timeline.elapsed();
  try {
    if (worker.step()) return;
    if (worker.named && worker.sweep->blockers().empty()) auditor.expectGone(*worker.named);
  } catch (const Crash&) {
    tell("a crash at a write");
  } catch (const StoreError&) {
    tell("a write failed");
  }
  kill(worker);
}

}  // namespace bivy::sim
