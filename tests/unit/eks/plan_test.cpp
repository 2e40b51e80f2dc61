#include "plugins/eks/plan.hpp"
#include "plugins/eks/addon_schema.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/user_data.hpp"
#include "tests/unit/aws/fake_aws.hpp"

#include <set>

namespace bivy::eks {
namespace {

using namespace bivy::test;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

constexpr const char* kUid = "0123abcd-4567-4000-8000-000000000000";

Result<Plan> planOf(std::string_view config, const Keys& knownParts = {}) {
  return makePlan(BIVY_TRY(fromJsonText<Config>(config)),
                  {.uid = kUid, .name = "my.env", .knownParts = knownParts});
}

PlannedPart partOf(const Plan& plan, const std::string& key) {
  const auto part = std::ranges::find(plan.parts, key, &PlannedPart::key);
  EXPECT_NE(part, plan.parts.end()) << key;
  return part == plan.parts.end() ? PlannedPart{} : *part;
}

MemberSpec memberOf(const Plan& plan, const std::string& key) {
  return fromJson<MemberSpec>(partOf(plan, key).spec).value();
}

/// A config with one node group, which has these further members.
std::string withGroup(std::string_view members) {
  return fmt::format(R"({{"nodeGroups": [{{"name": "a", {}}}]}})", members);
}

std::set<std::string> awaitedBy(const Plan& plan, const std::string& key) {
  std::set<std::string> keys;
  for (const auto& need : partOf(plan, key).needs) {
    keys.insert(need);
    keys.merge(awaitedBy(plan, need));
  }
  return keys;
}

TEST(Planning, LetsNodesButNotTheClusterWaitForTheNatGateway) {
  const auto plan = planOf(R"({"nodeGroups": [{"name": "a"}]})").value();
  EXPECT_THAT(awaitedBy(plan, "cluster"), Not(Contains("nat-1")));
  EXPECT_THAT(awaitedBy(plan, "nodes-a"),
              IsSupersetOf({"nat-1-default-route", "private-2-association", "public-default-route",
                            "node-cni-policy", "cluster-policy", "vpc-dns"}));
}

TEST(Planning, PutsNodesInPublicSubnetsWhenThereIsNoNat) {
  const auto plan =
      planOf(R"({"network": {"nat": "none"}, "nodeGroups": [{"name": "a"}]})").value();
  EXPECT_THAT(memberOf(plan, "nodes-a").subnets->parts, ElementsAre("public-1", "public-2"));
  EXPECT_THAT(awaitedBy(plan, "nodes-a"), Contains("public-2-ips"));
  EXPECT_EQ(std::ranges::count(plan.parts, "nat-gateway", &PlannedPart::kind), 0);
}

TEST(Planning, GivesEachZoneItsOwnRangesAndNatGateway) {
  const auto plan =
      planOf(R"({"network": {"cidr": "10.9.8.0/24", "zones": 3, "nat": "perZone"}})").value();
  EXPECT_EQ(partOf(plan, "public-3").spec["cidr"], "10.9.8.32/28");
  EXPECT_EQ(partOf(plan, "private-1").spec["cidr"], "10.9.8.128/28");
  EXPECT_THAT(partOf(plan, "private-3-association").needs, Contains("nat-3-routes"));
}

TEST(Planning, MakesNoNetworkInBorrowedSubnets) {
  const auto plan = planOf(R"({"network": {"subnetIds": ["subnet-1", "subnet-2"]}})").value();
  EXPECT_EQ(plan.parts.front().key, "cluster-role");
  EXPECT_EQ(plan.outputs.size(), planOf("{}")->outputs.size());
}

TEST(Planning, FlagsOnlyANameWithoutTheUid) {
  const auto plan = planOf("{}").value();
  EXPECT_EQ(plan.outputs.at("clusterName"), "my-env-0123abcd4567");
  EXPECT_FALSE(partOf(plan, "cluster").userNamed);
  EXPECT_TRUE(partOf(planOf(R"({"clusterName": "demo"})").value(), "cluster").userNamed);
}

TEST(Planning, PicksTheImageThatSuitsTheInstances) {
  const StringMap typeByGroup{
      {R"("instanceTypes": ["m5.large"])", ""},
      {R"("instanceTypes": ["g4ad.xlarge"])", ""},
      {R"("instanceTypes": ["c6gn.large"])", "AL2023_ARM_64_STANDARD"},
      {R"("instanceTypes": ["g4dn.xlarge"])", "AL2023_x86_64_NVIDIA"},
      {R"("instanceTypes": ["inf2.xlarge"])", "AL2023_x86_64_NEURON"},
      {R"("instanceTypes": ["p3.2xlarge"], "amiFamily": "AmazonLinux2")", "AL2_x86_64_GPU"},
      {R"("instanceTypes": ["g5g.xlarge"], "amiFamily": "Bottlerocket")",
       "BOTTLEROCKET_ARM_64_NVIDIA"},
      {R"("ami": "ami-1", "amiFamily": "Bottlerocket")", ""}};
  for (const auto& [group, type] : typeByGroup) {
    auto settings = memberOf(planOf(withGroup(group)).value(), "nodes-a").settings;
    EXPECT_EQ(settings["amiType"], type.empty() ? Json() : Json(type)) << group;
  }
}

TEST(Planning, MakesATemplateForEveryGroupButOneThatWasMadeWithout) {
  const auto plain = withGroup(R"("spot": true)");
  const auto hasTemplate = [](const std::string& config, const Keys& known) {
    return memberOf(planOf(config, known).value(), "nodes-a").launchTemplate.has_value();
  };
  EXPECT_TRUE(hasTemplate(plain, {}));
  EXPECT_TRUE(hasTemplate(plain, {"nodes-a", "nodes-a.template"}));
  EXPECT_FALSE(hasTemplate(plain, {"nodes-a"}));
  EXPECT_TRUE(hasTemplate(withGroup(R"("tags": {"a": "b"})"), {"nodes-a"}));
}

TEST(Planning, PutsTheCniBeforeTheNodesAndOtherAddonsAfter) {
  const auto plan = planOf(R"({"addons": [{"name": "coredns"}, {"name": "vpc-cni"}],
                               "nodeGroups": [{"name": "a"}]})")
                        .value();
  EXPECT_THAT(partOf(plan, "nodes-a").needs, Contains("addon-vpc-cni"));
  EXPECT_THAT(partOf(plan, "addon-coredns").needs, Contains("nodes-a"));
}

TEST(Planning, GivesRolesNamesThatIamTakesAndTellsApart) {
  const std::string longest(62, 'a');
  const auto plan = planOf(fmt::format(R"({{"nodeGroups": [{{"name": "{0}a", "role": {{}}}},
      {{"name": "{0}A", "role": {{}}}}, {{"name": "b", "role": {{}}}}, {{"name": "B", "role": {{}}}}],
      "podIdentities": [{{"namespace": "{0}", "serviceAccount": "{0}", "role": {{}}}}]}})",
                                       longest))
                        .value();
  std::set<std::string> names;
  for (const auto& part : plan.parts) {
    if (part.kind != std::string(aws::kRole)) continue;
    const auto name = aws::nameOf({.uid = kUid, .part = part.key});
    EXPECT_LE(name.size(), 64) << name;
    names.insert(upperCase(name));
  }
  EXPECT_EQ(names.size(), 7);
}

