// This file has all that the server knows of EKS.

#include "agents/server/queries.hpp"
#include "agents/server/views.hpp"
#include "core/host/call_host.hpp"
#include "core/host/installation.hpp"

#include <bivy/aws/eks_token.hpp>
#include <bivy/mark.hpp>

namespace bivy::server {
namespace {

std::string output(const Record& record, const char* name) {
  const auto* value = record.status.outputs.if_contains(name);
  return value == nullptr ? "" : plainText(*value);
}

/// The plan alone gives `clusterName`, even if a stranger's cluster has that name. Only a cluster
/// that has been ready gives a kubeconfig.
bool hasCluster(const Record& record, const api::GetClusterTokenRequest& request) {
  return record.spec().provider == "eks" && record.status.scope &&
         !output(record, "kubeconfig").empty() &&
         output(record, "clusterName") == request.cluster() &&
         (request.region().empty() || output(record, "region") == request.region());
}

}  // namespace

void getClusterToken(ThreadContext& context, const Account& account,
                     const api::GetClusterTokenRequest& request,
                     api::GetClusterTokenResponse& out) {
  const auto space = context.namespaceFor(account, request.namespace_(), Right::Use);
  auto records = context.store->listLive(space);
  std::erase_if(records, [&](const Record& record) { return !hasCluster(record, request); });
  if (records.empty()) {
    throw Refusal{Code::NOT_FOUND,
                  fmt::format("no live resource in the namespace {} has the cluster \"{}\"", space,
                              request.cluster())};
  }

  const auto& record = records.front();
  const auto role = valueOf(record.status.scope->access, "assumeRole");
  // A token is valid for every cluster of its name that admits the signer, in any region. With the
  // server's own credentials, a chosen or borrowed name would therefore open other accounts'
  // clusters.
  if (!account.operator_ && role.empty() &&
      request.cluster().find(shortUid(record.uid)) == std::string::npos) {
    throw Refusal{Code::PERMISSION_DENIED,
                  fmt::format("another account's cluster may also be called \"{}\"; leave "
                              "clusterName out, or pass --unique-names, or set assumeRole",
                              request.cluster())};
  }
  Http http(*context.runtime, {.caFile = variable("SSL_CERT_FILE")});
  CallHost host(http, *context.runtime, {});
  const auto minted = aws::mintEksToken(host, request.cluster(), output(record, "region"), role);
  if (!minted) refuseForCloud("cannot sign a token", minted.error());
  out.set_token(minted->token);
  fill(*out.mutable_expire_time(), minted->expires);
}

}  // namespace bivy::server
