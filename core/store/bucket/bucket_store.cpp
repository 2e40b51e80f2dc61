#include "core/store/bucket/bucket_store.hpp"

#include "core/store/bucket/archive.hpp"
#include "core/store/bucket/namespaces.hpp"

namespace bivy::bucket {
namespace {

using Basis = Namespaces::Basis;

/// A run that is taken for dead loses its environment, so it may be silent for far longer.
constexpr int kLeasesUntilRunDies = 30;
/// A uid that no namespace had is looked for again only after this many times `Options::maxAge`.
constexpr int kAgesPerSearch = 60;
/// All that closing does can be left to the next process.
constexpr Duration kRetryOnClose = 5s;

class BucketStore final : public Store {
 public:
  BucketStore(Host& host, Runtime& runtime, const Options& options)
      : options_(options),
        clock_(runtime),
        objects_(host, runtime, options.address, options.retryFor),
        machine_(options.machineDirectory, runtime, [&] { return runtime.random(); }),
        namespaces_(objects_, machine_, runtime, options.maxAge, options.lease),
        archive_(objects_) {}
  BucketStore(const BucketStore&) = delete;
  BucketStore& operator=(const BucketStore&) = delete;

  ~BucketStore() override {
    try {
      objects_.setRetryFor(kRetryOnClose);
      for (const auto& name : std::set(written_)) tidy(name, true);
    } catch (const std::exception& exception) {
      log(LogLevel::Debug, exception.what());
    }
  }

  Result<> atomically(const std::function<Result<>()>& work) override {
    return namespaces_.atomically(work);
  }

  void saveRequests(const Record& record) override {
    commit([&] {
      const auto& space = record.namespaceName();
      read(space).names.insert(record.name());
      const auto* alive = namespaces_.read(space).latest(record.name());
      if (alive != nullptr && alive->status.live() && alive->uid != record.uid &&
          namespaces_.read(space).find(record.uid) == nullptr) {
        throw objects_.error(fmt::format("\"{}\" is alive already", record.name()));
      }
      homes_[record.uid] = record.qualifiedName();
      lastPosition_ = std::max(lastPosition_ + 1, objects_.now().time_since_epoch().count() * 1000);
      edit(space, Basis::Reads, [this, record, position = lastPosition_](NamespaceState& state) {
        auto* entry = state.find(record.uid);
        // Only an admission raises the generation, and its document comes from this machine.
        const bool admitted =
            entry == nullptr || entry->requests.generation != record.requests.generation;
        if (entry == nullptr) {
          const auto after = state.entries.empty() ? 0 : state.entries.back().position + 1;
          entry = &state.entries.emplace_back(Entry{{record.uid}, std::max(position, after)});
        }
        entry->requests = record.requests;
        if (admitted) entry->documentSignature = machine_.signDocument(*entry);
        return true;
      });
    });
  }

  bool saveProgress(const Lease& lease, const Status& status, const Journal& journal) override {
    const bool readAsOurs = !readAsForeign_.contains(lease.uid);
    return editEntry(lease.uid,
                     [this, epoch = lease.epoch, status, journal, readAsOurs](Entry& entry) {
                       if (entry.lease.epoch != epoch) return false;
                       const bool ours = readAsOurs && machine_.authorship(entry).journal;
                       entry.lease.fenced = false;
                       entry.status = status;
                       applyEdits(journal, entry.parts);
                       if (ours) entry.journalSignature = machine_.signJournal(entry);
                       if (!status.live()) entry.removeSecrets();
                       return true;
                     });
  }