TEST(Planning, AttachesAPolicyOnceHoweverItIsListed) {
  const auto plan =
      planOf(R"({"nodeRole": {"policies": ["arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy",
      "service-role/X", "arn:aws:iam::aws:policy/service-role/X", "arn:aws:iam::1:policy/X"]}})")
          .value();
  EXPECT_EQ(std::ranges::count(plan.parts, Keys{"node-role"}, &PlannedPart::needs), 5);
}

TEST(Planning, KeepsItsFirstAnswerToIfNotExists) {
  constexpr std::string_view kConfig = R"({"clusterName": "a", "creationPolicy": "ifNotExists"})";
  EXPECT_EQ(planOf(kConfig, {kFoundCluster})->parts.front().kind, kFoundCluster);
  EXPECT_EQ(planOf(kConfig, {kCluster})->parts.front().kind, "vpc");
  EXPECT_EQ(planOf(kConfig, {kFoundCluster})->outputs.size(), planOf("{}")->outputs.size());
}

TEST(Planning, RefusesABadConfigByItsField) {
  const StringMap fieldByConfig{
      {R"({"network": {"cidr": "10.0.0.1/16"}})", "network.cidr"},
      {R"({"network": {"cidr": "10.0.0.0/8"}})", "network.cidr"},
      {R"({"network": {"cidr": "10.0.0.0/16x"}})", "network.cidr"},
      {R"({"network": {"zones": 2, "subnetIds": ["a", "b"]}})", "network.subnetIds"},
      {R"({"network": {"subnetIds": ["a", "a"]}})", "network.subnetIds[1]"},
      {R"({"network": {"nat": "none", "vpcId": "a"}})", "network.vpcId"},
      {R"({"network": {"privateSubnetIds": ["a"]}})", "network"},
      {R"({"network": {"securityGroupIds": ["a"]}})", "network.securityGroupIds"},
      {R"({"network": {"serviceCidr": "10.0.0.0/8"}})", "network.serviceCidr"},
      {R"({"creationPolicy": "never"})", "creationPolicy"},
      {R"({"tags": {"bivy.dev/uid": "a"}})", "tags"},
      {R"({"tags": {"a": "b,c"}})", "tags"},
      {R"({"endpoint": {"public": false, "private": false}})", "endpoint"},
      {R"({"endpoint": {"publicCidrs": ["0.0.0.0/0", "1.1.1.1/32", "a"]}})",
       "endpoint.publicCidrs[2]"},
      {R"({"logs": {"retentionDays": 1}})", "logs.retentionDays"},
      {R"({"nodeRole": {"arn": "a", "policies": ["b"]}})", "nodeRole.arn"},
      {R"({"addons": [{"name": "vpc-cni", "role": {}}]})", "addons[0].role"},
      {R"({"access": {"mode": "CONFIG_MAP", "entries": [{}]}})", "access.mode"},
      {R"({"access": {"entries": [{"type": "EC2", "groups": ["a"]}]}})", "access.entries[0].type"},
      {R"({"network": {"nat": "none"}, "fargateProfiles": [{}]})", "fargateProfiles"},
      {withGroup(R"("launchTemplate": {}, "volume": {})"), "nodeGroups[0].launchTemplate"},
      {withGroup(R"("subnetIds": ["a"])"), "nodeGroups[0].subnetIds"},
      {withGroup(R"("bottlerocket": {})"), "nodeGroups[0].bottlerocket"},
      {withGroup(R"("userData": "#!/bin/sh")"), "nodeGroups[0].userData"},
      {withGroup(R"("volume": {"type": "io2"})"), "nodeGroups[0].volume.iops"},
      {withGroup(R"("ssh": {"publicKey": "BEGIN PRIVATE KEY"})"), "nodeGroups[0].ssh.publicKey"},
      {withGroup(fmt::format(R"("preBootstrapCommands": ["{:16300}"])", "")), "nodeGroups[0]"},
      {R"({"nodeGroups": [{"name": "a"}, {"name": "a"}]})", "nodeGroups[1].name"},
      {R"({"nodeGroups": [{"name": "a", "min": 3, "max": 2}]})", "nodeGroups[0].min"},
      {R"({"nodeGroups": [{"name": "a", "desired": 3, "max": 2}]})", "nodeGroups[0].desired"},
      {R"({"nodeGroups": [{"name": "a", "instanceTypes": ["m5.large", "m7g.large"]}]})",
       "nodeGroups[0].instanceTypes"}};
  for (const auto& [config, field] : fieldByConfig) EXPECT_EQ(errorIn(planOf(config)).field, field);
}

TEST(Planning, RefusesWhatAwsWouldByItsField) {
  const auto withEntry = [](std::string_view principal, std::string_view members = "") {
    return fmt::format(R"({{"access": {{"entries": [{{"principalArn": "arn:aws:{}"{}}}]}}}})",
                       principal, members);
  };
  const auto withSettings = [](std::string_view settings) {
    return withGroup(fmt::format(R"("amiFamily": "Bottlerocket", "bottlerocket": {})", settings));
  };
  const StringMap fieldByConfig{
      {R"({"network": {"cidr": "169.254.0.0/16"}})", "network.cidr"},
      {R"({"network": {"serviceCidr": "8.8.0.0/16"}})", "network.serviceCidr"},
      {R"({"network": {"serviceCidr": "10.0.0.0/12"}})", "network.serviceCidr"},
      {R"({"network": {"serviceCidr": "10.0.9.0/24"}})", "network.serviceCidr"},
      {R"({"endpoint": {"publicCidrs": ["0.0.0.0/0", "10.1.0.0/16"]}})", "endpoint.publicCidrs[1]"},
      {R"({"endpoint": {"publicCidrs": ["192.0.2.7/32"]}})", "endpoint.publicCidrs[0]"},
      {R"({"tags": {"Team": "a", "team": "b"}})", "tags"},
      {R"({"nodeRole": {"inlinePolicy": {"Version": "2012-10-17"}}})", "nodeRole.inlinePolicy"},
      {fmt::format(R"({{"nodeRole": {{"inlinePolicy": {{"Statement": "{:a<10240}"}}}}}})", ""),
       "nodeRole.inlinePolicy"},
      {R"({"fargateProfiles": [{"name": "eks-a"}]})", "fargateProfiles[0].name"},
      {withEntry("s3:::bucket"), "access.entries[0].principalArn"},
      {withEntry("iam::1:role/aws-service-role/a/b"), "access.entries[0].principalArn"},
      {withEntry("iam::1:user/a", R"(, "type": "EC2_LINUX")"), "access.entries[0].principalArn"},
      {withEntry("iam::1:role/a", R"(, "username": "eks:a")"), "access.entries[0].username"},
      {withEntry("iam::1:role/a", R"(, "username": "a{{SessionName}}:")"),
       "access.entries[0].username"},
      {withEntry("iam::1:role/a", R"(, "groups": ["system:masters"])"), "access.entries[0].groups"},
      {R"({"version": "1.33", "nodeGroups": [{"name": "a", "amiFamily": "AmazonLinux2"}]})",
       "nodeGroups[0].amiFamily"},
      {R"({"version": "1.3", "nodeGroups": [{"name": "a", "releaseVersion": "1.34.1-2"}]})",
       "nodeGroups[0].releaseVersion"},
      {withGroup(R"("labels": {"a": ""})"), "nodeGroups[0].labels"},
      {withGroup(R"("labels": {"a": "b c"})"), "nodeGroups[0].labels"},
      {withGroup(R"("labels": {"A.b/c": "d"})"), "nodeGroups[0].labels"},
      {withGroup(R"("labels": {"eks.amazonaws.com/a": "b"})"), "nodeGroups[0].labels"},
      {withGroup(R"("labels": {"node-role.kubernetes.io/a": "b"})"), "nodeGroups[0].labels"},
      {withGroup(R"("taints": [{"key": "a b"}])"), "nodeGroups[0].taints[0].key"},
      {withGroup(R"("taints": [{"key": "a", "value": "-"}])"), "nodeGroups[0].taints[0].value"},
      {withGroup(R"("taints": [{"key": "a"}, {"key": "a"}])"), "nodeGroups[0].taints[1]"},
      {withGroup(R"("volume": {"size": 10})"), "nodeGroups[0].volume.size"},
      {withGroup(R"("volume": {"type": "standard", "size": 2000})"), "nodeGroups[0].volume.size"},
      {withGroup(R"("volume": {"type": "st1", "size": 500})"), "nodeGroups[0].volume.type"},
      {withGroup(R"("volume": {"iops": 2000})"), "nodeGroups[0].volume.iops"},
      {withGroup(R"("volume": {"type": "io1", "iops": 1001})"), "nodeGroups[0].volume.iops"},
      {withGroup(R"("volume": {"throughput": 751})"), "nodeGroups[0].volume.throughput"},
      {withGroup(R"("ssh": {"publicKey": "ecdsa-sha2-nistp256 A"})"),
       "nodeGroups[0].ssh.publicKey"},
      {withGroup(R"("ssh": {"sourceSecurityGroupIds": ["sg-1"]})"),
       "nodeGroups[0].ssh.sourceSecurityGroupIds"},
      {withSettings(R"({"a": [1, "b"]})"), "nodeGroups[0].bottlerocket"},
      {withSettings(R"({"a": [1, 0.5]})"), "nodeGroups[0].bottlerocket"},
      {withSettings(R"({"a\"": 1})"), "nodeGroups[0].bottlerocket"},
      {withSettings(R"({"a": "\"\u0001"})"), "nodeGroups[0].bottlerocket"},
      {withGroup(R"("amiFamily": "Bottlerocket", "userData": "[settings.\"a.b\"]")"),
       "nodeGroups[0].userData"}};
  for (const auto& [config, field] : fieldByConfig) {
    EXPECT_EQ(errorIn(planOf(config)).field, field) << config.substr(0, 200);
  }
}

TEST(Planning, AcceptsWhatLiesJustWithinTheLimits) {
  const Names configs{
      R"({"version": "1.32", "nodeGroups": [{"name": "a", "amiFamily": "AmazonLinux2"}]})",
      R"({"version": "1.34", "nodeGroups": [{"amiFamily": "AmazonLinux2", "ami": "ami-1"}]})",
      R"({"version": "1.34", "nodeGroups": [{"name": "a", "releaseVersion": "1.34.1-2"}]})",
      R"({"network": {"serviceCidr": "10.1.0.0/16"}, "endpoint": {"publicCidrs": ["0.0.0.0/0"]}})",
      withGroup(R"("labels": {"node.kubernetes.io/a": "b", "notkubernetes.io/a": "b"})"),
      withGroup(R"("volume": {"throughput": 750})"),
      withGroup(R"("volume": {"type": "io1", "iops": 1000})"),
      withGroup(R"("amiFamily": "Bottlerocket", "volume": {"size": 4, "iops": 3000})"),
      withGroup(R"("amiFamily": "Bottlerocket", "ami": "ami-1", "bottlerocket": {"a": [1, "b"]})")};
  for (const auto& config : configs) EXPECT_TRUE(planOf(config).has_value()) << config;
}

TEST(Planning, KeepsTheZonesAndTheNatGatewayOfAnEarlierPlan) {
  const Keys known{"nat-3", "public-3", "public-4"};
  EXPECT_EQ(partOf(planOf("{}", known).value(), "private-4").spec["zone"], 3);
  const auto grown = planOf(R"({"network": {"zones": 3}})", known).value();
  EXPECT_THAT(partOf(grown, "cluster").needs, IsSupersetOf({"public-1", "public-3", "public-4"}));
  EXPECT_EQ(partOf(grown, "nat-3").spec["subnet"], "public-3");
}

TEST(Planning, KeepsTheNumberOfZonesWhateverZonesTheGroupsName) {
  const auto subnets = [](const char* zones, const Keys& known) {
    const auto plan = planOf(withGroup(fmt::format(R"("availabilityZones": [{}])", zones)), known);
    return std::ranges::count(plan.value().parts, aws::kSubnet.kind, &PlannedPart::kind);
  };
  constexpr const char* kThree = R"("us-west-2a", "us-west-2b", "us-west-2c")";
  EXPECT_EQ(subnets(kThree, {}), 6);
  EXPECT_EQ(subnets(kThree, {"public-1", "public-2"}), 4);
  EXPECT_EQ(subnets(R"("us-west-2c")", {"public-1", "public-2", "public-3"}), 6);
}

TEST(Planning, RoutesThePrivateSubnetOfALocalZone) {
  const auto plan = planOf(R"({"network": {"localZones": ["us-west-2-lax-1a"]}})").value();
  EXPECT_EQ(std::ranges::count(plan.parts, "route-association", &PlannedPart::kind),
            std::ranges::count(plan.parts, aws::kSubnet.kind, &PlannedPart::kind));
}

TEST(Planning, LetsTheCnisOwnRoleAssignIpv6Addresses) {
  const auto plan = planOf(R"({"network": {"ipFamily": "ipv6"}, "oidcProvider": true,
                               "addons": [{"name": "vpc-cni", "role": {}}]})")
                        .value();
  EXPECT_THAT(bivy::serialize(partOf(plan, "addon.vpc-cni-role.inline-policy").spec),
              HasSubstr("ec2:AssignIpv6Addresses"));
}

TEST(Planning, KeepsRolesAsAnEarlierPlanHadThem) {
  constexpr std::string_view kConfig = R"({"access": {"mode": "CONFIG_MAP"}, "oidcProvider": true,
      "addons": [{"name": "aws-efs-csi-driver", "role": {}}], "nodeGroups": [{"name": "a"}]})";
  constexpr const char* kRole = "addon.aws-efs-csi-driver-role";
  const auto plan = planOf(kConfig, {"nodes-a", kRole}).value();
  EXPECT_EQ(memberOf(plan, "nodes-a").role->part, "node-role");
  EXPECT_EQ(partOf(plan, kRole).spec["webIdentity"].at("subject"),
            "system:serviceaccount:kube-system:efs-csi-controller-sa");
}

