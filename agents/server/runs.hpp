#pragma once

// The runs that a server keeps for its callers. Such a run does not end with any process: it lasts
// until its caller ends it, and its resources expire once the heartbeats stop.

#include "agents/server/settings.hpp"
#include "core/store/store.hpp"

#include <set>

namespace bivy::server {

/// Returns the name of the account whose run has the namespace, or "" if no account's has.
std::string ownerOfRun(Store& store, const std::string& namespaceName);

/// Returns the name of the account whose run or claim has the namespace, or "" if no account's has.
std::string ownerOf(Store& store, const std::string& namespaceName);

/// Whether a run could start in the namespace: its name has the right form, and it is unused.
bool isFreeForRun(Store& store, const Settings& settings, const std::string& namespaceName);

/// Starts runs, and knows which runs and claims have live resources. Only the writer's thread may
/// use it.
class Runs {
 public:
  Runs(Store& store, const Settings& settings) : store_(store), settings_(settings) {}

  /// Takes over the runs of an earlier server.
  void recover();

  /// Starts a run, and gives its namespace to `account`. Throws a Refusal if that is not unused.
  void start(const Account& account, const std::string& namespaceName, Duration heartbeat);

  /// Returns the group of a new run, without its id. Throws a Refusal if the heartbeat is too
  /// short.
  Group newRun(const Account& account, Duration heartbeat) const;

  /// Records new resources of a namespace. If it is a run's or a claim's, they keep the store from
  /// dropping its owner.
  void add(const std::string& namespaceName, const Uids& uids);

  /// Returns the account's own namespace, and those of its runs and claims that have live
  /// resources.
  Words namespacesOf(const Account& account);

 private:
  Owner self() const;

  Store& store_;
  const Settings& settings_;
  /// By account. A namespace stays here until `namespacesOf` finds it empty.
  std::map<std::string, std::set<std::string>> namespaces_;
};

}  // namespace bivy::server