  void saveGroup(const Group& group, const Uids& newMembers) override {
    commit([&] {
      std::map<std::string, Uids> joining;
      for (const auto& name : namespacesOf(group.id)) joining[name];
      if (const auto run = namespaceOfRun(group.id)) joining[*run];
      for (const auto& uid : newMembers) joining[locate(uid)->namespaceName()].push_back(uid);
      for (const auto& each : joining) {
        read(each.first).groups.insert(group.id);
        edit(each.first, Basis::Reads, [group, uids = each.second](NamespaceState& state) {
          auto& stored = state.groups[group.id];
          stored.group = group;
          for (const auto& uid : uids) {
            if (!contains(stored.members, uid)) stored.members.push_back(uid);
          }
          return true;
        });
      }
    });
  }

  void append(const std::string& uid, const Event& event) override {
    editEntry(uid, [event](Entry& entry) {
      entry.append(event);
      return true;
    });
  }

  void dropTombstonesBefore(Time time) override {
    for (const auto& name : inTransaction([&] { return namespaces_.readAllLive(); }))
      tidy(name, false);
    namespaces_.dropStaleListings();
    archive_.dropBefore(time);
  }

  std::optional<Record> get(const std::string& uid) override {
    return inTransaction([&] { return recordOf(locate(uid)); });
  }

  std::optional<Record> latest(const std::string& namespaceName, const std::string& name) override {
    return inTransaction([&] {
      const auto* entry = latestUnarchived(namespaceName, name);
      return recordOf(entry != nullptr ? entry : archive_.latest(namespaceName, name));
    });
  }

  std::optional<Record> findLive(const std::string& namespaceName,
                                 const std::string& name) override {
    return inTransaction([&] {
      const auto* entry = latestUnarchived(namespaceName, name);
      return recordOf(entry != nullptr && entry->status.live() ? entry : nullptr);
    });
  }

  void scan(const Query& query, const Visitor& visit) override {
    std::map<std::pair<std::int64_t, std::string>, Record> found;
    const auto wanted = [&](const Entry& entry) {
      return entry.position >= query.from && query.matches(entry);
    };
    commit([&] {
      for (const auto& name : namesFor(query.namespaceName)) {
        read(name).everything = true;
        for (const auto& entry : namespaces_.read(name).entries) {
          if (wanted(entry)) found.emplace(std::pair(entry.position, entry.uid), entry);
        }
      }
    });

    auto next = found.begin();
    bool goOn = true;
    const auto visitUpTo = [&](std::int64_t position) {
      for (; goOn && next != found.end() && next->first.first <= position; ++next) {
        goOn = visit(std::move(next->second), next->first.first);
      }
    };
    if (std::ranges::any_of(query.phases, [](Phase phase) { return !Status{phase}.live(); })) {
      archive_.scan(query, [&](const Entry& tombstone) {
        visitUpTo(tombstone.position);
        // A tombstone is in both places for a moment.
        const bool visited = found.contains({tombstone.position, tombstone.uid});
        if (goOn && !visited && wanted(tombstone)) goOn = visit(tombstone, tombstone.position);
        return goOn;
      });
    }
    visitUpTo(std::numeric_limits<std::int64_t>::max());
  }

  std::vector<Record> referrers(const Record& record) override {
    return inTransaction([&] {
      std::vector<Record> records;
      read(record.namespaceName()).referredTo.insert(record.name());
      for (const auto& entry : namespaces_.read(record.namespaceName()).entries) {
        if (entry.mentions(record.name())) records.push_back(entry);
      }
      return records;
    });
  }

  std::optional<Group> group(const std::string& id) override {
    return inTransaction([&] {
      std::optional<Group> group;
      for (const auto& name : namespacesOf(id)) {
        if (!group || !group->outcome) group = namespaces_.read(name).groups.at(id).group;
      }
      return group;
    });
  }

  Uids members(const std::string& groupId) override {
    return inTransaction([&] {
      Uids uids;
      for (const auto& name : namespacesOf(groupId)) {
        std::ranges::copy(namespaces_.read(name).groups.at(groupId).members,
                          std::back_inserter(uids));
      }
      return uids;
    });
  }

