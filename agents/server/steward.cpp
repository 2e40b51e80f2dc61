#include "agents/server/steward.hpp"

#include "core/engine/recovery.hpp"
#include "core/host/log.hpp"

namespace bivy::server {
namespace {

/// Requests that come meanwhile wait for the next commit, so that the engine gets its turn.
constexpr Duration kLongestGroup = 20ms;
/// How often expiries and retries are looked at.
constexpr Duration kRound = 250ms;
/// A look for what other processes have left reads every live record, so it gets only a small share
/// of the time.
constexpr Duration kTakeUpPause = 1s;
constexpr int kTakeUpPauseFactor = 20;
/// How long the store's log may keep the secrets of a resource that has ended.
constexpr Duration kPurgePause = 2s;
/// So long a request that kept killing the server stays refused, counted at each start.
constexpr Duration kRequestBan = 1h;

void logEntry(const Entry& entry) {
  const auto& [time, type, resource, part, message] = entry.event;
  if (type == EventType::Requested) return;  // The audit line has more.
  const bool trouble = type == EventType::Failed || type == EventType::Blocked;
  JsonObject fields{{"event", enumName(type)},
                    {"namespace", entry.namespaceName},
                    {"resource", resource},
                    {"uid", entry.uid}};
  if (!part.empty()) fields["part"] = part;
  log(trouble        ? LogLevel::Warning
      : part.empty() ? LogLevel::Info
                     : LogLevel::Debug,
      message.empty() ? enumName(type) : message, std::move(fields));
}

}  // namespace

Steward::Steward(const Commons& commons, std::unique_ptr<SqlStore> store, Listener listener)
    : desk_(commons, std::move(store), commons.settings.threads),
      engine_(desk_.services,
              {.laneOf = [this](const std::string& uid) { return desk_.ledger.namespaceOf(uid); },
               // A namespace whose cloud hangs leaves some threads to the others.
               .callsPerLane = commons.settings.threads * 3 / 4,
               .onTurn = [this](const Job& job) { settleDebt(job); }}),
      listener_(std::move(listener)),
      announced_(desk_.ledger.head()) {
  desk_.store->database().runScript("PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000");
}

void Steward::submit(const std::string& account, Commit commit, Done done) {
  std::unique_lock lock(mutex_);
  if (draining_) {
    lock.unlock();
    return done(Refusal{Code::UNAVAILABLE, "the server is stopping; nothing was changed"});
  }
  if (queue_.empty()) desk_.runtime->nudge();
  queue_.push(account, {account, std::move(commit), std::move(done)});
}

void Steward::run(const std::atomic<bool>& stop) {
  recover();
  while (!stop) turn();
}

bool Steward::drain(Duration patience) {
  {
    const std::lock_guard lock(mutex_);
    draining_ = true;
  }
  engine_.close({ErrorClass::Transient, "the server is stopping, and goes on at its next start"});
  const auto deadline = desk_.runtime->now().boot + patience;
  // Nobody else touches the queue any more.
  while (!engine_.idle() || !queue_.empty() || !unsettled_.empty()) {
    if (desk_.runtime->now().boot >= deadline) return false;
    turn();
  }
  return true;
}

void Steward::recover() {
  auto& store = *desk_.store;
  engine_.attend(desk_.ledger.owed(), Goal::Create);
  takeUpLeftovers();

  auto& crashLog = desk_.commons.crashLog;
  crashLog.forget([&](const std::string& subject, Time struckAt) {
    const auto record = store.get(subject);
    return !(record && record->status.live()) && struckAt + kRequestBan < desk_.now();
  });
  for (const auto& [subject, verb] : crashLog.setAside()) {
    const auto record = store.get(subject);
    log(LogLevel::Warning,
        fmt::format("set aside: `{}` for {} kept killing the server", verb,
                    record ? record->qualifiedName() : "the request or plugin " + subject));
  }
}

/// Takes up what an earlier server has left, or a `bivy` command that shares the store.
void Steward::takeUpLeftovers() {
  auto& store = *desk_.store;
  const auto began = desk_.runtime->now().boot;
  const auto commits = desk_.ledger.foreignCommits();
  Unfinished work;
  std::ignore = store.atomically([&]() -> Result<> {
    work = takeUpUnfinished(store, std::nullopt, desk_.now(), Continuity::SameRequests);
    std::erase_if(work.creates, [this](const auto& uid) { return desk_.ledger.isOwed(uid); });
    for (const auto& uid : work.creates) desk_.ledger.setOwed(uid, true);
    return {};
  });
  for (const auto& uid : work.creates) pursue(uid, Goal::Create);
  for (const auto& uid : work.others) {
    // Work that has halted keeps its pause.
    if (engine_.atWorkOn(uid) || !retries_.errorOf(uid)) pursue(uid, Goal::Serve);
  }

  foreignCommits_ = commits;
  othersAtWork_ = !work.busy.empty() || !work.inLiveRuns.empty();
  const auto now = desk_.runtime->now().boot;
  nextTakeUp_ = now + std::max(kTakeUpPause, kTakeUpPauseFactor * (now - began));
}

/// A store that fails stops the work but not the server, which goes on once the disk has room.
void Steward::turn() {
  std::ignore = attempt([this] { commitRequests(); });
  std::ignore = attempt([this] { keepTime(); });
  std::ignore = attempt([this] { engine_.step(); });
  noteOutcomes();
  unsettled_.remove_if([](Request& request) {
    bool settled = true;
    const auto refusal = attempt([&] { settled = request.sequel.settled(); });
    if (settled) request.done(refusal);
    return settled;
  });
  std::ignore = attempt([this] { announce(); });
}

std::optional<Steward::Request> Steward::takeRequest() {
  const std::lock_guard lock(mutex_);
  auto request = queue_.take();
  if (request) queue_.finish(request->account);
  return request;
}

void Steward::commitRequests() {
  auto first = takeRequest();
  if (!first) return;
  auto& store = *desk_.store;
  std::list<Request> group;
  group.push_back(std::move(*first));

  const auto commit = [&](Request& request) -> Result<> {
    try {
      request.sequel = request.commit(*this);
      return {};
    } catch (Refusal& refusal) {
      request.refusal = std::move(refusal);
      return refuse(ErrorClass::Invalid, "refused");
    }
  };
  const auto failure = attempt([&] {
    std::ignore = store.atomically([&]() -> Result<> {
      const auto deadline = desk_.runtime->now().boot + kLongestGroup;
      while (true) {
        std::ignore = store.atomically([&] { return commit(group.back()); });
        auto next = desk_.runtime->now().boot < deadline ? takeRequest() : std::nullopt;
        if (!next) return {};
        group.push_back(std::move(*next));
      }
    });
  });
  desk_.runtime->nudge();  // More may be waiting.

  for (auto& request : group) {
    if (failure) request.refusal = failure;
    if (!request.refusal) {
      for (const auto& uid : request.sequel.create) pursue(uid, Goal::Create);
      for (const auto& uid : request.sequel.attend) pursue(uid, Goal::Serve);
    }
    if (!request.refusal && request.sequel.settled) {
      unsettled_.push_back(std::move(request));
    } else {
      request.done(request.refusal);
    }
  }
}

/// Whatever goes wrong, work that was accepted is not forgotten.
void Steward::pursue(const std::string& uid, Goal goal) {
  if (attempt([&] { engine_.attend({uid}, goal); })) retryLater(uid, std::nullopt);
}

void Steward::retryLater(const std::string& uid, std::optional<Error> error) {
  retries_.add(uid, std::move(error), desk_.runtime->now().boot, desk_.runtime->random());
}

void Steward::keepTime() {
  const auto now = desk_.runtime->now();
  if (draining_ || now.boot < nextRound_) return;
  nextRound_ = now.boot + kRound;

  for (const auto& uid : retries_.takeDue(now.boot)) {
    if (attempt([&] { retry(uid); })) retryLater(uid, std::nullopt);
  }
  if (const auto overdue = desk_.ledger.overdue(now.wall); !overdue.empty()) {
    for (const auto& uid : expireOverdue(*desk_.store, overdue, now.wall)) pursue(uid, Goal::Serve);
  }
  if (now.boot >= nextTakeUp_ &&
      (othersAtWork_ || desk_.ledger.foreignCommits() != foreignCommits_)) {
    takeUpLeftovers();
  }
  if (now.boot >= nextPurge_) {
    nextPurge_ = now.boot + kPurgePause;
    desk_.store->purgeLog();
  }
}

void Steward::retry(const std::string& uid) {
  const auto record = desk_.store->get(uid);
  if (!record) return retries_.remove(uid);
  if (const auto& deletion = record->requests.deletion) retries_.setDeletion(uid, deletion->time);
  if (desk_.ledger.isOwed(uid)) {
    // Those that halted with it would otherwise wait out pauses of their own.
    for (const auto& member : desk_.store->listBatch(record->requests.batch)) {
      if (desk_.ledger.isOwed(member.uid)) engine_.attend({member.uid}, Goal::Create);
    }
  }
  engine_.attend({uid});
}

/// Inside the transaction that ends a create, so that no restart runs it a second time.
void Steward::settleDebt(const Job& job) {
  const auto& record = job.record();
  if (!job.outcome() || !(job.creating() || record.leaving())) return;
  const auto lost = [&](const std::string& name) {
    const auto dependency = desk_.store->findLive(record.namespaceName(), name);
    return !dependency ||
           (dependency->phase() != Phase::Ready && !desk_.ledger.isOwed(dependency->uid));
  };
  if (job.outcome()->ending != Ending::Halted || record.leaving() ||
      std::ranges::any_of(record.spec().dependsOn, lost)) {
    desk_.ledger.setOwed(record.uid, false);
  }
}

void Steward::noteOutcomes() {
  for (const auto& entry : engine_.takeOutcomes()) {
    const auto& uid = entry.first;
    bool again = entry.second.ending == Ending::Halted;
    if (attempt([&] { again = again || desk_.ledger.isOwed(uid); }) || again) {
      retryLater(uid, entry.second.error);
    } else {
      retries_.remove(uid);
    }
  }
}

void Steward::announce() {
  const auto head = desk_.ledger.head();
  if (head == announced_) return;
  const auto entries = desk_.ledger.entries("", announced_, head);
  announced_ = head;
  std::ranges::for_each(entries, logEntry);
  listener_(entries);
}

}  // namespace bivy::server
