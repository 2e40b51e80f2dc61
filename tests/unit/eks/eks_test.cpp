#include "plugins/aws/iam.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/kinds.hpp"
#include "plugins/eks/plan.hpp"
#include "tests/unit/aws/fake_aws.hpp"

#include <set>

namespace bivy::eks {
namespace {

using namespace bivy::test;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;

constexpr const char* kUid = "0123abcd-4567-4000-8000-000000000000";

Result<Plan> planOf(std::string_view config) {
  return makePlan(BIVY_TRY(fromJsonText<Config>(config)), "my.env", kUid);
}

PlannedPart partOf(const Plan& plan, const std::string& key) {
  const auto part = std::ranges::find(plan.parts, key, &PlannedPart::key);
  EXPECT_NE(part, plan.parts.end()) << key;
  return part == plan.parts.end() ? PlannedPart{} : *part;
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
  EXPECT_THAT(fromJson<NodeGroupSpec>(partOf(plan, "nodes-a").spec)->subnets.parts,
              ElementsAre("public-1", "public-2"));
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

TEST(Planning, PicksAnArmImageForGraviton) {
  const auto plan = planOf(R"({"nodeGroups": [{"name": "a", "instanceTypes": ["c6gn.large"]},
                                              {"name": "b", "instanceTypes": ["g4dn.xlarge"]}]})")
                        .value();
  EXPECT_EQ(partOf(plan, "nodes-a").spec["amiType"], "AL2023_ARM_64_STANDARD");
  EXPECT_FALSE(partOf(plan, "nodes-b").spec.contains("amiType"));
}

TEST(Planning, RefusesABadConfigByItsField) {
  const StringMap fieldByConfig{
      {R"({"network": {"cidr": "10.0.0.1/16"}})", "network.cidr"},
      {R"({"network": {"cidr": "10.0.0.0/8"}})", "network.cidr"},
      {R"({"network": {"cidr": "10.0.0.0/16x"}})", "network.cidr"},
      {R"({"network": {"zones": 2, "subnetIds": ["a", "b"]}})", "network.subnetIds"},
      {R"({"network": {"subnetIds": ["a", "a"]}})", "network.subnetIds[1]"},
      {R"({"nodeGroups": [{"name": "a"}, {"name": "a"}]})", "nodeGroups[1].name"},
      {R"({"nodeGroups": [{"name": "a", "min": 3, "max": 2}]})", "nodeGroups[0].min"},
      {R"({"nodeGroups": [{"name": "a", "desired": 3, "max": 2}]})", "nodeGroups[0].desired"},
      {R"({"nodeGroups": [{"name": "a", "instanceTypes": ["m5.large", "m7g.large"]}]})",
       "nodeGroups[0].instanceTypes"}};
  for (const auto& [config, field] : fieldByConfig) EXPECT_EQ(errorIn(planOf(config)).field, field);
}

std::string tagSet(const aws::Tags& tags) {
  std::string items;
  for (const auto& [key, value] : tags) {
    items += fmt::format("<item><key>{}</key><value>{}</value></item>", key, value);
  }
  return "<tagSet>" + items + "</tagSet>";
}

class Parts : public AwsTest {
 protected:
  Parts() {
    for (const auto family :
         {aws::vpcKinds, aws::routingKinds, aws::iamKinds, clusterKinds, debrisKinds}) {
      for (auto& each : family()) kinds[each->info().name] = std::move(each);
    }
  }

  Result<Observation> createCluster() {
    const PartRequest request{.kind = kCluster,
                              .mark = mark,
                              .spec = sdk::toObject(ClusterSpec{.name = "demo", .role = "role"}),
                              .needs = {{"role", {"role", {{"arn", "arn"}}}}}};
    return kinds[kCluster]->decodeAndCreate(session, {request});
  }

  Result<Removal> destroy(const std::string& kind, const std::string& id) {
    return kinds[kind]->destroy(session, {.uid = kUid, .kind = kind, .id = id});
  }

