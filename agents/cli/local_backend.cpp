#include "agents/cli/local_backend.hpp"

#include "agents/cli/local_pools.hpp"
#include "agents/cli/signals.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/environment.hpp"
#include "core/engine/estimate.hpp"
#include "core/engine/trust.hpp"
#include "core/policy/deletion.hpp"
#include "core/store/bucket/bucket_store.hpp"

#include <bivy/aws/eks_token.hpp>

#include <list>

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

fs::path defaultDirectory(std::string_view advice) {
  if (const fs::path home = variable("XDG_STATE_HOME"); home.is_absolute()) return home / "bivy";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".local/state/bivy";
  throw refusal("neither XDG_STATE_HOME nor HOME is set; {}", advice);
}

/// Returns the folder for what a machine keeps to itself while its store is a bucket.
fs::path machineDirectory() { return defaultDirectory("set one of them").concat("-machine"); }

class LocalBackend final : public Backend {
 public:
  explicit LocalBackend(App& app) : app_(app), args_(app.args) {}

  void open(StoreAccess access) override {
    // A bucket needs no more for writing, and what has been read of it is worth keeping.
    if (store_ && store_->remote()) return;
    for (const auto& word : args_.allowed.providers) {
      const auto known = checkAllowWord(word, {"hooks", "files"}, keysOf(providerFiles()));
      if (!known) throw refusal("--allow: {}", known.error().message);
    }
    const auto address = stateAddress();
    use(openStoreAt(app_, address, access));
    services_->scratch = store_->remote() ? machineDirectory().string() : address;
    services_->environment = backendVariables({{"BIVY_STATE", address}, {"PATH", commandPath()}});
    if (args_.lease) services_->environment["BIVY_LEASE"] = formatDuration(*args_.lease);
    if (!args_.artifacts.empty()) services_->environment[kArtifactsVariable] = args_.artifacts;
    services_->allowed = args_.allowed;
  }

  std::string defaultNamespace() override { return "default"; }

  Words flagsForUser() override {
    auto words = args_.state.empty() ? Words() : Words{"--state", stateAddress()};
    addPluginFlags(words);
    return words;
  }

  Words flagsForProcess() override {
    Words words{"--state", stateAddress()};
    addPluginFlags(words);
    if (args_.settle) words.insert(words.end(), {"--settle", formatDuration(*args_.settle)});
    if (args_.lease) words.insert(words.end(), {"--lease", formatDuration(*args_.lease)});
    if (!args_.artifacts.empty()) words.insert(words.end(), {"--artifacts", args_.artifacts});
    return words;
  }

  StringMap environment() override { return services_->environment; }
  Result<std::string> folderForRun(const std::string& /*namespaceName*/) override {
    return services_->scratch;
  }

  std::string shareArtifacts(const std::string& namespaceName) override {
    return services_->environment[kArtifactsVariable] =
               artifactsFolder(services_->scratch, namespaceName);
  }

  StringMap providerFiles() override {
    const auto files = app_.catalog.files();
    return {files.begin(), files.end()};
  }

  Result<Description> describe(const std::string& provider) override {
    return BIVY_TRY(app_.catalog.find(provider))->description();
  }

  std::vector<Preview> preview(const std::vector<Manifest>& manifests,
                               Problems& problems) override {
    auto previews = bivy::preview(*services_, manifests, problems,
                                  args_.check ? Depth::AskTheCloud : Depth::Offline);
    if (args_.estimatesCost && problems.empty()) addCosts(*services_, previews);
    return previews;
  }

  std::vector<Cost> estimate(const std::vector<Record>& records) override {
    return estimateCosts(*services_, records);
  }

  Places findPlaces(const Search& search) override {
    return bivy::findPlaces(app_.catalog, search, app_.whenOutOfPatience());
  }

  Listing takeInventory(const Search& search) override {
    const auto giveUp = app_.whenOutOfPatience();
    return bivy::takeInventory(app_.catalog, bivy::findPlaces(app_.catalog, search, giveUp),
                               app_.now(), giveUp);
  }

  Result<ClusterToken> clusterToken() override {
    CallHost host(app_.http, *app_.runtime, {});
    auto minted = BIVY_TRY(aws::mintEksToken(host, args_.cluster, args_.region, args_.assumeRole));
    return ClusterToken{std::move(minted.token), minted.expires};
  }