  Journal journal(const std::string& uid) override {
    return inTransaction([&] {
      const auto* entry = locate(uid);
      if (entry != nullptr && !machine_.authorship(*entry).journal) readAsForeign_.insert(uid);
      return entry != nullptr ? Journal(entry->parts) : Journal();
    });
  }

  std::vector<Event> events(const std::string& uid) override {
    return inTransaction([&] {
      const auto* entry = locate(uid);
      return entry != nullptr ? entry->events : std::vector<Event>();
    });
  }

  std::optional<Pool> pool(const PoolId& id) override {
    return inTransaction([&] {
      const auto* entry = findPool(id);
      return entry != nullptr ? std::optional(entry->pool) : std::nullopt;
    });
  }

  std::vector<Pool> pools(const std::string& namespaceName) override {
    return inTransaction([&] {
      std::vector<Pool> pools;
      for (const auto& name : namesFor(namespaceName)) {
        read(name).pools = true;
        for (const auto& [poolName, entry] : namespaces_.read(name).pools)
          pools.push_back(entry.pool);
      }
      return pools;
    });
  }

  void savePool(const Pool& pool) override {
    commit([&] {
      read(pool.id.namespace_).pools = true;
      edit(pool.id.namespace_, Basis::Reads, [this, pool](NamespaceState& state) {
        auto& entry = state.pools[pool.id.name];
        // Only an apply raises the generation, and its template comes from this machine.
        if (entry.pool.generation != pool.generation) entry.signature = machine_.signTemplate(pool);
        entry.pool = pool;
        if (pool.ended()) state.pools.erase(pool.id.name);
        return true;
      });
    });
  }

  bool wroteTemplate(const Pool& pool) override {
    return inTransaction([&] {
      const auto* entry = findPool(pool.id);
      return entry != nullptr && entry->signature == machine_.signTemplate(pool);
    });
  }

  std::optional<Lease> acquire(const std::string& uid) override {
    return inTransaction([&]() -> std::optional<Lease> {
      if (heldByOther(uid)) return std::nullopt;
      const auto space = locate(uid)->namespaceName();
      const auto before = locate(uid)->lease;
      auto after = before;
      // A holder that is known to have ended can send nothing more.
      const auto* holder = namespaces_.read(space).writer(before.holder);
      if (before.holder == self() || (holder != nullptr && machine_.sawEnd(*holder)))
        after.holder = 0;
      after.fence();
      after.holder = self();
      edit(space, Basis::Reads, [this, uid, space, before, after](NamespaceState& state) {
        auto* entry = state.find(uid);
        if (entry == nullptr || entry->lease != before || held(state, *entry)) return false;
        entry->lease = after;
        return true;
      });
      return Lease{uid, after.epoch, after.fenced};
    });
  }

  void giveUp(const Lease& lease) override {
    editEntry(lease.uid, [epoch = lease.epoch](Entry& entry) {
      if (entry.lease.epoch == epoch) entry.lease.holder = 0;
      return true;
    });
  }

  bool heldByOther(const std::string& uid) override {
    return inTransaction([&] {
      const auto* entry = locate(uid);
      return entry != nullptr && entry->lease.holder != 0 &&
             held(namespaces_.read(entry->namespaceName()), *entry);
    });
  }

  WorkerId self() const override { return machine_.self(); }

  bool alive(WorkerId worker) override {
    if (worker == self()) return true;
    return inTransaction([&] {
      for (const auto& [name, copy] : namespaces_.copies()) {
        const bool ownsRun = copy.state.ownsRun(worker);
        if (!copy.state.involves(worker)) continue;
        const auto* writer = namespaces_.read(name).writer(worker);
        if (heardWithin(ownsRun ? kLeasesUntilRunDies : 1, name, writer)) return true;
        namespaces_.readSet(name).silent.insert(worker);
      }
      return false;
    });
  }

