#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"

namespace bivy::cli {

int tokenCommand(App& app) {
  const auto [token, expires] = orRefuse(app.backend().clusterToken());
  printJson({{"apiVersion", "client.authentication.k8s.io/v1"},
             {"kind", "ExecCredential"},
             {"status", {{"token", token}, {"expirationTimestamp", formatTime(expires)}}}});
  return kDone;
}

}  // namespace bivy::cli
