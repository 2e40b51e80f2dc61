#pragma once

#include "agents/server/pools.hpp"
#include "agents/server/readers.hpp"
#include "agents/server/retries.hpp"
#include "agents/server/runs.hpp"
#include "core/engine/engine.hpp"

#include <atomic>
#include <list>

namespace bivy::server {

/// The work that follows the commit of a request.
struct FollowUp {
  Uids create;
  Uids attend;
  /// If set, the answer waits until this returns true or throws a Refusal.
  std::function<bool()> settled;
};

/// The one thread that writes. It commits requests in groups, runs the engine, retries what has
/// halted, destroys what has expired and keeps the pools full.
class Writer {
 public:
  /// Writes a request to the store, or throws a Refusal.
  using Commit = std::function<FollowUp(Writer&)>;
  /// Receives each event once it is committed, whichever process wrote it.
  using Listener = std::function<void(const std::vector<Entry>&)>;

  Writer(const SharedContext& server, std::unique_ptr<Store> store, Readers& cloudReaders,
         Metrics& metrics, Listener listener);

  /// Any thread may submit. `done` is called after the commit is durable, or has failed.
  void submit(const std::string& account, Commit commit, Done done);

  /// Resumes unfinished work, and serves until `stop` is set.
  void run(const std::atomic<bool>& stop);
  /// Refuses new requests, and waits for running plugin calls. Returns false on timeout.
  bool drain(Duration timeout);

  // Only the writer's own thread may call these, as in a `Commit` or a `FollowUp`.
  ThreadContext& context() { return context_; }
  Engine& engine() { return engine_; }
  Runs& runs() { return runs_; }
  Pools& pools() { return pools_; }
  Metrics& metrics() { return metrics_; }
  /// Passes work that has been committed to the engine. What cannot start is retried later.
  void startWork(const Uids& creates, const Uids& others);
  bool draining() const { return draining_; }
  /// Whether work on a resource is under way or about to start, and has not halted.
  bool working(const std::string& uid) const {
    return (engine_.atWorkOn(uid) || retries_.contains(uid)) && !haltReason(uid);
  }
  /// Whether this turn has announced events of a resource.
  bool hasNewEvents(const std::string& uid) const { return eventful_.contains(uid); }

  /// Returns why the latest work on a resource halted, if it did. Any thread may ask.
  std::optional<Error> haltReason(const std::string& uid) const { return retries_.errorOf(uid); }

 private:
  struct Request {
    std::string account;
    Commit commit;
    Done done;
    FollowUp followUp;
    std::optional<Refusal> refusal;
  };

  void recover();
  void reconcileStore();
  void turn();
  std::optional<Request> takeRequest();
  void commitRequests();
  void retryLater(const std::string& uid, std::optional<Error> error);
  void runTimers();
  void noteOutcomes();
  void retry(const std::string& uid);
  void announce();

  ThreadContext context_;
  Engine engine_;
  Listener listener_;
  Retries retries_;
  Runs runs_;
  Metrics& metrics_;
  Pools pools_;

  std::mutex mutex_;
  FairQueue<Request> queue_{1};
  bool draining_ = false;

  std::list<Request> unsettled_;
  Revision announced_;
  std::set<std::string> eventful_;
  Instant nextTimerRun_;
  Instant nextPurge_;
  /// What the latest `reconcileStore` saw. A process that was busy then may die without a commit.
  std::int64_t storeVersion_ = 0;
  bool othersBusy_ = false;
  Instant nextReconcile_;
};

}  // namespace bivy::server
