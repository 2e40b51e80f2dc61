#pragma once

#include "plugins/kubernetes/recent.hpp"

#include <bivy/kube/cluster.hpp>

namespace bivy::kubernetes {

/// One context of a kubeconfig.
struct Login {
  /// Tells it from other logins, and holds no secret.
  std::string digest;
  kube::Cluster cluster;
  std::string context;
  /// The config's kubeconfig, which is secret. If it is empty, `files` are the operator's.
  std::string text;
  std::string files;
  /// The kubeconfig is the `eks` provider's, for a cluster that bivy has named.
  bool madeByBivy = false;
};

/// Keeps logins between calls, so that an exec plugin runs once for each token, and so that a scope
/// can stand for a kubeconfig by its digest.
class Logins {
 public:
  /// An empty `context` is the current one.
  Result<Login> fromText(const std::string& text, const std::string& context);
  /// Reads `KUBECONFIG`, or else `~/.kube/config`.
  Result<Login> ofOperator(const std::string& context);

  std::optional<Login> find(const std::string& digest);
  /// Makes `find` answer the digest of a kubeconfig that `login` has replaced.
  void alias(const std::string& digest, const Login& login) { known_.put(digest, login); }

 private:
  Recent<Login> known_{24h};
};

}  // namespace bivy::kubernetes
