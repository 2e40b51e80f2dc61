#include "agents/kube/controller/controller.hpp"

#include "agents/kube/controller/election.hpp"
#include "agents/kube/controller/kueue.hpp"
#include "agents/kube/controller/reconciler.hpp"
#include "agents/kube/gates/gates.hpp"
#include "agents/kube/pools/pools.hpp"
#include "agents/kube/work_queue.hpp"
#include "core/host/call_host.hpp"

#include <latch>
#include <thread>

namespace bivy::pods {
namespace {

/// This delay lets a burst of changes share one reconciliation.
constexpr Duration kDebounce = 20ms;
constexpr Duration kTick = 200ms;
constexpr Duration kLongestBackoff = 30s;

/// Sends a write only while this process leads, and so not after a long freeze or partition.
class LeaderHost final : public Host {
 public:
  LeaderHost(Host& inner, const Election& election) : inner_(inner), election_(election) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    if (!request.mutating || election_.leading()) return inner_.send(request);
    return refuse(ErrorClass::Transient, "{}: not sent, as the lead is in doubt",
                  request.operation);
  }
  void log(LogLevel level, std::string_view text) override { inner_.log(level, text); }
  Time now() override { return inner_.now(); }
  void pause(Duration duration) override { inner_.pause(duration); }
  bool cancelled() override { return inner_.cancelled(); }

 private:
  Host& inner_;
  const Election& election_;
};

struct RetryState {
  LastHeartbeat heartbeat;
  int failures = 0;
};

/// Reconciles one uid at a time, which is what makes admission safe.
[[noreturn]] void serve(const Context& context, WorkQueue<std::string>& queue) {
  std::map<std::string, RetryState> states;
  for (;;) {
    const auto uid = queue.take().value();
    auto& state = states[uid];
    RequeueAfter requeue;
    const auto outcome = [&]() -> Result<> {
      try {
        return reconcile(context, uid, state.heartbeat, requeue);
      } catch (const std::exception& exception) {
        return fail(ErrorClass::Fatal, "{}", exception.what());
      }
    }();
    if (outcome) {
      state.failures = 0;
    } else if (lostRace(outcome.error())) {
      requeue.within(kTick);
    } else {
      log(LogLevel::Warning, fmt::format("{}: {}", uid, outcome.error().text()));
      // While the API server was away, no agent could show that it is alive.
      state = {.failures = std::min(state.failures + 1, 10)};
      requeue.within(std::min(kTick * (1 << state.failures), kLongestBackoff));
    }
    if (requeue.after) queue.add(uid, *requeue.after);
    if (!requeue.after) states.erase(uid);
  }
}

[[noreturn]] void lead(const kube::Client& client, Runtime& runtime, const Settings& settings,
                       Providers& providers) {
  WorkQueue<std::string> queue;
  Index index(settings, [&](const std::string& uid) { queue.add(uid, kDebounce); });
  std::latch listed(4);
  const auto watch = [&](const kube::Type& type, const kube::Query& query, auto changed) {
    follow(client, type, query, std::bind_front(changed, &index), [&, first = true]() mutable {
      if (std::exchange(first, false)) listed.count_down();
    });
  };
  const kube::Query agentJobs{.labels = kTaskLabel, .metadataOnly = true};
  const kube::Query standalonePods{.labels = kStandaloneLabel, .metadataOnly = true};
  const std::array threads{
      std::jthread([&] { watch(kResources, {}, &Index::resourceChanged); }),
      std::jthread([&] { watch(kube::kSecrets, {.metadataOnly = true}, &Index::secretChanged); }),
      std::jthread([&] { watch(kube::kJobs, agentJobs, &Index::jobChanged); }),
      std::jthread([&] { watch(kube::kPods, standalonePods, &Index::podChanged); }),
      std::jthread([&] { gates::run(client); }),
      std::jthread([&] { runPools({client, runtime, settings, providers}); }),
  };
  listed.wait();
  serve({client, runtime, settings, index}, queue);
}

}  // namespace

void runController(const kube::Cluster& cluster, Http& http, Runtime& runtime,
                   const Settings& settings, Providers& providers, const std::string& identity,
                   const std::atomic<bool>& interrupted) {
  CallHost host(http, runtime, {.sendBy = Instant::max()});
  const kube::Client candidate(host, cluster);
  Election election(candidate, runtime, settings, identity);
  LeaderHost leaderHost(host, election);
  const kube::Client client(leaderHost, cluster);

  std::thread leader;
  log(LogLevel::Info, identity + " is waiting for the lead");
  while (!interrupted && !election.deposed()) {
    if (const auto stepped = election.step(); !stepped && !lostRace(stepped.error())) {
      log(LogLevel::Warning, stepped.error().text());
    }
    if (election.leading() && !leader.joinable()) {
      log(LogLevel::Info, "leading");
      leader = std::thread([&] { lead(client, runtime, settings, providers); });
    }
    const auto next = runtime.now().boot + election.interval();
    while (!interrupted && runtime.now().boot < next) host.pause(kTick);
  }
  election.resign();
  if (election.deposed()) log(LogLevel::Warning, "another controller has taken the lead");
  std::_Exit(election.deposed() ? 1 : 0);
}

}  // namespace bivy::pods
