#include "plugins/kubernetes/kinds.hpp"

namespace bivy::kubernetes {
namespace {

// The members of a scope that are no scope keys, so that only `scopeOf` sets them.
constexpr const char* kClusterKey = "cluster";
constexpr const char* kLoginKey = "login";
constexpr const char* kFirstContextKey = "firstContext";

constexpr const char* kDependency = "dependency";

/// A resource stays with its first context when the operator switches to another.
Result<Login> operatorsLogin(Logins& logins, const StringMap& access) {
  const auto context = valueOf(access, kContextKey);
  if (context.empty() && access.contains(kFirstContextKey)) {
    if (auto login = logins.ofOperator(access.at(kFirstContextKey))) return login;
  }
  return logins.ofOperator(context);
}

/// Returns nothing for a config's kubeconfig that this process has not been given.
Result<std::optional<Login>> loginFor(Logins& logins, const StringMap& access) {
  if (access.contains(kKubeconfigKey)) {
    return logins.fromText(access.at(kKubeconfigKey), valueOf(access, kContextKey));
  }
  if (access.contains(kLoginKey)) return logins.find(access.at(kLoginKey));
  return operatorsLogin(logins, access);
}

}  // namespace

Result<Scope> scopeOf(Host& host, Memory& memory, const StringMap& access) {
  Scope scope{.identity = {{kClusterKey, valueOf(access, kClusterKey)}}, .access = access};
  scope.access.erase(kKubeconfigKey);
  const auto reach = [&]() -> Result<> {
    const auto login = BIVY_TRY(loginFor(memory.logins, access));
    // The listing that starts a destroy brings the kubeconfig, and checks the cluster.
    if (!login) return {};
    if (login->text.empty()) {
      scope.access[kFirstContextKey] = login->context;
    } else {
      scope.access[kLoginKey] = login->digest;
    }
    if (login->madeByBivy) scope.access.emplace(kOwnerKey, kDependency);
    scope.identity[kClusterKey] = BIVY_TRY(clusterIdOf(host, login->cluster));
    scope.access[kClusterKey] = scope.identity[kClusterKey];
    return {};
  };
  const auto reached = reach();
  // A cluster that cannot be reached may be going, which only a destroy is told.
  const bool mayBeGoing = access.contains(kClusterKey) && valueOf(access, kOwnerKey) == kDependency;
  if (reached || mayBeGoing) return scope;
  return Failure(reached.error());
}

Result<Connection> Session::connect() const {
  const auto with = [&](Login login) {
    return Connection(host, std::move(login), valueOf(scope.identity, kClusterKey),
                      memory.catalogs);
  };
  if (auto login = BIVY_TRY(loginFor(memory.logins, scope.access))) return with(*std::move(login));

  for (const auto& part : journal.value_or(std::vector<KnownPart>{})) {
    const auto text = part.kind == kTerms ? kube::textAt(part.spec, "/kubeconfig") : "";
    if (text.empty()) continue;
    auto login = BIVY_TRY(memory.logins.fromText(text, valueOf(scope.access, kContextKey)));
    memory.logins.alias(scope.access.at(kLoginKey), login);
    return with(std::move(login));
  }
  auto connection = operatorsLogin(memory.logins, scope.access).map(with);
  if (connection && connection->confirm()) return connection;
  return badCredentials(
      "this command is not given the config's kubeconfig; set KUBECONFIG to one for that cluster");
}

bool Session::clusterIsGoing(const std::vector<std::string>& going) const {
  return valueOf(scope.access, kOwnerKey) == kDependency &&
         std::ranges::count(going, kKubeconfigKey) + std::ranges::count(going, kContextKey) > 0;
}

Result<Removal> Session::destroy(const DestroyRequest& request, const Step& step) const {
  auto connection = connect();
  // A cluster that was restored from a backup of ours has our marks too.
  const auto confirm = [&] {
    return connection ? connection->confirm() : Failure(connection.error());
  };
  if (!clusterIsGoing(request.fieldsGoing)) {
    memory.leftToCluster.erase(request.uid);
    BIVY_TRY(confirm());
    return step(*connection, false);
  }

  // The cluster's own destroy waits for this one, and ends only when the cluster is gone.
  if (memory.leftToCluster.find(request.uid) == false) return sdk::removed();
  const auto reached = confirm();
  if (!reached && reached.error().code == kWrongScope) return Failure(reached.error());
  memory.leftToCluster.put(request.uid, reached.has_value());
  if (!reached) return sdk::removed();
  if (const auto outcome = step(*connection, true); !outcome) {
    host.log(LogLevel::Info, fmt::format("{} is left to go with its cluster: {}", request.id,
                                         outcome.error().summary()));
  }
  return sdk::removed();
}

}  // namespace bivy::kubernetes