TEST(Planning, LetsAddonsWaitOnlyForGroupsThatHaveNodes) {
  const auto plan = planOf(R"({"addons": [{"name": "coredns"}],
                               "nodeGroups": [{"name": "a", "desired": 0}, {"name": "b"}]})")
                        .value();
  EXPECT_THAT(partOf(plan, "addon-coredns").needs, ElementsAre("cluster", "nodes-b"));
}

TEST(AddonSchema, FindsOnlyWhatIsCertain) {
  const auto schema = parseJson(R"({"$ref": "#/definitions/Top", "definitions": {
      "Loop": {"$ref": "#/definitions/Loop"},
      "Top": {"type": "object", "additionalProperties": false, "properties": {
        "list": {"items": {"type": ["string", "null"]}},
        "loop": {"$ref": "#/definitions/Loop"},
        "far": {"$ref": "other.json"},
        "open": {"additionalProperties": false, "patternProperties": {"a": {}}}}}}})")
                          .value();
  const StringMap misfitByValues{
      {R"({"list": ["a", null], "loop": 1, "far": 1, "open": {"a": 1}})", ""},
      {R"({"list": ["a", true]})", R"(list[1] must be of the type ["string","null"])"},
      {R"({"lits": []})", "there is no setting lits"},
      {"[]", R"(it must be of the type "object")"}};
  for (const auto& [values, misfit] : misfitByValues) {
    EXPECT_EQ(findMisfit(parseJson(values).value(), schema).value_or(""), misfit);
  }
}