  std::optional<Record> get(const std::string& uid) override { return store_->get(uid); }
  std::optional<Record> latest(const std::string& namespaceName, const std::string& name) override {
    return store_->latest(namespaceName, name);
  }
  std::vector<Record> list(const Query& query) override { return store_->list(query); }
  bool any(const Query& query) override { return store_->any(query); }
  Journal journal(const std::string& uid) override { return store_->journal(uid); }
  std::vector<Event> events(const std::string& uid) override { return store_->events(uid); }
  Record withSecrets(Record record) override { return record; }
  Result<Group> liveRun(const std::string& namespaceName) override {
    return liveRunOf(*store_, namespaceName);
  }
  Result<Observed> observe(const Record& record) override {
    return observeParts(*services_, record);
  }
  Time cloudNow(const Record& record) override { return bivy::cloudNow(*services_, record); }

  Admission admit(const std::vector<Manifest>& manifests, const CreateOptions& options) override {
    return bivy::admit(*services_, manifests, options);
  }

  Uids requestDeletion(const Uids& uids) override {
    const DeletionOptions options{.cascade = args_.cascade,
                                  .gone = goneAndKeptForEver(*services_, uids)};
    return orRefuse(bivy::requestDeletion(*store_, uids, options, app_.now()));
  }

  Uids requestRollback(const Record& record) override {
    return bivy::requestRollback(*store_, record, app_.now()).value_or(Uids{});
  }

  Uids applyPolicy(const Uids& uids, std::optional<Time> cloudNow) override {
    return bivy::applyPolicy(*store_, uids, app_.now(), cloudNow);
  }

  Backlog takeBacklog(const std::optional<std::string>& namespaceName) override {
    Backlog backlog;
    for (const auto& each : namespaceName ? std::vector{*namespaceName} : store_->namespaces()) {
      try {
        const auto more = findBacklog(*store_, each, app_.now());
        for (const auto list :
             {&Backlog::creates, &Backlog::others, &Backlog::busy, &Backlog::inUnknownRuns}) {
          std::ranges::copy(more.*list, std::back_inserter(backlog.*list));
        }
      } catch (const UnreadableNamespace&) {
        if (namespaceName) throw;
        // The others must still expire. `dropOldTombstones` meets this one again, and reports it.
      }
    }
    // The keepers of pools have begun theirs.
    for (auto* uids : {&backlog.creates, &backlog.others}) {
      std::erase_if(*uids, [this](const std::string& uid) { return engine_->atWorkOn(uid); });
    }
    spareWhatIsReady(*store_, backlog.creates);
    return backlog;
  }

  Uids beat(const std::string& namespaceName) override {
    return bivy::beat(*services_, runIdOf(namespaceName));
  }

  RunEnd endRun(const std::string& namespaceName, GroupOutcome outcome,
                std::optional<Duration> keepFor) override {
    auto kept = keepFor ? keepFailedRun(*services_, namespaceName, *keepFor) : Uids();
    return {bivy::endRun(*store_, namespaceName, outcome, app_.now()), std::move(kept)};
  }

  Result<> amend(const Record& record, const policy::Amendment& amendment) override {
    const bool keeps = promisesToKeep(amendment);
    const auto now = keeps ? confirmPresent(*services_, record) : app_.now();
    app_.beginWork(app_.commandLine({"resume"}));
    if (!now) return Failure(now.error());
    const auto amended = orRefuse(bivy::amend(*store_, record.uid, amendment, *now));
    // No mark has the finalizers.
    if (holds_alternative<policy::AddFinalizer>(amendment) ||
        holds_alternative<policy::RemoveFinalizer>(amendment)) {
      return {};
    }

    attend({record.uid});
    app_.drive(App::OnInterrupt::Halt);

    const auto& error = outcomes().at(record.uid).error;
    const auto after = app_.stored(record.uid);
    if (!error && !after.deletion() && policy::stands(amendment, after.requests, amended.asked)) {
      return {};
    }
    if (keeps) withdraw(*store_, amended);
    const auto* overtaken =
        after.deletion() ? "it is being destroyed" : "another command changed it meanwhile";
    return Failure(error.value_or(Error{.message = overtaken}));
  }

