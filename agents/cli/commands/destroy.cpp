#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/pools.hpp"
#include "agents/cli/commands/search.hpp"
#include "agents/cli/report.hpp"
#include "core/manifest/names.hpp"
#include "core/policy/claims.hpp"

namespace bivy::cli {
namespace {

/// Two files may use one name for resources in different regions, and only one can be in the store.
void refuseIfElsewhere(App& app, const Spec& written, const Record& stored) {
  if (!stored.status.live() || !stored.status.scope) return;
  for (const auto& [key, place] : stored.status.scope->identity) {
    const auto* value = written.config.if_contains(key);
    const auto text = value == nullptr ? "" : plainText(*value);
    // What is not a plain word may be a reference or a placeholder.
    if (text == place || !checkName(text)) continue;
    throw refusal(
        "the file has \"{}\" in the {} {}, but this store's lives in {}; to "
        "destroy that one, run: {}",
        stored.name(), key, text, place, app.destroyCommandFor({stored.uid}));
  }
}

/// Returns the live resource whose uid starts so, if the store has one.
std::optional<Record> findByUid(App& app, const std::string& prefix) {
  auto records = app.listLive(std::nullopt);
  std::erase_if(records, [&](const Record& each) { return !each.uid.starts_with(prefix); });
  refuseIfSeveral(uidsOf(records), prefix);
  return records.empty() ? std::nullopt : std::optional(records.front());
}

/// Finds what a `destroy` names, and tells the user of what it cannot find.
class Targets {
 public:
  explicit Targets(App& app) : app_(app) {}

  void addNamed(const std::string& name, const std::optional<Record>& record,
                const std::string& provider = {}) {
    if (record && record->status.live()) {
      if (!contains(uids_, record->uid)) uids_.push_back(record->uid);
    } else if (record) {
      app_.console.notice(fmt::format(
          "{}: already {}", name, record->phase() == Phase::Released ? "released" : "destroyed"));
    } else {
      const auto elsewhere = app_.namesakes(name);
      unknown_.push_back(
          fmt::format("{}: unknown to this store, so no cloud was asked{}", name,
                      elsewhere.empty() ? "" : "; that name is alive as " + join(elsewhere)));
      providers_.insert(provider);
    }
  }

  /// Adds all resources that have the labels of -l, if there are any.
  void addMatching() {
    const auto space = app_.namespaceFilter();
    uids_ = uidsOf(app_.backend().list({space.value_or(""), {}, app_.args.labels}));
    const auto passedOver = space ? otherNamespaces(*space) : std::set<std::string>();
    if (!passedOver.empty()) {
      app_.console.notice(fmt::format("passed over the namespaces {}; -A takes them too",
                                      fmt::join(passedOver, ", ")));
    }
    if (!uids_.empty()) return;

    const auto ended = [this](const std::string& where) {
      return app_.backend().any({where, kEndedPhases, app_.args.labels});
    };
    const bool known = (app_.args.all && !passedOver.empty()) || ended(space.value_or("")) ||
                       (app_.args.all && ended(""));
    if (known) return app_.console.notice("nothing to destroy");
    unknown_.emplace_back(
        app_.args.all ? "this store has never been used, so no cloud was asked"
                      : "this store knows nothing with those labels, so no cloud was asked");
    providers_.emplace();
  }

  /// Deletes a pool, and returns the resources that go with it.
  Uids deletePool(const PoolId& id) {
    auto going = app_.backend().pools().remove(id);
    if (going) app_.console.notice(id.name + ": the pool is deleted; its claims live on");
    if (going || going.error().code != policy::kNoPool) return orRefuse(std::move(going));
    refuseIfPoolIsElsewhere(app_, id);
    // A pool leaves no tombstone, but its members do.
    if (app_.backend().any({"", kEndedPhases, {{kPoolLabel, id.name}}})) {
      app_.console.notice(fmt::format("{}; nothing to destroy", going.error().message));
    } else {
      unknown_.push_back(going.error().message + ", so no cloud was asked");
      providers_.emplace();
    }
    return {};
  }

  const Uids& uids() const { return uids_; }

  /// Returns true if something that was named may be alive without this store knowing.
  bool reportUnknown() {
    const bool matters = !unknown_.empty() && !app_.args.ignoreNotFound;
    for (const auto& line : unknown_)
      matters ? app_.console.error(line) : app_.console.notice(line);
    if (!matters) return false;

    std::vector<std::string> words{"list", "--all-regions"};
    // An empty provider stands for any.
    for (const auto& provider : providers_.contains("") ? std::set<std::string>() : providers_) {
      words.insert(words.end(), {"--provider", provider});
    }
    for (const auto& [key, value] : app_.args.labels) {
      words.insert(words.end(), {"-l", fmt::format("{}={}", key, value)});
    }
    app_.console.notice(
        "Where it is fine that there is nothing to destroy, pass --ignore-not-found.");
    app_.summary.left.emplace_back("whatever was created elsewhere");
    app_.summary.next.push_back({app_.commandLine(words), "to find it"});
    app_.summary.next.push_back({app_.commandLine({"destroy", "--uid", "UID"}), "to remove it"});
    return true;
  }

 private:
  std::set<std::string> otherNamespaces(const std::string& space) try {
    std::set<std::string> names;
    for (const auto& record : app_.backend().list({.labels = app_.args.labels}))
      names.insert(record.namespaceName());
    names.erase(space);
    return names;
  } catch (const UnreadableNamespace& error) {
    app_.console.warning(error.what());
    return {};
  }

  App& app_;
  Uids uids_;
  std::vector<std::string> unknown_;
  /// The providers of the unknown names. An empty one stands for a name that no file has.
  std::set<std::string> providers_;
};

}  // namespace

int destroyCommand(App& app) {
  Problems problems;
  const auto fromFiles = readNames(app.readFiles(), app.overrides(Reading::Names), problems);
  refuseOn(std::move(problems));
  app.open(StoreAccess::Update);

  Targets targets(app);
  if (app.args.uid) {
    const auto record = findByUid(app, *app.args.uid);
    if (!record) return destroyByMarks(app);
    targets.addNamed(record->name(), record);
  }
  for (const auto& name : app.args.names) targets.addNamed(name, app.lookUp(name));
  std::vector<PoolId> pools;
  if (!app.args.pool.empty()) pools.push_back(app.pool());
  for (const auto& [apiVersion, kind, metadata, spec] : fromFiles) {
    if (kind == kPoolKind) {
      pools.push_back({metadata.namespace_, metadata.name});
      continue;
    }
    const auto record = app.backend().latest(metadata.namespace_, metadata.name);
    if (record) refuseIfElsewhere(app, spec, *record);
    targets.addNamed(metadata.name, record, checkName(spec.provider) ? spec.provider : "");
  }
  if (app.args.all || !app.args.labels.empty()) targets.addMatching();

  auto uids = app.backend().requestDeletion(targets.uids());
  for (const auto& id : pools) std::ranges::move(targets.deletePool(id), std::back_inserter(uids));
  app.beginWork(app.destroyCommandFor(uids));
  app.backend().attend(uids);
  app.drive(App::OnInterrupt::Halt);
  printDocuments(app, uids);
  const bool remains = reportRemains(app, uids);
  return targets.reportUnknown() || remains ? kMayRemain : kDone;
}

}  // namespace bivy::cli