  std::optional<Duration> timeLeft(const Lease& lease) override {
    for (const auto& [name, copy] : namespaces_.copies()) {
      const auto* entry = copy.state.find(lease.uid);
      const auto* writer = copy.state.writer(self());
      if (entry == nullptr || writer == nullptr || entry->lease.epoch != lease.epoch) continue;
      return writer->wroteAt + writer->lease - objects_.now();
    }
    return Duration::zero();
  }

  std::string lockId() const override { return options_.address.text(); }

  std::int64_t pollChanges() override {
    commit([&] {
      for (const auto& name : written_) {
        const auto& state = namespaces_.read(name);
        const auto* writer = state.writer(self());
        const bool due = writer != nullptr &&
                         objects_.now() >= writer->wroteAt + options_.lease / kRenewalsPerLease;
        if (due && state.involves(self())) {
          namespaces_.edit(name, Basis::Itself, [](const NamespaceState&) { return true; });
        }
      }
    });
    return namespaces_.changesSeen();
  }

  std::vector<std::string> namespaces() override {
    const auto names = namespaces_.listed();
    return {names.begin(), names.end()};
  }

  bool remote() const override { return true; }
  std::optional<Time> remoteTime() const override { return objects_.now(); }
  void checkWritable() override { objects_.checkConditions(); }

