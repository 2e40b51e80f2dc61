#include "plugins/eks/portable.hpp"

namespace bivy::eks {
namespace {

constexpr const char* kAccountToken = "account-token";
constexpr const char* kOutput = "portableKubeconfig";

/// A Secret that Kubernetes fills with a token, which lasts as long as the Secret does.
class AccountToken final : public ObjectKind {
 public:
  AccountToken() : ObjectKind({.name = kAccountToken, .takesToken = true}, {kube::kSecrets}) {}

 private:
  Result<Observation> observe(const ClusterConnection& connection,
                              const Json& secret) const override {
    const auto token = decodeBase64(kube::textAt(secret, "/data/token")).value_or("");
    if (token.empty()) return Observation{.reason = "Kubernetes has not issued the token yet"};
    const auto user = "token: " + bivy::serialize(Json(token));
    return Observation{.state = Presence::Ready,
                       .outputs = {{kOutput, kubeconfigOf(connection.cluster, user)}}};
  }
};

}  // namespace

void addPortableKubeconfig(PlanBuilder& builder, const std::string& uid, const Keys& goesWith,
                           const Keys& needs) {
  const auto name = "bivy-" + shortUid(uid);
  const auto add = [&](const char* key, const char* kind, JsonObject object, const Keys& more) {
    return builder.add(key, kind, ObjectSpec{builder.clusterName, std::move(object)}, goesWith,
                       concat(needs, more));
  };
  const auto account = add("portable-account", kObject, newObject(kServiceAccounts, name), {});

  auto binding = newObject(kClusterRoleBindings, name);
  binding["roleRef"] = toJson(StringMap{{"apiGroup", "rbac.authorization.k8s.io"},
                                        {"kind", "ClusterRole"},
                                        {"name", "cluster-admin"}});
  binding["subjects"] = toJson(std::vector<StringMap>{
      {{"kind", kServiceAccounts.kind}, {"namespace", kSystemNamespace}, {"name", name}}});
  add("portable-binding", kObject, std::move(binding), {account});

  auto secret = newObject(kube::kSecrets, name);
  secret["type"] = "kubernetes.io/service-account-token";
  api::setMember(secret, "metadata.annotations",
                 JsonObject{{"kubernetes.io/service-account.name", name}});
  const auto token = add("portable-token", kAccountToken, std::move(secret), {account});
  builder.plan.outputs[kOutput] = partOutput(token, kOutput);
}

ObjectKinds portableKinds() {
  ObjectKinds kinds;
  kinds.push_back(
      std::make_unique<ObjectKind>(KindInfo{.name = kObject, .takesToken = true},
                                   std::vector{kServiceAccounts, kClusterRoleBindings}));
  kinds.push_back(std::make_unique<AccountToken>());
  return kinds;
}

}  // namespace bivy::eks
