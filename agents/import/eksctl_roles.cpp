#include "agents/import/eksctl.hpp"

namespace bivy::import::eksctl {
namespace {

struct Statement {
  std::vector<std::string> actions;
  std::string resource = "*";
};

/// What one of eksctl's flags allows: by a policy that AWS manages, or else inline.
struct WellKnownPolicy {
  /// The flag's name in `withAddonPolicies` and in `wellKnownPolicies`; empty where it has none.
  std::string_view forNodes;
  std::string_view forServiceAccounts;
  std::string_view managedPolicy;
  std::vector<Statement> statements;
};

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
  };
  return policies;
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
  for (const auto& policy : wellKnownPolicies()) {
    const auto name = principal == Principal::Node ? policy.forNodes : policy.forServiceAccounts;
    if (name.empty() || wellKnown[name].flag() != true) continue;
    grantsAny = true;
    if (!policy.managedPolicy.empty()) {
      role["policies"].append(wellKnown[name]).set(Json(policy.managedPolicy), wellKnown[name]);
    }
    for (const auto& [actions, resource] : policy.statements) {
      statements.push_back(
          {{"Effect", "Allow"}, {"Action", toJson(actions)}, {"Resource", resource}});
    }
  }
  if (!statements.empty() && (!policyDocument || policyDocument.isMapping())) {
    role["inlinePolicy"].set(withStatements(policyDocument.take(), statements), wellKnown);
  } else {
    role["inlinePolicy"].copy(policyDocument);
  }

  constexpr auto kAdvice = "attach that policy by its ARN";
  wellKnown["awsLoadBalancerController"].acceptOnly(false, kAdvice);
  if (principal == Principal::Node) {
    for (const auto* name : {"albIngress", "appMesh", "appMeshPreview"}) {
      wellKnown[name].acceptOnly(false, kAdvice);
    }
  }
  return grantsAny;
}

}  // namespace bivy::import::eksctl
