#include "agents/server/writer.hpp"

#include "core/host/log.hpp"

namespace bivy::server {
namespace {

/// A group commit takes requests for this long, so that the engine gets its turn.
constexpr Duration kLongestGroup = 20ms;
/// The writer checks expiries and retries at this interval.
constexpr Duration kTimerInterval = 250ms;
/// `reconcileStore` reads every live record, so it gets only a small share of the time.
constexpr Duration kReconcilePause = 1s;
constexpr int kReconcilePauseFactor = 20;
/// The store's log may keep the secrets of an ended resource for this long.
constexpr Duration kPurgePause = 2s;
/// A request that kept killing the server stays refused for this long, checked at each start.
constexpr Duration kRequestBan = 1h;

void logEntry(const Entry& entry) {
  const auto& [time, type, resource, part, message, space, after] = entry.event;
  if (type == EventType::Requested) return;  // The audit log has this event.
  const bool warning = type == EventType::Failed || type == EventType::Blocked;
  JsonObject fields{{"event", enumName(type)},
                    {"namespace", entry.namespaceName},
                    {"resource", resource},
                    {"uid", entry.uid}};
  if (!part.empty()) fields["part"] = part;
  log(warning        ? LogLevel::Warning
      : part.empty() ? LogLevel::Info
                     : LogLevel::Debug,
      message.empty() ? enumName(type) : message, std::move(fields));
}

}  // namespace

Writer::Writer(const SharedContext& server, std::unique_ptr<Store> store, Readers& cloudReaders,
               Metrics& metrics, Listener listener)
    : context_(server, std::move(store), server.settings.threads),
      // A namespace whose cloud hangs leaves some threads to the others.
      engine_(context_.services, server.settings.threads * 3 / 4),
      listener_(std::move(listener)),
      runs_(*context_.store, server.settings),
      metrics_(metrics),
      pools_(*this, cloudReaders),
      announced_(context_.events.head()) {}

void Writer::submit(const std::string& account, Commit commit, Done done) {
  std::unique_lock lock(mutex_);
  if (draining_) {
    lock.unlock();
    return done(Refusal{Code::UNAVAILABLE, "the server is stopping; nothing was changed"});
  }
  if (queue_.empty()) context_.runtime->nudge();
  queue_.push(account, {account, std::move(commit), std::move(done)});
}

void Writer::run(const std::atomic<bool>& stop) {
  recover();
  while (!stop) turn();
}

bool Writer::drain(Duration timeout) {
  {
    const std::lock_guard lock(mutex_);
    draining_ = true;
  }
  engine_.close({ErrorClass::Transient, "the server is stopping, and goes on at its next start"});
  const auto deadline = context_.runtime->now().boot + timeout;
  // Nobody else touches the queue any more.
  while (!engine_.idle() || !queue_.empty() || !unsettled_.empty()) {
    if (context_.runtime->now().boot >= deadline) return false;
    turn();
  }
  return true;
}

void Writer::recover() {
  auto& store = *context_.store;
  runs_.recover();
  reconcileStore();

  auto& crashLog = context_.server.crashLog;
  crashLog.forget([&](const std::string& subject, Time struckAt) {
    const auto record = store.get(subject);
    return !(record && record->status.live()) && struckAt + kRequestBan < context_.now();
  });
  for (const auto& [subject, verb] : crashLog.setAside()) {
    const auto record = store.get(subject);
    log(LogLevel::Warning,
        fmt::format("set aside: `{}` for {} kept killing the server", verb,
                    record ? record->qualifiedName() : "the request or plugin " + subject));
  }
}

/// Starts the work that an earlier server, or a `bivy` command that shares the store, has left.
void Writer::reconcileStore() {
  const auto began = context_.runtime->now().boot;
  const auto version = context_.store->pollChanges();
  // Pools come first, so that no member is resumed that its pool no longer wants.
  pools_.tendAll();
  auto backlog = findBacklog(*context_.store, std::nullopt, context_.now());
  // Work that has halted keeps its pause.
  for (auto* uids : {&backlog.creates, &backlog.others}) {
    std::erase_if(*uids,
                  [this](const auto& uid) { return !engine_.atWorkOn(uid) && haltReason(uid); });
  }
  startWork(backlog.creates, backlog.others);

  storeVersion_ = version;
  othersBusy_ = !backlog.busy.empty() || backlog.anyRunAlive;
  const auto now = context_.runtime->now().boot;
  nextReconcile_ = now + std::max(kReconcilePause, kReconcilePauseFactor * (now - began));
}

/// A store that fails stops the work but not the server, which goes on once the disk has room.
void Writer::turn() {
  std::ignore = attempt([this] { commitRequests(); });
  std::ignore = attempt([this] { runTimers(); });
  std::ignore = attempt([this] { engine_.step(); });
  noteOutcomes();
  std::ignore = attempt([this] { announce(); });
  if (!draining_) pools_.step();
  unsettled_.remove_if([](Request& request) {
    bool settled = true;
    const auto refusal = attempt([&] { settled = request.followUp.settled(); });
    if (settled) request.done(refusal);
    return settled;
  });
}

std::optional<Writer::Request> Writer::takeRequest() {
  const std::lock_guard lock(mutex_);
  auto request = queue_.take();
  if (request) queue_.finish(request->account);
  return request;
}

void Writer::commitRequests() {
  auto first = takeRequest();
  if (!first) return;
  auto& store = *context_.store;
  std::list<Request> group;
  group.push_back(std::move(*first));

  const auto commit = [&](Request& request) -> Result<> {
    try {
      request.followUp = request.commit(*this);
      return {};
    } catch (Refusal& refusal) {
      request.refusal = std::move(refusal);
      return refuse(ErrorClass::Invalid, "refused");
    }
  };
  const auto failure = attempt([&] {
    store.commit([&] {
      const auto deadline = context_.runtime->now().boot + kLongestGroup;
      while (true) {
        std::ignore = store.atomically([&] { return commit(group.back()); });
        auto next = context_.runtime->now().boot < deadline ? takeRequest() : std::nullopt;
        if (!next) return;
        group.push_back(std::move(*next));
      }
    });
  });
  context_.runtime->nudge();  // More requests may be waiting.

  FollowUp all;
  for (auto& request : group) {
    if (failure) request.refusal = failure;
    if (request.refusal) continue;
    std::ranges::move(request.followUp.create, std::back_inserter(all.create));
    std::ranges::move(request.followUp.attend, std::back_inserter(all.attend));
  }
  for (const auto* uids : {&all.create, &all.attend}) {
    for (const auto& uid : *uids) retries_.clearError(uid);
  }
  startWork(all.create, all.attend);
  for (auto& request : group) {
    if (!request.refusal && request.followUp.settled) {
      unsettled_.push_back(std::move(request));
    } else {
      request.done(request.refusal);
    }
  }
}

void Writer::startWork(const Uids& creates, const Uids& others) {
  const auto failure = attempt([&] {
    // One read transaction takes the store's locks once for all records.
    context_.store->snapshot([&] {
      engine_.create(creates);
      engine_.attend(others);
    });
  });
  if (!failure) return;
  for (const auto* uids : {&creates, &others}) {
    for (const auto& uid : *uids) retryLater(uid, std::nullopt);
  }
}

void Writer::retryLater(const std::string& uid, std::optional<Error> error) {
  retries_.add(uid, std::move(error), context_.runtime->now().boot, context_.runtime->random());
}

void Writer::runTimers() {
  const auto now = context_.runtime->now();
  if (draining_ || now.boot < nextTimerRun_) return;
  nextTimerRun_ = now.boot + kTimerInterval;

  for (const auto& uid : retries_.takeDue(now.boot)) {
    if (attempt([&] { retry(uid); })) retryLater(uid, std::nullopt);
  }
  if (const auto overdue = context_.store->list({.overdueAt = now.wall}); !overdue.empty()) {
    startWork({}, applyPolicy(*context_.store, uidsOf(overdue), now.wall));
  }
  if (now.boot >= nextReconcile_ &&
      (othersBusy_ || context_.store->pollChanges() != storeVersion_)) {
    reconcileStore();
  }
  if (now.boot >= nextPurge_) {
    nextPurge_ = now.boot + kPurgePause;
    context_.store->purgeSecrets();
  }
}

void Writer::retry(const std::string& uid) {
  const auto record = context_.store->get(uid);
  if (!record) return retries_.remove(uid);
  if (record->createPending()) {
    // The members that halted with it would otherwise wait out pauses of their own.
    for (const auto& member : context_.store->members(record->requests.batch)) {
      if (context_.store->get(member).value().createPending()) engine_.create({member});
    }
  }
  engine_.attend({uid});
}

void Writer::noteOutcomes() {
  for (const auto& entry : engine_.takeOutcomes()) {
    const auto& uid = entry.first;
    bool again = entry.second.ending == Ending::Halted;
    if (attempt([&] { again = again || context_.store->get(uid).value().createPending(); }) ||
        again) {
      retryLater(uid, entry.second.error);
    } else {
      retries_.remove(uid);
    }
  }
}

void Writer::announce() {
  eventful_.clear();
  const auto head = context_.events.head();
  if (head == announced_) return;
  const auto entries = context_.events.between("", announced_, head);
  announced_ = head;
  std::ranges::for_each(entries, logEntry);
  for (const auto& entry : entries) eventful_.insert(entry.uid);
  pools_.noteEvents(entries);
  listener_(entries);
}

}  // namespace bivy::server
