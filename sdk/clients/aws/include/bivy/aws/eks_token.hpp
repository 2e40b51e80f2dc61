#pragma once

#include <bivy/host.hpp>

#include <string>

namespace bivy::aws {

/// A bearer token for a cluster's Kubernetes API. It is a secret.
struct EksToken {
  std::string token;
  Time expires;
};

/// Loads the operator's credentials, and signs as `assumeRole` if there is one. An empty region is
/// the environment's.
Result<EksToken> mintEksToken(Host& host, const std::string& clusterName, const std::string& region,
                              const std::string& assumeRole = {});

}  // namespace bivy::aws
