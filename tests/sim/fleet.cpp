#include "tests/sim/fleet.hpp"

namespace bivy::sim {

Fleet::Fleet(std::uint64_t seed) : timeline(seed), cloud(timeline), auditor(cloud, timeline) {
  cloud.onMutation = [this](const ModelCloud::Call& call, const std::string& uid) {
    auditor.onMutation(call, uid, *current_, *disk);
  };
}

Worker& Fleet::start(const std::string& what, errands::Errand errand, bool withState) {
  const auto id = ++lastWorker_;
  const auto machine = roll(machines.size());
  tell("worker {} on machine {}: {}", id, machine, what);
  auto& worker =
      workers.emplace_back(timeline, machines[machine], cloud, withState ? *disk : emptyDisk, id);
  worker.errand = std::move(errand);
  worker.services.onEvent = [this, id](const Event& event) {
    tell("  worker {}: {} {} {} {}", id, event.resource, event.part, enumName(event.type),
         event.message);
  };
  return worker;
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
