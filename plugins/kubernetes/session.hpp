#pragma once

// How a call reaches its cluster. A scope is stored and shown, so it has only the digest of a
// config's kubeconfig. The text comes from the config or the journal, and stays in memory.

#include "plugins/kubernetes/connection.hpp"
#include "plugins/kubernetes/history.hpp"

namespace bivy::kubernetes {

inline constexpr const char* kKubeconfigKey = "kubeconfig";
inline constexpr const char* kContextKey = "context";
inline constexpr const char* kOwnerKey = "clusterOwner";

/// What the provider keeps between calls.
struct Memory {
  Logins logins;
  Catalogs catalogs{10min};
  /// The uids whose destroy leaves the rest to their cluster's, and whether it could be reached.
  Recent<bool> leftToCluster{1h};
  /// The uids of namespaces that were found empty, too late for the same call to delete them.
  Recent<bool> emptyNamespaces{1min};
  /// Removed releases whose helm was stopped, by uid and id. Its last call may still land.
  Recent<History> interrupted{15min};
};

Result<Scope> scopeOf(Host& host, Memory& memory, const StringMap& access);

struct Session {
  Host& host;
  Memory& memory;
  Scope scope;
  /// These two are set only in `discover`, and not in a sweep.
  std::optional<std::vector<KnownPart>> journal;
  std::vector<std::string> fieldsGoing;

  Result<Connection> connect() const;

  /// Returns true if the resource that gives the kubeconfig is being destroyed, and the cluster
  /// goes with it. That resource may also only have borrowed the cluster.
  bool clusterIsGoing(const std::vector<std::string>& going) const;

  using Step = std::function<Result<Removal>(Connection&, bool clusterGoing)>;
  /// Takes a step of a destroy. In a cluster that is going too, the part then counts as gone.
  Result<Removal> destroy(const DestroyRequest& request, const Step& step) const;
};

}  // namespace bivy::kubernetes
