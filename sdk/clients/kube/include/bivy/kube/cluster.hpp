#pragma once

#include <bivy/host.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace bivy::kube {

/// A bearer token, a client certificate, or both. It is a secret.
struct Credential {
  std::string token;
  /// Absent: it serves until the API server refuses it.
  std::optional<Time> expires;
  std::string certPem;
  std::string keyPem;

  bool operator==(const Credential&) const = default;
};
using CredentialSource = std::function<Result<Credential>(Host&)>;

struct Endpoint {
  /// Such as `https://10.96.0.1:443`.
  std::string server;
  /// Empty: the system's certificates.
  std::string caPem;
  /// Of the kubeconfig's context, or of this pod.
  std::string namespace_ = "default";
  /// Not through the proxy variables.
  bool direct = false;
};

/// How to reach one API server. Copies share one credential, and any thread may use them.
/// No error quotes a secret.
class Cluster {
 public:
  /// `source` is asked on first use, a minute before its credential expires, and after a 401.
  Cluster(Endpoint endpoint, CredentialSource source);

  /// `files` is a list with colons, merged as kubectl does; empty: `KUBECONFIG`, or else
  /// `~/.kube/config`. An empty `context` is the current one.
  static Result<Cluster> fromKubeconfig(const std::string& files = {},
                                        const std::string& context = {});
  /// As this pod's service account, following the rotation of its token.
  static Result<Cluster> inPod(
      const std::string& directory = "/var/run/secrets/kubernetes.io/serviceaccount");
  /// `inPod` in a pod that has no `KUBECONFIG`, and otherwise `fromKubeconfig`.
  static Result<Cluster> fromEnvironment();

  const Endpoint& endpoint() const { return endpoint_; }

  Result<Credential> credential(Host& host) const;
  /// Drops a credential that was refused, unless another thread has renewed it since.
  void forget(const Credential& refused) const;

 private:
  struct Cache;

  Endpoint endpoint_;
  std::shared_ptr<Cache> cache_;
};

}  // namespace bivy::kube
