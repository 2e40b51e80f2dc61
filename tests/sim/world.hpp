#pragma once

#include "core/engine/admission.hpp"
#include "core/engine/engine.hpp"
#include "core/engine/sweep.hpp"
#include "core/store/sqlite_store.hpp"
#include "tests/sim/model_cloud.hpp"
#include "tests/sim/scenario.hpp"

#include <gmock/gmock.h>

namespace bivy::sim {

using Fate = ModelCloud::Fate;

/// One real engine and store, on virtual time against the model cloud, for scripted tests.
class World {
 public:
  explicit World(std::uint64_t seed = 1, std::unique_ptr<Store> chosen = openMemoryStore())
      : runtime(seed), cloud(runtime) {
    use(std::move(chosen));
    cloud.onMutation = [this](const auto& call, const auto& uid) { checkIntent(call, uid); };
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() { EXPECT_THAT(cloud.violations, testing::IsEmpty()); }

  void use(std::unique_ptr<Store> chosen) {
    store = std::move(chosen);
    services.emplace(Services{*store, cloud, runtime});
    crash();
  }

  /// The process dies, and the calls that have not reached the cloud die with it.
  void crash() {
    runtime.dropCalls();
    engine.emplace(*services);
  }

  Admission startCreate(const std::string& yaml, const CreateOptions& options = {}) {
    Problems problems;
    const auto manifests = readManifests({{"test.yaml", yaml}}, {}, problems);
    if (!problems.empty()) throw std::invalid_argument(problems.front().text());
    auto admission = admit(*services, manifests, options);
    engine->create(uidsOf(admission.admitted));
    return admission;
  }

  void create(const std::string& yaml, const CreateOptions& options = {}) {
    const auto admission = startCreate(yaml, options);
    if (!admission.problems.empty()) throw std::invalid_argument(admission.problems.front().text());
    run();
  }

  void startDestroy(const std::string& name) {
    engine->attend(requestDeletion(*store, {record(name).uid}, {.cascade = true}, now()).value());
  }

  void destroy(const std::string& name) {
    startDestroy(name);
    run();
  }

  /// Sees a change to the requests of `name` through.
  void serve(const std::string& name) {
    engine->attend({record(name).uid});
    run();
  }

  void resume() {
    const auto work = findBacklog(*store, std::nullopt, now());
    spareWhatIsReady(*store, work.creates);
    engine->attend(work.others);
    engine->create(work.creates);
    run();
  }

  /// Returns what it could not list or remove.
  std::vector<Blocker> sweep(Selection selection = {}) {
    sweeping_ = true;
    Sweep sweeper(*services, *engine, cloud, {.selection = std::move(selection), .remove = true});
    while (!sweeper.finished() || !engine->idle()) {
      sweeper.step();
      engine->step();
    }
    sweeping_ = false;
    return sweeper.blockers();
  }

  void runUntil(const std::function<bool()>& stop) {
    const auto deadline = runtime.elapsed() + 3h;
    while (!engine->idle() && !stop()) {
      if (runtime.elapsed() > deadline) throw std::runtime_error("the engine never came to rest");
      engine->step();
    }
  }

  void run() {
    runUntil([] { return false; });
  }

  /// Stops as soon as the cloud has seen that call, before its answer is back.
  void runUntilCall(const std::string& verb, const std::string& subject = "") {
    const auto before = cloud.timesOf(verb, subject).size();
    runUntil([&] { return cloud.timesOf(verb, subject).size() > before; });
  }

  /// Gives the next `times` such calls that fate.
  void inject(Fate fate, const std::string& verb, int times = 1, const std::string& subject = "") {
    cloud.fate = [=](const ModelCloud::Call& call) mutable {
      const bool hit = call.verb == verb && (subject.empty() || call.subject == subject);
      return hit && times-- > 0 ? fate : Fate::Normal;
    };
  }

  Time now() const { return runtime.now().wall; }
  Record record(const std::string& name) const { return store->latest("default", name).value(); }
  Phase phase(const std::string& name) const { return record(name).phase(); }
  Outcome outcome(const std::string& name) const { return engine->outcomes().at(record(name).uid); }

  VirtualRuntime runtime;
  ModelCloud cloud;
  std::unique_ptr<Store> store;
  std::optional<Services> services;
  std::optional<Engine> engine;

 private:
  void checkIntent(const ModelCloud::Call& call, const std::string& uid) const {
    if (sweeping_) return;  // A sweep keeps its intents in memory.
    const auto status = store->get(uid).value().status;
    const auto journal = store->journal(uid);
    const bool intended = std::ranges::any_of(journal.parts(), [&](const auto& entry) {
      const auto& [key, part] = entry;
      if (call.verb == "destroy") return part.id == call.subject && part.removals.inFlight;
      if (call.verb == "update")
        return key == call.subject && part.updates.value_or(Calls{}).inFlight;
      return key == call.subject && (call.verb == "create" ? part.creates : part.retags).inFlight;
    });
    EXPECT_TRUE(status.startedAt && status.scope && intended) << call.verb << ' ' << call.subject;
  }

  bool sweeping_ = false;
};

}  // namespace bivy::sim
