#pragma once

// The controller copies a resource's credentials into its own namespace, to destroy the resource
// after the originals have gone. The copy is made before the finalizer and removed last, and no
// agent can write to it. So it also names the uid's owner, and shows that cleanup may be due.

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
  /// The version changes with each rotation.
  std::string version;
  /// If set, no agent can start in the Resource's namespace, and the copy was not updated.
  std::optional<Error> unusable;
};

/// Brings the copy up to date.
Result<Credentials> syncCredentials(const kube::Client& client, const Settings& settings,
                                    const ResourceObject& resource);

/// The items of a pod's spec that give it credentials.
struct PodCredentials {
  JsonArray env;
  JsonArray envFrom;
  JsonArray volumes;
  JsonArray volumeMounts;
};

PodCredentials credentialsFromOriginals(const AgentSpec& agent);
Result<PodCredentials> credentialsFromCopy(const kube::Client& client, const Settings& settings,
                                           const std::string& uid);

}  // namespace bivy::pods