  std::vector<SweepReport> sweep(const std::vector<ProviderScope>& scopes,
                                 const Selection& selection, bool removes) override {
    openIfUsable();
    std::list<Sweep> sweeps;
    for (const auto& [provider, access] : scopes) {
      sweeps.emplace_back(*services_, *engine_, *orRefuse(app_.catalog.find(provider)),
                          SweepOptions{access, selection, removes});
    }
    app_.drive(App::OnInterrupt::Halt, [&] {
      for (auto& each : sweeps) {
        if (signals::interrupted()) each.halt();
        each.step();
      }
      return !std::ranges::all_of(sweeps, &Sweep::finished);
    });

    std::vector<SweepReport> reports;
    reports.reserve(sweeps.size());
    for (const auto& each : sweeps) {
      reports.push_back({each.providerName(), each.region(), each.groups(), each.blockers(),
                         each.kept(), each.delegated()});
    }
    return reports;
  }

  Pools& pools() override { return *pools_; }

  void create(const Uids& uids, FullTimeoutFor fullTimeoutFor) override {
    services_->limits.fullTimeoutFor = fullTimeoutFor;
    engine_->create(uids);
  }
  void attend(const Uids& uids) override { engine_->attend(uids); }
  void step() override {
    engine_->step();
    pools_->step();
  }
  bool idle() override { return engine_->size() == pools_->inBackground(); }
  void failCreates(const Error& error) override {
    // A member that is cut short has not failed.
    pools_->halt();
    engine_->failCreates(error);
  }
  void halt(const Error& error) override {
    pools_->halt();
    engine_->halt(error);
  }
  const std::map<std::string, Outcome>& outcomes() override {
    // `verify` works with stores of its own.
    static const std::map<std::string, Outcome> kNone;
    return engine_ ? engine_->outcomes() : kNone;
  }

  void renewLease() override { store_->pollChanges(); }
  void dropOldTombstones() override {
    if (store_->remote()) store_->dropTombstonesBefore(app_.now() - policy::kTombstoneLife);
  }

 private:
  std::string stateAddress() const {
    return args_.state.empty() ? defaultDirectory("pass --state DIR").string()
                               : absoluteAddress(args_.state);
  }

  void addPluginFlags(Words& words) const {
    for (const auto& directory : args_.pluginDirectories) {
      words.insert(words.end(), {"--plugin-dir", fs::absolute(directory)});
    }
  }

  void use(std::unique_ptr<Store> store) {
    pools_.reset();
    engine_.reset();
    store_ = std::move(store);
    services_.emplace(Services{.store = *store_,
                               .providers = app_.catalog,
                               .runtime = *app_.runtime,
                               .onEvent = [this](const Event& event) { pools_->print(event); },
                               .settle = args_.settle,
                               .limits = {.timeout = args_.timeout}});
    engine_.emplace(*services_);
    pools_.emplace(app_, *services_, *engine_);
  }

  void openIfUsable() {
    try {
      open(StoreAccess::Update);
      std::ignore = store_->listLive(std::nullopt);
    } catch (const StoreError&) {
      app_.console.notice("the store cannot be used, so this sweep goes by the marks alone");
      use(openMemoryStore());
    }
  }

  App& app_;
  const Arguments& args_;
  std::unique_ptr<Store> store_;
  std::optional<Services> services_;
  std::optional<Engine> engine_;
  std::optional<LocalPools> pools_;
};

}  // namespace

std::unique_ptr<Backend> makeLocalBackend(App& app) { return std::make_unique<LocalBackend>(app); }

std::string absoluteAddress(const std::string& address) {
  if (!address.starts_with(bucket::kScheme)) return fs::absolute(address);
  return orRefuse(bucket::Address::parse(address)).text();
}

std::unique_ptr<Store> openStoreAt(App& app, const std::string& address, StoreAccess access) {
  if (!address.starts_with(bucket::kScheme)) return openStore(address, access);
  const auto& args = app.args;
  return bucket::openStore(
      app.bucketHost, *app.runtime,
      {.address = orRefuse(bucket::Address::parse(address)),
       .machineDirectory = machineDirectory(),
       .likelyNamespace = app.namespaceName(),
       .lease = args.lease.value_or(kDefaultLease),
       .retryFor = std::max<Duration>(args.timeout.value_or(kDefaultTimeout), 1min)});
}

}  // namespace bivy::cli