  std::vector<std::string> listedIds(const std::string& kind) {
    std::vector<std::string> ids;
    const auto listing = kinds[kind]->list(session, kUid).value();
    std::ranges::transform(listing, std::back_inserter(ids), &Found::id);
    return ids;
  }

  /// Each object is the content of one item.
  void shows(const aws::Ec2Type& type, const std::vector<std::string>& objects) {
    std::string items;
    for (const auto& object : objects) items += "<item>" + object + "</item>";
    host.on(fmt::format("ec2:{}", type.describeAction),
            xmlReply(type.describeAction, fmt::format("<{0}>{1}</{0}>", type.setElement, items)));
  }

  void showsOurVpc() {
    auto tags = aws::tagsOf(mark);
    tags[kClusterNameTag] = "demo";
    shows(aws::kVpc, {"<vpcId>vpc-1</vpcId>" + tagSet(tags)});
  }

  static HttpResponse eksReply(const char* member, const char* status, const Mark& owner,
                               JsonObject more = {}) {
    more["status"] = status;
    more["tags"] = toJson(aws::tagsOf(owner));
    return {200, {}, bivy::serialize(JsonObject{{member, more}})};
  }

  aws::Session session{{host, login, scope}, kProvider};
  std::map<std::string, aws::Kinds::value_type> kinds;
  Mark mark{kUid, "default/env", kProvider, "part", 2, Terms{host.now(), true, {{"team", "a b"}}}};
  Mark stranger{"other", "default/env", kProvider, "part", 2};
};

TEST_F(Parts, CarryTheWholeMarkAsTags) {
  EXPECT_EQ(aws::tagsOf(mark), (aws::Tags{{"bivy.dev/uid", kUid},
                                          {"bivy.dev/name", "default/env"},
                                          {"bivy.dev/provider", "eks"},
                                          {"bivy.dev/part", "part"},
                                          {"bivy.dev/attempt", "2"},
                                          {"bivy.dev/expires", "2026-01-02T03:04:05Z"},
                                          {"bivy.dev/hold", "true"},
                                          {"bivy.dev/label/team", "a b"}}));
  EXPECT_EQ(session.markIn(aws::tagsOf(mark), std::nullopt), mark);
}

TEST_F(Parts, NeverExpireByAnUnreadableDate) {
  auto tags = aws::tagsOf(mark);
  tags["bivy.dev/expires"] = "yesterday";
  EXPECT_FALSE(session.markIn(tags, kUid).value().terms.value().expires);
}

TEST_F(Parts, AreListedByTheirTagsWhateverTheFilterLetThrough) {
  auto otherProvider = mark;
  otherProvider.provider = "ec2";
  const auto nat = [](const char* id, const char* state, const Mark& owner) {
    return fmt::format("<natGatewayId>{}</natGatewayId><state>{}</state>{}", id, state,
                       tagSet(aws::tagsOf(owner)));
  };
  shows(aws::kNatGateway, {nat("a", "available", stranger), nat("b", "available", otherProvider),
                           nat("c", "deleted", mark), nat("d", "failed", mark)});
  EXPECT_THAT(listedIds("nat-gateway"), ElementsAre("d"));
}

TEST_F(Parts, AreFoundWithoutAnIdOnlyInTheirOwnAttempt) {
  showsOurVpc();
  EXPECT_EQ(kinds["vpc"]->decodeAndObserve(session, {{.mark = mark}}).value().id, "vpc-1");
  ++mark.attempt;
  EXPECT_EQ(kinds["vpc"]->decodeAndObserve(session, {{.mark = mark}}).value().state,
            Presence::Absent);
}

TEST_F(Parts, SkipZonesThatEksCannotUse) {
  const auto zone = [](const char* name, const char* id, const char* type) {
    return fmt::format(
        "<item><zoneName>{}</zoneName><zoneId>{}</zoneId><zoneType>{}</zoneType></item>", name, id,
        type);
  };
  host.on("ec2:DescribeAvailabilityZones",
          xmlReply("DescribeAvailabilityZones",
                   "<availabilityZoneInfo>" + zone("d", "use1-az1", "availability-zone") +
                       zone("a", "use1-bos1-az1", "local-zone") +
                       zone("b", "use1-az3", "availability-zone") +
                       zone("c", "use1-az2", "availability-zone") + "</availabilityZoneInfo>"));
  host.on("ec2:CreateSubnet", xmlReply("CreateSubnet", "<subnet><subnetId>s</subnetId></subnet>"));
  const PartRequest request{.mark = mark,
                            .spec = sdk::toObject(aws::SubnetSpec{.vpc = "vpc", .zone = 1}),
                            .needs = {{"vpc", {"vpc-1"}}}};
  ASSERT_TRUE(kinds["subnet"]->decodeAndCreate(session, {request}));
  EXPECT_THAT(host.requests.back().body,
              testing::AllOf(HasSubstr("AvailabilityZone=d&"), HasSubstr(kUid)));
}

TEST_F(Parts, WaitForARoleToReachEksButForNoOtherBadParameter) {
  host.on("eks:CreateCluster",
          jsonError(400, "InvalidParameterException", "Role with arn: x, could not be assumed"));
  host.on("eks:CreateCluster",
          jsonError(400, "InvalidParameterException", "unsupported Kubernetes version"));
  const auto early = errorIn(createCluster());
  EXPECT_TRUE(early.retryable() && early.refused);
  EXPECT_EQ(errorIn(createCluster()).class_, ErrorClass::Invalid);
}

TEST_F(Parts, TellTheirOwnClusterFromAStrangersOfTheSameName) {
  host.on("eks:CreateCluster", jsonError(409, "ResourceInUseException"));
  host.on("eks:DescribeCluster", eksReply("cluster", "CREATING", mark));
  host.on("eks:DescribeCluster", eksReply("cluster", "ACTIVE", stranger));
  EXPECT_EQ(createCluster().value().id, "demo");
  const auto clash = errorIn(createCluster());
  EXPECT_EQ(clash.class_, ErrorClass::Conflict);
  EXPECT_THAT(clash.message, HasSubstr("clusterName"));
}

TEST_F(Parts, LeaveAStrangersObjectUnderTheirNameAlone) {
  host.on("eks:DescribeCluster", eksReply("cluster", "ACTIVE", stranger));
  host.on("eks:DescribeNodegroup", eksReply("nodegroup", "ACTIVE", stranger));
  host.on("iam:GetRole", xmlReply("GetRole", "<GetRoleResult><Role/></GetRoleResult>"));
  for (const char* kind : {kCluster, kNodeGroup, aws::kRole}) {
    const auto removal = destroy(kind, "demo").value();
    EXPECT_TRUE(removal.state == Presence::Absent && !removal.acknowledged) << kind;
  }
  EXPECT_TRUE(kinds[kCluster]->retag(session, {.id = "demo", .mark = mark}).value().absent);
  EXPECT_THAT(host.mutations(), IsEmpty());
}

TEST_F(Parts, QuoteWhatGoesIntoTheKubeconfig) {
  host.on(
      "eks:CreateCluster",
      eksReply("cluster", "ACTIVE", mark,
               {{"name", "123"},
                {"endpoint", "a\"\nb"},
                {"kubernetesNetworkConfig", JsonObject{{"serviceIpv4Cidr", "172.20.0.0/16"}}}}));
  auto outputs = createCluster().value().outputs;
  EXPECT_EQ(outputs["clusterDnsIp"], "172.20.0.10");
  EXPECT_THAT(
      outputs["kubeconfig"].as_string().c_str(),
      testing::AllOf(HasSubstr(R"(server: "a\"\nb")"),
                     HasSubstr(R"(["token", "--cluster", "123", "--region", "us-west-2"])")));
}

TEST_F(Parts, SendNoDeleteToAClusterThatIsBusy) {
  host.on("eks:DescribeCluster", eksReply("cluster", "CREATING", mark));
  host.on("eks:DescribeCluster", eksReply("cluster", "DELETING", mark));
  EXPECT_TRUE(errorIn(destroy(kCluster, "demo")).retryable());
  EXPECT_TRUE(destroy(kCluster, "demo").value().acknowledged);
  EXPECT_THAT(host.mutations(), IsEmpty());
}

TEST_F(Parts, DeleteANodeGroupAgainAfterAFailureAndSayWhy) {
  const auto health = parseJson(R"({"health": {"issues": [{"code": "Stuck", "message": "why"}]}})");
  host.on("eks:DescribeNodegroup",
          eksReply("nodegroup", "DELETE_FAILED", mark, health->as_object()));
  host.on("eks:DeleteNodegroup", eksReply("nodegroup", "DELETING", mark));
  EXPECT_EQ(destroy(kNodeGroup, "demo/a").value().reason, "Stuck: why");
  EXPECT_THAT(host.mutations(), ElementsAre("eks:DeleteNodegroup"));
}

TEST_F(Parts, NameAStrangersInstanceAndLeaveIt) {
  host.on("ec2:DeleteSubnet", xmlError(400, "DependencyViolation"));
  shows(aws::kNetworkInterface,
        {"<subnetId>s</subnetId><attachment><instanceId>i-1</instanceId></attachment>"});
  EXPECT_THAT(errorIn(destroy("subnet", "s")).holders, ElementsAre(ObjectRef{"instance", "i-1"}));
  EXPECT_THAT(host.mutations(), ElementsAre("ec2:DeleteSubnet"));
}

TEST_F(Parts, TakeOnlyTheirOwnClustersDetachedInterfacesForDebris) {
  const auto interface = [](const char* id, const char* status, const char* description,
                            const aws::Tags& tags = {}) {
    return fmt::format(
        "<networkInterfaceId>{}</networkInterfaceId><vpcId>vpc-1</vpcId>"
        "<status>{}</status><description>{}</description>{}",
        id, status, description, tagSet(tags));
  };
  showsOurVpc();
  shows(
      aws::kNetworkInterface,
      {interface("cni", "available", "aws-K8S-i-1"),
       interface("eks", "available", "Amazon EKS demo"),
       interface("attached", "in-use", "aws-K8S-i-1"), interface("stranger", "available", "mine"),
       interface("neighbour", "available", "Amazon EKS demo-2"),
       interface("tagged", "available", "aws-K8S-i-2", {{"cluster.k8s.amazonaws.com/name", "x"}})});
  EXPECT_THAT(listedIds("network-interface"), ElementsAre("cni", "eks"));
}

TEST_F(Parts, RevokeTheirOwnRulesButNotAStrangersToFreeAGroup) {
  const auto group = [](const char* id, const char* name) {
    return fmt::format(
        "<groupId>{}</groupId><groupName>{}</groupName><vpcId>vpc-1</vpcId><ipPermissions><item>"
        "<groups><item><groupId>a</groupId></item></groups></item></ipPermissions>",
        id, name);
  };
  showsOurVpc();
  shows(aws::kSecurityGroup, {group("a", "k8s-elb-1"), group("b", "eks-cluster-sg-demo-1"),
                              group("c", "eks-cluster-sg-demo-2-1"), group("d", "mine")});
  shows(aws::kNetworkInterface, {});
  host.on("ec2:RevokeSecurityGroupIngress", xmlReply("RevokeSecurityGroupIngress"));
  host.on("ec2:DeleteSecurityGroup", xmlError(400, "DependencyViolation"));
  EXPECT_THAT(listedIds("security-group"), ElementsAre("a", "b"));
  EXPECT_THAT(errorIn(destroy("security-group", "a")).holders,
              ElementsAre(ObjectRef{"security-group", "c"}, ObjectRef{"security-group", "d"}));
  EXPECT_THAT(host.mutations(),
              ElementsAre("ec2:RevokeSecurityGroupIngress", "ec2:DeleteSecurityGroup"));
}

}  // namespace
}  // namespace bivy::eks
