#include "agents/import/eksctl.hpp"

namespace bivy::import::eksctl {
namespace {

struct Statement {
  std::vector<std::string> actions;
  std::string resource = "*";
  JsonObject condition;
};

/// What one of eksctl's flags allows: by a policy that AWS manages, or else inline.
struct WellKnownPolicy {
  /// The flag's name in `withAddonPolicies` and in `wellKnownPolicies`; empty where it has none.
  std::string_view forNodes;
  std::string_view forServiceAccounts;
  std::string_view managedPolicy;
  std::vector<Statement> statements;
};

std::vector<std::string> actionsOf(std::string_view service, std::vector<std::string> names) {
  for (auto& name : names) name = fmt::format("{}:{}", service, name);
  return names;
}

JsonObject condition(const char* test, const char* key, const char* value) {
  return {{test, JsonObject{{key, value}}}};
}

/// The controller may delete and reconfigure only what has its tag.
std::vector<Statement> loadBalancerController() {
  constexpr const char* kElb = "elasticloadbalancing";
  const auto tagged = condition("Null", "aws:ResourceTag/elbv2.k8s.aws/cluster", "false");
  const auto tagging = condition("Null", "aws:RequestTag/elbv2.k8s.aws/cluster", "false");
  const auto webAcls = std::vector<std::string>{"AssociateWebACL", "DisassociateWebACL",
                                                "GetWebACL", "GetWebACLForResource"};
  return {{{"iam:CreateServiceLinkedRole"},
           "*",
           condition("StringEquals", "iam:AWSServiceName", "elasticloadbalancing.amazonaws.com")},
          {{"acm:DescribeCertificate", "acm:ListCertificates", "cognito-idp:DescribeUserPoolClient",
            "ec2:Describe*", "ec2:GetCoipPoolUsage", "ec2:GetSecurityGroupsForVpc",
            "elasticloadbalancing:Describe*", "iam:GetServerCertificate",
            "iam:ListServerCertificates"}},
          {actionsOf("waf-regional", webAcls)},
          {actionsOf("wafv2", webAcls)},
          {actionsOf("shield", {"CreateProtection", "DeleteProtection", "DescribeProtection",
                                "GetSubscriptionState"})},
          {actionsOf("ec2", {"AuthorizeSecurityGroupIngress", "CreateSecurityGroup",
                             "RevokeSecurityGroupIngress"})},
          {{"ec2:CreateTags"},
           "arn:*:ec2:*:*:security-group/*",
           condition("StringEquals", "ec2:CreateAction", "CreateSecurityGroup")},
          {actionsOf("ec2", {"CreateTags", "DeleteSecurityGroup", "DeleteTags"}),
           "arn:*:ec2:*:*:security-group/*", tagged},
          {actionsOf(kElb, {"CreateLoadBalancer", "CreateTargetGroup"}), "*", tagging},
          {actionsOf(kElb, {"AddTags"}), "*",
           condition("StringLike", "elasticloadbalancing:CreateAction", "Create*")},
          {actionsOf(kElb, {"AddTags", "RemoveTags"}), "arn:*:elasticloadbalancing:*:*:listener*"},
          {actionsOf(kElb, {"AddListenerCertificates", "CreateListener", "CreateRule",
                            "DeleteListener", "DeleteRule", "DeregisterTargets", "ModifyListener",
                            "ModifyRule", "RegisterTargets", "RemoveListenerCertificates",
                            "SetRulePriorities", "SetWebAcl"})},
          {actionsOf(kElb, {"AddTags", "DeleteLoadBalancer", "DeleteTargetGroup", "Modify*",
                            "RemoveTags", "SetIpAddressType", "SetSecurityGroups", "SetSubnets"}),
           "*", tagged}};
}

std::vector<Statement> appMesh(const char* service) {
  return {{actionsOf(service, {"*"})},
          {actionsOf("route53", {"ChangeResourceRecordSets", "CreateHealthCheck",
                                 "DeleteHealthCheck", "GetHealthCheck", "UpdateHealthCheck"})},
          {actionsOf("servicediscovery",
                     {"CreateService", "DeleteService", "DeregisterInstance", "Get*", "List*",
                      "RegisterInstance", "UpdateInstanceCustomHealthStatus"})}};
}

const std::vector<WellKnownPolicy>& wellKnownPolicies() {
  static const Statement changeRecords{{"route53:ChangeResourceRecordSets"},
                                       "arn:*:route53:::hostedzone/*"};
  static const std::vector<WellKnownPolicy> policies{
      {"imageBuilder", "imageBuilder", "AmazonEC2ContainerRegistryPowerUser"},
      {"cloudWatch", "", "CloudWatchAgentServerPolicy"},
      {"ebs", "ebsCSIController", kEbsPolicy},
      {"", "efsCSIController", kEfsPolicy},
      {"autoScaler",
       "autoScaler",
       "",
       {{{"autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeAutoScalingInstances",
          "autoscaling:DescribeLaunchConfigurations", "autoscaling:DescribeScalingActivities",
          "autoscaling:DescribeTags", "autoscaling:SetDesiredCapacity",
          "autoscaling:TerminateInstanceInAutoScalingGroup", "ec2:DescribeImages",
          "ec2:DescribeInstanceTypes", "ec2:DescribeLaunchTemplateVersions",
          "ec2:GetInstanceTypesFromInstanceRequirements", "eks:DescribeNodegroup"}}}},
      {"externalDNS",
       "externalDNS",
       "",
       {changeRecords,
        {{"route53:ListHostedZones", "route53:ListResourceRecordSets",
          "route53:ListTagsForResource"}}}},
      {"certManager",
       "certManager",
       "",
       {changeRecords,
        {.actions = {"route53:ListHostedZonesByName", "route53:ListResourceRecordSets"}},
        {{"route53:GetChange"}, "arn:*:route53:::change/*"}}},
      {"efs",
       "",
       "",
       {{{"ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface",
          "ec2:DescribeNetworkInterfaceAttribute", "ec2:DescribeNetworkInterfaces",
          "ec2:DescribeSubnets", "ec2:ModifyNetworkInterfaceAttribute", "elasticfilesystem:*"}}}},
      {"fsx",
       "",
       "",
       {{.actions = {"fsx:*"}},
        {{"iam:AttachRolePolicy", "iam:CreateServiceLinkedRole", "iam:PutRolePolicy"},
         "arn:*:iam::*:role/aws-service-role/*"}}},
      {"xRay",
       "",
       "",
       {{{"xray:GetSamplingRules", "xray:GetSamplingStatisticSummaries", "xray:GetSamplingTargets",
          "xray:PutTelemetryRecords", "xray:PutTraceSegments"}}}},
      {"awsLoadBalancerController", "awsLoadBalancerController", "", loadBalancerController()},
      {"albIngress", "", "", loadBalancerController()},
      {"appMesh", "", "", appMesh("appmesh")},
      {"appMeshPreview", "", "", appMesh("appmesh-preview")},
  };
  return policies;
}

Json toStatement(const Statement& statement) {
  JsonObject object{
      {"Effect", "Allow"}, {"Action", toJson(statement.actions)}, {"Resource", statement.resource}};
  if (!statement.condition.empty()) object["Condition"] = statement.condition;
  return object;
}

/// Returns the user's policy document, if there is one, with these statements after its own.
Json withStatements(const Json& written, const JsonArray& added) {
  auto document = written.is_object() ? written.get_object() : JsonObject{};
  document.emplace("Version", "2012-10-17");
  auto& statements = document["Statement"];
  if (!statements.is_array()) statements = JsonArray(statements.is_null() ? 0 : 1, statements);
  for (const auto& statement : added) statements.get_array().push_back(statement);
  return document;
}

}  // namespace

bool translateRole(const Permissions& permissions, Principal principal, const Target& role) {
  const auto& [roleArn, policyArns, policyDocument, boundary, wellKnown] = permissions;
  bool grantsAny = roleArn || policyDocument || !policyArns.items().empty();
  role["arn"].copy(roleArn);
  role["permissionsBoundary"].copy(boundary);
  for (const auto& arn : policyArns.items()) role["policies"].append(arn).copy(arn);

  JsonArray statements;
  std::set<std::string> written;
  for (const auto& policy : wellKnownPolicies()) {
    const auto name = principal == Principal::Node ? policy.forNodes : policy.forServiceAccounts;
    if (name.empty() || !wellKnown) continue;
    const auto flag = (*wellKnown)[name];
    if (flag.flag() != true) continue;
    grantsAny = true;
    if (!policy.managedPolicy.empty())
      role["policies"].append(flag).set(Json(policy.managedPolicy), flag);
    JsonArray own;
    std::ranges::transform(policy.statements, std::back_inserter(own), toStatement);
    // albIngress is the older name of another flag.
    if (written.insert(serialize(own)).second)
      statements.insert(statements.end(), own.begin(), own.end());
  }
  if (!statements.empty() && (!policyDocument || policyDocument.isMapping())) {
    role["inlinePolicy"].set(withStatements(policyDocument.take(), statements),
                             wellKnown.value_or(roleArn));
  } else {
    role["inlinePolicy"].copy(policyDocument);
  }
  return grantsAny;
}

}  // namespace bivy::import::eksctl