  Authorship authorship(const std::string& uid) override {
    return inTransaction([&] { return machine_.authorship(*locate(uid)); });
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> inTransaction(Work work) {
    std::invoke_result_t<Work> result{};
    commit([&] { result = work(); });
    return result;
  }

  static std::optional<Record> recordOf(const Entry* entry) {
    return entry != nullptr ? std::optional<Record>(*entry) : std::nullopt;
  }

  static std::optional<std::string> namespaceOfRun(const std::string& groupId) {
    const auto prefix = runIdOf("");
    return groupId.starts_with(prefix) ? std::optional(groupId.substr(prefix.size()))
                                       : std::nullopt;
  }

  /// Reads a namespace, notes where its resources are, and returns its read set.
  ReadSet& read(const std::string& name) {
    const auto& state = namespaces_.read(name);
    const auto [indexed, isNew] = indexed_.try_emplace(name, state.version);
    if (isNew || std::exchange(indexed->second, state.version) != state.version) {
      for (const auto& entry : state.entries) homes_.try_emplace(entry.uid, entry.qualifiedName());
    }
    return namespaces_.readSet(name);
  }

  /// The empty name stands for all namespaces that are not empty.
  std::vector<std::string> namesFor(const std::string& namespaceName) {
    return namespaceName.empty() ? namespaces_.readAllLive() : std::vector{namespaceName};
  }

  const PoolEntry* findPool(const PoolId& id) {
    read(id.namespace_).pools = true;
    const auto& pools = namespaces_.read(id.namespace_).pools;
    return pools.contains(id.name) ? &pools.at(id.name) : nullptr;
  }

  const Entry* latestUnarchived(const std::string& namespaceName, const std::string& name) {
    read(namespaceName).names.insert(name);
    return namespaces_.read(namespaceName).latest(name);
  }

  /// Reads the namespaces in which an unknown uid or group may be, the likeliest first.
  void searchUntil(const std::function<bool()>& found) {
    if (!found()) read(options_.likelyNamespace);
    if (found() || clock_.now().boot < nextSearch_) return;
    for (const auto& name : namespaces_.readAllLive()) read(name);
    archive_.forgetListing();
    nextSearch_ = clock_.now().boot + kAgesPerSearch * options_.maxAge;
  }

  const Entry* locate(const std::string& uid) {
    if (uid.empty()) return nullptr;
    if (const auto* tombstone = archive_.known(uid)) return tombstone;
    searchUntil([&] { return homes_.contains(uid); });
    const auto home = valueOf(homes_, uid);
    if (home.empty()) return archive_.find(uid, "");
    const auto space = home.substr(0, home.find('/'));
    read(space).names.insert(home.substr(space.size() + 1));
    const auto* entry = namespaces_.read(space).find(uid);
    return entry != nullptr ? entry : archive_.find(uid, home);
  }

  /// A batch is stored in each namespace that has one of its members. Only the record of a member
  /// names it, so at least that namespace has been read.
  std::vector<std::string> namespacesOf(const std::string& groupId) {
    if (namespaces_.copies().empty()) read(options_.likelyNamespace);
    if (const auto run = namespaceOfRun(groupId)) read(*run);
    auto names = keysOf(namespaces_.copies());
    std::erase_if(names, [&](const std::string& name) {
      if (!namespaces_.peek(name).groups.contains(groupId)) return true;
      read(name).groups.insert(groupId);
      return !namespaces_.read(name).groups.contains(groupId);
    });
    if (const auto run = namespaceOfRun(groupId)) namespaces_.readSet(*run).groups.insert(groupId);
    return names;
  }

  bool edit(const std::string& name, Basis basis, const Namespaces::Edit& step) {
    written_.insert(name);
    return namespaces_.edit(name, basis, step);
  }

  bool editEntry(const std::string& uid, const std::function<bool(Entry&)>& step) {
    return inTransaction([&] {
      const auto* found = locate(uid);
      return found != nullptr && edit(std::string(found->namespaceName()), Basis::Itself,
                                      [uid, step](NamespaceState& state) {
                                        auto* entry = state.find(uid);
                                        return entry != nullptr && step(*entry);
                                      });
    });
  }

  /// Whether `writer` had written within so many of its leases when the namespace was last read.
  bool heardWithin(int leases, const std::string& name, const Writer* writer) const {
    return writer != nullptr && !machine_.sawEnd(*writer) &&
           namespaces_.copies().at(name).confirmedAt < writer->wroteAt + leases * writer->lease;
  }

  bool held(const NamespaceState& state, const Entry& entry) const {
    return entry.lease.holder != self() &&
           heardWithin(1, entry.namespaceName(), state.writer(entry.lease.holder));
  }

  /// Moves a namespace's tombstones to the archive. With `closing`, it also gives up all leases.
  void tidy(const std::string& name, bool closing) {
    const auto& state = namespaces_.copies().at(name).state;
    const auto run = state.groups.find(runIdOf(name));
    // A run that goes on needs its group, even if all its members have been destroyed.
    const bool running = run != state.groups.end() && !run->second.group.outcome &&
                         alive(run->second.group.owner.worker);
    std::vector<Entry> tombstones;
    Uids uids;
    for (const auto& entry : state.entries) {
      if (running || entry.status.live()) continue;
      tombstones.push_back(entry);
      uids.push_back(entry.uid);
    }
    if (uids.empty() && !(closing && state.holdsLease(self()))) return;
    archive_.add(tombstones);
    commit([&] {
      namespaces_.edit(name, Basis::Itself, [&](NamespaceState& current) {
        current.erase(uids);
        for (auto& entry : current.entries) {
          if (closing && entry.lease.holder == self()) entry.lease.holder = 0;
        }
        return true;
      });
    });
  }

  Options options_;
  const Clock& clock_;
  Objects objects_;
  Machine machine_;
  Namespaces namespaces_;
  Archive archive_;

  /// `NAMESPACE/NAME` by uid, and the version of each namespace whose uids are in it.
  StringMap homes_;
  std::map<std::string, std::int64_t> indexed_;
  std::set<std::string> written_;
  /// Edits of these journals are never signed, since they may carry another's text along.
  std::set<std::string> readAsForeign_;
  Instant nextSearch_;
  std::int64_t lastPosition_ = 0;
};

}  // namespace

std::unique_ptr<Store> openStore(Host& host, Runtime& runtime, const Options& options) {
  return std::make_unique<BucketStore>(host, runtime, options);
}

}  // namespace bivy::bucket
