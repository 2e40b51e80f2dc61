#include "agents/server/runs.hpp"

#include "agents/server/pool_access.hpp"
#include "agents/server/refusal.hpp"
#include "core/manifest/names.hpp"

namespace bivy::server {
namespace {

/// The annotation of a run's group that names its account.
constexpr const char* kAccount = "account";
constexpr std::size_t kRandomDigits = 12;

/// The random end keeps an account from taking a name that an operator may want later.
bool endsInRandomDigits(const std::string& name) {
  const auto hyphen = name.find_last_not_of("0123456789abcdef");
  return hyphen != std::string::npos && name[hyphen] == '-' &&
         name.size() - hyphen - 1 == kRandomDigits;
}

}  // namespace

std::string ownerOfRun(Store& store, const std::string& namespaceName) {
  const auto run = store.group(runIdOf(namespaceName));
  return run ? valueOf(run->annotations, kAccount) : "";
}

std::string ownerOf(Store& store, const std::string& namespaceName) {
  auto owner = ownerOfRun(store, namespaceName);
  return owner.empty() ? membershipOf(store, namespaceName).claimer : owner;
}

bool isFreeForRun(Store& store, const Settings& settings, const std::string& namespaceName) {
  return endsInRandomDigits(namespaceName) &&
         std::ranges::count(settings.accounts, namespaceName, &Account::namespace_) == 0 &&
         !store.group(runIdOf(namespaceName)) && !store.any({namespaceName}) &&
         !store.any({namespaceName, kEndedPhases});
}

/// No store has this lock id, so none takes the end of this process for the end of the run.
Owner Runs::self() const { return {store_.self(), "bivyd"}; }

void Runs::recover() {
  store_.commit([this] {
    std::set<std::string> spaces;
    for (const auto& record : store_.listLive(std::nullopt)) spaces.insert(record.namespaceName());
    for (const auto& space : spaces) add(space, {});
  });
}

void Runs::start(const Account& account, const std::string& namespaceName, Duration heartbeat) {
  require("namespace", checkName(namespaceName));
  if (!endsInRandomDigits(namespaceName)) {
    refuseField("namespace",
                fmt::format("a run's must end in a hyphen and {} hex digits", kRandomDigits));
  }
  if (!isFreeForRun(store_, settings_, namespaceName)) {
    refuseField("namespace", "it is in use, and a run needs a new one", Code::PERMISSION_DENIED);
  }
  auto run = newRun(account, heartbeat);
  run.id = runIdOf(namespaceName);
  store_.saveGroup(run, {});
}

Group Runs::newRun(const Account& account, Duration heartbeat) const {
  if (heartbeat < 1s) refuseField("run.heartbeat", "must be at least 1s");
  return {.owner = self(), .heartbeat = heartbeat, .annotations = {{kAccount, account.name}}};
}

void Runs::add(const std::string& namespaceName, const Uids& uids) {
  if (const auto membership = membershipOf(store_, namespaceName); !membership.claimer.empty()) {
    saveMembership(store_, namespaceName, membership, uids);
    namespaces_[membership.claimer].insert(namespaceName);
  }
  auto run = store_.group(runIdOf(namespaceName));
  if (!run || !run->annotations.contains(kAccount)) return;
  run->owner = self();
  store_.saveGroup(*run, uids);
  namespaces_[run->annotations[kAccount]].insert(namespaceName);
}

Words Runs::namespacesOf(const Account& account) {
  auto& spaces = namespaces_[account.name];
  std::erase_if(spaces, [&](const std::string& space) {
    return store_.countLive(space).empty() || ownerOf(store_, space) != account.name;
  });
  Words all{account.namespace_};
  all.insert(all.end(), spaces.begin(), spaces.end());
  return all;
}

}  // namespace bivy::server
