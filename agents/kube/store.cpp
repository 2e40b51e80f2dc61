#include "agents/kube/store.hpp"

#include "core/host/log.hpp"
#include "core/model/text.hpp"

#include <ranges>

namespace bivy::pods {
namespace {

constexpr Duration kPoll = 1s;

Journal journalOf(const StoredRecord& stored) {
  auto journal = stored.journal();
  if (!journal) throw StoreError(journal.error().text());
  return std::move(*journal);
}

}  // namespace

KubeStore::KubeStore(const RecordSecrets& secrets, Runtime& runtime, Options options)
    : secrets_(secrets),
      runtime_(runtime),
      options_(std::move(options)),
      self_(static_cast<WorkerId>(runtime.random() >> 12) + 1) {}

KubeStore::~KubeStore() {
  options_.retryFor = {};
  for (const auto& [uid, cached] : cache_) {
    try {
      if (holds(cached)) giveUp({uid, cached.stored->holding.epoch});
    } catch (const std::exception& exception) {
      log(LogLevel::Debug, exception.what());  // The lease then expires.
    }
  }
}

void KubeStore::waitOrThrow(const Error& error, Instant since) const {
  if (!error.retryable() || now() >= since + options_.retryFor) throw StoreError(error.text());
  log(LogLevel::Warning, error.text());
  secrets_.host().pause(kPoll);
}

void KubeStore::reload(const std::string& uid) {
  const auto since = now();
  auto found = secrets_.find(uid);
  for (; !found; found = secrets_.find(uid)) waitOrThrow(found.error(), since);

  auto& cached = cache_[uid];
  if (cached.stored && cached.stored->status.live() && !*found) {
    throw StoreError(fmt::format("the Secret {} has gone", secrets_.keyOf(uid).text()));
  }
  if (*found && (!cached.stored || cached.stored->resourceVersion != (*found)->resourceVersion)) {
    ++changesSeen_;
    cached.changedAt = now();
  }
  cached = {std::move(*found), cached.changedAt, now(), transactions_};
}

const StoredRecord* KubeStore::read(const std::string& uid) {
  if (draft_ && draft_->uid == uid) return &*draft_;
  if (!contains(options_.uids, uid)) return nullptr;
  // A lease holder may use its cached record, since its conditional write checks it.
  const auto& cached = cache_[uid];
  if (!inTransaction_ || (!holds(cached) && cached.readIn != transactions_)) reload(uid);
  return cached.stored ? &*cached.stored : nullptr;
}

const StoredRecord& KubeStore::stored(const std::string& uid) {
  const auto& cached = cache_[uid].stored;
  const auto* found = cached && !draft_ ? &*cached : read(uid);
  if (found == nullptr) {
    throw StoreError(fmt::format("there is no Secret {}", secrets_.keyOf(uid).text()));
  }
  return *found;
}

Result<> KubeStore::atomically(const std::function<Result<>()>& work) {
  if (inTransaction_) {
    auto before = std::pair(draft_, steps_);
    auto result = work();
    if (!result) std::tie(draft_, steps_) = std::move(before);
    return result;
  }
  const auto end = [](KubeStore* store) {
    store->inTransaction_ = false;
    store->draft_.reset();
    store->steps_.clear();
  };
  const std::unique_ptr<KubeStore, decltype(end)> ending(this, end);
  inTransaction_ = true;
  ++transactions_;
  BIVY_TRY(work());
  if (draft_) writeDraft();
  return {};
}

void KubeStore::checkAssignment(const StoredRecord& stored) const {
  const auto& assignment = stored.assignment;
  if (!options_.assignment || (assignment.open && assignment.number == options_.assignment)) return;
  throw StoreError("this agent has been fenced: its work has passed on");
}

bool KubeStore::edit(const std::string& uid, const Edit& step) {
  const auto apply = [&]() -> Result<> {
    if (draft_ && draft_->uid != uid) {
      throw StoreError("Kubernetes has no transaction over two records");
    }
    const auto* current = read(uid);
    StoredRecord draft = current != nullptr ? *current : StoredRecord{{uid}};
    checkAssignment(draft);
    if (!step(draft) || draft.name().empty()) return refuse(ErrorClass::Conflict, "refused");
    draft_ = std::move(draft);
    steps_.push_back(step);
    return {};
  };
  return (inTransaction_ ? apply() : atomically(apply)).has_value();
}

void KubeStore::writeDraft() {
  const auto uid = draft_->uid;
  const auto token = randomHex([this] { return runtime_.random(); }, 16);
  const auto since = now();
  for (;;) {
    const auto sentAt = now();
    draft_->commit = token;
    const auto written = secrets_.write(*draft_);
    if (written) {
      wroteAt_[uid] = sentAt;
      break;
    }
    if (!lostRace(written.error())) waitOrThrow(written.error(), since);

    reload(uid);
    const auto& current = cache_[uid].stored;
    if (current && current->commit == token) {
      wroteAt_[uid] = since;
      return;
    }
    draft_ = current.value_or(StoredRecord{{uid}});
    checkAssignment(*draft_);
    if (!std::ranges::all_of(steps_, [this](const Edit& step) { return step(*draft_); })) {
      throw StoreError("another worker has taken the record over, or changed its requests");
    }
  }
  cache_[uid] = {std::move(draft_), now(), now()};
}

std::optional<Record> KubeStore::get(const std::string& uid) {
  const auto* found = read(uid);
  return found != nullptr ? std::optional<Record>(*found) : std::nullopt;
}

std::optional<Record> KubeStore::latest(const std::string& namespaceName, const std::string& name) {
  for (const auto& uid : std::views::reverse(options_.uids)) {
    const auto* found = read(uid);
    if (found != nullptr && found->namespaceName() == namespaceName && found->name() == name) {
      return *found;
    }
  }
  return std::nullopt;
}

void KubeStore::scan(const Query& query, const Visitor& visit) {
  for (auto position = query.from; position < std::ssize(options_.uids); ++position) {
    const auto* found = read(options_.uids[position]);
    if (found != nullptr && query.matches(*found) && !visit(*found, position)) return;
  }
}

Uids KubeStore::members(const std::string& groupId) {
  auto uids = options_.uids;
  std::erase_if(uids, [&](const std::string& uid) {
    const auto* found = read(uid);
    return found == nullptr || !found->groups.contains(groupId);
  });
  return uids;
}

std::optional<Group> KubeStore::group(const std::string& id) {
  const auto uids = members(id);
  return uids.empty() ? std::nullopt : std::optional(stored(uids.front()).groups.at(id));
}

void KubeStore::saveGroup(const Group& group, const Uids& newMembers) {
  commit([&] {
    for (const auto& uids : {members(group.id), newMembers}) {
      for (const auto& uid : uids) {
        edit(uid, [group](StoredRecord& stored) {
          stored.groups[group.id] = group;
          return true;
        });
      }
    }
  });
}

std::vector<Record> KubeStore::referrers(const Record& record) {
  auto records = listLive(record.namespaceName());
  std::erase_if(records, [&](const Record& other) {
    return !contains(other.spec().dependsOn, record.name()) &&
           !contains(other.spec().conflictsWith, record.name());
  });
  return records;
}

Journal KubeStore::journal(const std::string& uid) {
  const auto* found = read(uid);
  return found != nullptr ? journalOf(*found) : Journal();
}

std::vector<Event> KubeStore::events(const std::string& uid) {
  const auto* found = read(uid);
  return found != nullptr ? found->events : std::vector<Event>();
}

void KubeStore::saveRequests(const Record& record) {
  commit([&] {
    if (!contains(options_.uids, record.uid)) options_.uids.push_back(record.uid);
    const auto current = get(record.uid);
    if (!current && findLive(record.namespaceName(), record.name())) {
      throw StoreError(fmt::format("\"{}\" is alive already", record.name()));
    }
    const auto before = toJson(current.value_or(Record{}).requests);
    edit(record.uid, [before, requests = record.requests](StoredRecord& stored) {
      // Another's request, such as a deletion, must not be overwritten unseen.
      if (toJson(stored.requests) != before) return false;
      stored.requests = requests;
      return true;
    });
  });
}

bool KubeStore::saveProgress(const Lease& lease, const Status& status, const Journal& journal) {
  if (!inTransaction_) reload(lease.uid);
  return edit(lease.uid, [epoch = lease.epoch, status, journal](StoredRecord& stored) {
    if (stored.holding.epoch != epoch) return false;
    stored.holding.fenced = false;
    stored.status = status;
    if (journal.edited().empty()) return true;
    auto parts = journalOf(stored).parts();
    applyEdits(journal, parts);
    stored.setJournal(Journal(std::move(parts)));
    return true;
  });
}

void KubeStore::append(const std::string& uid, const Event& event) {
  edit(uid, [event](StoredRecord& stored) {
    stored.note(event);
    return true;
  });
}

void KubeStore::dropTombstonesBefore(Time time) {
  for (const auto& uid : options_.uids) {
    const auto* found = read(uid);
    if (found == nullptr || found->status.endedAt.value_or(time) >= time) continue;
    if (const auto removed = secrets_.remove(*found); !removed) {
      throw StoreError(removed.error().text());
    }
    cache_.erase(uid);
  }
}

std::optional<Lease> KubeStore::acquire(const std::string& uid) {
  const auto take = [&]() -> Result<Lease> {
    if (heldByOther(uid)) return refuse(ErrorClass::Conflict, "held");
    edit(uid, [this, epoch = stored(uid).holding.epoch](StoredRecord& stored) {
      if (stored.holding.epoch != epoch) return false;
      stored.holding.fence();
      stored.holding.holder = self_;
      return true;
    });
    return Lease{uid, draft_->holding.epoch, draft_->holding.fenced};
  };
  const auto lease = transact(take);
  return lease ? std::optional(*lease) : std::nullopt;
}

void KubeStore::giveUp(const Lease& lease) {
  edit(lease.uid, [epoch = lease.epoch](StoredRecord& stored) {
    if (stored.holding.epoch == epoch) stored.holding.holder = 0;
    return true;
  });
}

bool KubeStore::heldByOther(const std::string& uid) {
  const auto* found = read(uid);
  if (found == nullptr || found->holding.holder == 0 || found->holding.holder == self_)
    return false;
  return cache_[uid].readAt < cache_[uid].changedAt + options_.lease;
}

std::optional<Duration> KubeStore::timeLeft(const Lease& lease) {
  const auto& cached = cache_[lease.uid];
  if (!cached.stored || cached.stored->holding.epoch != lease.epoch) return Duration::zero();
  return wroteAt_[lease.uid] + options_.lease - now();
}

bool KubeStore::alive(WorkerId worker) {
  return worker == self_ || std::ranges::any_of(options_.uids, [&](const std::string& uid) {
           return heldByOther(uid) && stored(uid).holding.holder == worker;
         });
}

std::int64_t KubeStore::pollChanges() {
  for (const auto& uid : options_.uids) {
    const auto& cached = cache_[uid];
    // An agent need not follow its dependencies: if they change, the controller starts a new Job.
    const bool followed = !options_.assignment || holds(cached);
    if (draft_ || !followed) continue;
    if (now() >= cached.readAt + kPoll) {
      reload(uid);
      if (cached.stored) checkAssignment(*cached.stored);
    }
    if (holds(cached) && now() >= wroteAt_[uid] + options_.lease / kRenewalsPerLease) {
      edit(uid, [this](const StoredRecord& stored) { return stored.holding.holder == self_; });
    }
  }
  return changesSeen_;
}

}  // namespace bivy::pods