using Quotas = AwsTest;

TEST_F(Quotas, SayWhichHaveRoomAndWhichCouldNotBeRead) {
  const auto ec2 = [&](const std::string& action, std::string_view content) {
    host.on("ec2:" + action, xmlReply(action, content));
  };
  host.on("servicequotas:GetServiceQuota", HttpResponse{200, {}, R"({"Quota": {"Value": 2}})"});
  ec2("DescribeAvailabilityZones", "<availabilityZoneInfo/>");
  ec2("DescribeVpcs", "<vpcSet><item/><item><ownerId>222222222222</ownerId></item></vpcSet>");
  ec2("DescribeAddresses", "<addressesSet><item/><item/></addressesSet>");
  host.on("ec2:DescribeInternetGateways", xmlError(403, "UnauthorizedOperation"));
  host.on("eks:ListClusters", HttpResponse{200, {}, R"({"clusters": ["a"]})"});
  ec2("DescribeInstanceTypes",
      "<instanceTypeSet><item><instanceType>m5.large</instanceType>"
      "<vCpuInfo><defaultVCpus>2</defaultVCpus></vCpuInfo></item></instanceTypeSet>");
  ec2("DescribeInstances", "<reservationSet/>");

  aws::Session session{aws::Client(host, login, scope), kProvider};
  std::map<std::string, Severity> severities;
  for (const auto& finding : quotaFindings(session)) {
    severities[finding.check] = finding.severity;
    EXPECT_EQ(finding.advice.empty(), finding.severity == Severity::Ok) << finding.check;
  }
  const std::map<std::string, Severity> expected{
      {"quota: VPCs", Severity::Ok},
      {"quota: Elastic IP addresses", Severity::Problem},
      {"quota: internet gateways", Severity::Warning},
      {"quota: EKS clusters", Severity::Ok},
      {"quota: on-demand vCPUs of standard instances", Severity::Problem}};
  EXPECT_EQ(severities, expected);
  EXPECT_TRUE(host.mutations().empty());
}

TEST(UserData, QuotesWhatGoesToTheShell) {
  const Bootstrap bootstrap{.family = AmiFamily::AmazonLinux2,
                            .ami = "ami-1",
                            .commands = {"first"},
                            .labels = {{"a", "'; reboot"}},
                            .taints = {{"k", {}, "NoExecute"}}};
  const auto text = userDataOf(bootstrap, {"demo"}).value();
  EXPECT_THAT(text,
              HasSubstr(R"('--node-labels=a='\''; reboot --register-with-taints=k=:NoExecute')"));
  EXPECT_LT(text.find("first"), text.find("bootstrap.sh 'demo'"));
}

TEST(UserData, LeavesJoiningToEksUnlessTheImageIsTheUsers) {
  EXPECT_EQ(userDataOf({}, {"demo"}), "");
  EXPECT_THAT(userDataOf({.commands = {"true"}}, {"demo"}).value(),
              AllOf(HasSubstr("multipart/mixed"), Not(HasSubstr("demo"))));
}

}  // namespace
}  // namespace bivy::eks
