#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"
#include "core/host/call_host.hpp"

#include <bivy/aws/eks_token.hpp>

namespace bivy::cli {

int tokenCommand(App& app) {
  CallHost host(app.http, *app.runtime, {});
  const auto [token, expires] =
      orRefuse(aws::mintEksToken(host, app.args.cluster, app.args.region, app.args.assumeRole));
  printJson({{"apiVersion", "client.authentication.k8s.io/v1"},
             {"kind", "ExecCredential"},
             {"status", {{"token", token}, {"expirationTimestamp", formatTime(expires)}}}});
  return kDone;
}

}  // namespace bivy::cli
