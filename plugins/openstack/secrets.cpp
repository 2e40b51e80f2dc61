// The secrets that a cluster has stored in Barbican.

#include "plugins/openstack/balancers.hpp"
#include "plugins/openstack/kinds.hpp"

namespace bivy::openstack {
namespace {

/// This key replaces `kKeepTag`, as Barbican takes no dot or slash in a key.
constexpr const char* kKeepKey = "bivy-keep";

/// The ingress controller's secrets are copies of the cluster's TLS Secrets, and it deletes them
/// with their Ingress. Any other secret may be the only copy of a key, and stays.
class Secret final : public DebrisKind {
 public:
  Secret()
      : DebrisKind({.info = {kind::kSecret}, .collection = kSecrets, .before = {kind::kGroup}}) {}

  void order(const Object& /*secret*/, Found& found) const override {
    found.after.push_back({kind::kBalancer});
  }

  ReasonToLeave reasonToLeave(Session& session, const Object& secret,
                              const std::string& uid) const override {
    if (!secret.text("name").starts_with("kube_ingress_")) {
      return "names the cluster, but may be the only copy of a key";
    }
    for (const auto& listener : BIVY_TRY(session.inventory(kListeners))) {
      if (!uses(listener, secret)) continue;
      const auto balancer = BIVY_TRY(balancerOf(session, listener));
      if (balancer && !balancerGoesWith(*balancer, uid)) {
        return fmt::format("is used by {} {}, which stays", kind::kBalancer, balancer->id());
      }
    }
    // A listing has no metadata.
    const auto metadata = session.client.send({kKeyManager,
                                               "GET",
                                               "read the metadata of secret",
                                               pathOf(kSecrets, secret.id()) + "/metadata",
                                               {},
                                               "metadata"});
    if (!metadata && !isNotFound(metadata.error())) return Failure(metadata.error());
    if (metadata && metadata->child("metadata").has(kKeepKey)) {
      return fmt::format("has the metadata key {}", kKeepKey);
    }
    return std::nullopt;
  }

 private:
  static bool uses(const Object& listener, const Object& secret) {
    auto urls = listener.texts("sni_container_refs");
    urls.push_back(listener.text("default_tls_container_ref"));
    return std::ranges::any_of(urls, [&](const auto& url) { return url.ends_with(secret.id()); });
  }
};

}  // namespace

void addSecretKinds(Kinds& kinds) { kinds.push_back(std::make_unique<Secret>()); }

}  // namespace bivy::openstack
