#pragma once

// The copy of a resource's credentials in the controller's namespace, from which it can be
// destroyed once its own namespace or Secrets have gone. It is made before the marker and removed
// last, and no agent can write to it: so it also says whose uid this is, and that something may
// need clearing up.

#include "agents/kube/controller/resource_object.hpp"
#include "agents/kube/settings.hpp"
#include "core/host/catalog.hpp"

#include <bivy/kube/client.hpp>

namespace bivy::pods {

inline constexpr std::string_view kCopyPrefix = "bivy-credentials-";

inline kube::Key copyKeyOf(const Settings& settings, const std::string& uid) {
  return {settings.home, std::string(kCopyPrefix) + uid};
}

/// Adds to `settings` what each installed provider declares about its credentials.
void addProviderDeclarations(Settings& settings, Catalog& catalog);

/// Refuses an agent that would reach beyond its namespace, or whose files would stand in for the
/// program's own.
Result<> checkAgent(const Settings& settings, const ResourceObject& resource);

struct Credentials {
  /// Changes with each rotation.
  std::string version;
  /// Why no agent can start in its own namespace, if none can. The copy then stays as it is.
  std::optional<Error> unusable;
};

/// Brings the copy up to date.
Result<Credentials> keepCredentials(const kube::Client& client, const Settings& settings,
                                    const ResourceObject& resource);

/// How credentials reach a pod: items for its spec.
struct Supply {
  JsonArray env;
  JsonArray envFrom;
  JsonArray volumes;
  JsonArray volumeMounts;
};

Supply supplyFromOriginals(const AgentSpec& agent);
Result<Supply> supplyFromCopy(const kube::Client& client, const Settings& settings,
                              const std::string& uid);

}  // namespace bivy::pods
