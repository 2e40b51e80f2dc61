#include "plugins/eks/permissions.hpp"

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/permissions.hpp"
#include "plugins/eks/logs.hpp"

namespace bivy::eks {

std::vector<CheckResult> checkReads(aws::Session& session) {
  using aws::kUnusedName;
  using aws::withoutValue;
  auto& client = session.client;
  const auto& identity = client.identity();
  const auto inCluster = [&](const char* action, Names path) {
    path.insert(path.begin(), {"clusters", kUnusedName});
    return withoutValue(client.rest(aws::kEks, {action, "GET", std::move(path)}));
  };
  const auto inVpc = [&](const char* action) {
    return withoutValue(client.query(aws::kEc2, action, {{"MaxResults", "5"}}));
  };
  const auto logGroup = fmt::format("/aws/eks/{}/cluster", kUnusedName);
  const auto issuer = fmt::format("oidc.eks.{}.amazonaws.com/id/{}", identity.region, kUnusedName);
  auto results = aws::judgeReads(
      "clusters", {withoutValue(aws::clusterNames(session)), inVpc("DescribeVpcEndpoints"),
                   inVpc("DescribeNetworkAcls"), inVpc("DescribeEgressOnlyInternetGateways"),
                   inCluster("DescribeCluster", {}), inCluster("ListAddons", {"addons"}),
                   inCluster("ListNodegroups", {"node-groups"}),
                   inCluster("DescribeNodegroup", {"node-groups", kUnusedName}),
                   withoutValue(oidcProviderTags(session, oidcProviderArn(identity, issuer))),
                   withoutValue(client.json(aws::kLogs, "DescribeLogGroups",
                                            {{"logGroupNamePrefix", logGroup}})),
                   withoutValue(client.json(aws::kLogs, "ListTagsForResource",
                                            {{"resourceArn", logGroupArn(session, logGroup)}}))});

  // EKS denies these to everybody in a region that lacks the feature.
  for (auto& result :
       aws::judgeReads("features", {inCluster("ListFargateProfiles", {"fargate-profiles"}),
                                    inCluster("ListCapabilities", {"capabilities"})})) {
    if (result.severity == Severity::Ok) continue;
    result.severity = Severity::Warning;
    result.advice = "allow it, unless the region does not have that feature";
    results.push_back(std::move(result));
  }
  return results;
}

}  // namespace bivy::eks
