#include "plugins/aws/iam.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/debris.hpp"
#include "tests/unit/aws/fake_aws.hpp"

namespace bivy::eks {
namespace {

using namespace bivy::test;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kUid = "0123abcd-4567-4000-8000-000000000000";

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
    for (auto& each : allKinds()) kinds[each->info().name] = std::move(each);
  }

  Result<Observation> createCluster(const aws::RoleRef& role = {"role"}) {
    const PartRequest request{.kind = kCluster,
                              .mark = mark,
                              .spec = sdk::toObject(ClusterSpec{"demo", role, {{"subnet"}}}),
                              .needs = {{"role", {"role", {{"arn", "arn"}}}}, {"subnet", {"s"}}}};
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

  /// Those of one kind, where no other can be listed.
  std::vector<std::string> debrisIds(const std::string& kind) {
    host.on("eks:ListClusters", HttpResponse{200, {}, R"({"clusters": []})"});
    for (const char* other :
         {"ec2:DescribeVolumes", "ec2:DescribeVpcEndpoints", "ec2:DescribeSecurityGroups",
          "elasticloadbalancing:DescribeLoadBalancers", "elasticloadbalancing:DescribeTargetGroups",
          "logs:DescribeLogGroups"}) {
      host.on(other, xmlError(403, "AccessDenied"));
    }
    Discovery discovery;
    addDebris(discovery, session, kUid);
    std::vector<std::string> ids;
    for (const auto& found : discovery.found) {
      if (found.kind == kind) ids.push_back(found.id);
    }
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

TEST_F(Parts, DoNotWaitForARoleThatShouldExistAlready) {
  host.on("eks:CreateCluster",
          jsonError(400, "InvalidParameterException", "Role with arn: x, could not be assumed"));
  EXPECT_EQ(errorIn(createCluster({.borrowedArn = "x"})).class_, ErrorClass::Invalid);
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
  host.on("eks:DescribeAddon", eksReply("addon", "ACTIVE", stranger));
  host.on("eks:DescribeAccessEntry", eksReply("accessEntry", "", stranger));
  host.on("eks:DescribePodIdentityAssociation", eksReply("association", "", stranger));
  host.on("eks:DescribeFargateProfile", eksReply("fargateProfile", "ACTIVE", stranger));
  host.on("iam:GetOpenIDConnectProvider", xmlReply("GetOpenIDConnectProvider"));
  for (const char* kind :
       {kCluster, kNodeGroup, kAddon, kAccessEntry, kAccessPolicy, kPodIdentity, kFargateProfile,
        kOidcProvider, aws::kRole, aws::kPolicyAttachment, aws::kInlinePolicy}) {
    const auto removal = destroy(kind, "demo/a b").value();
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
  EXPECT_THAT(debrisIds("network-interface"), ElementsAre("cni", "eks"));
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
  EXPECT_THAT(errorIn(destroy("security-group", "a")).holders,
              ElementsAre(ObjectRef{"security-group", "c"}, ObjectRef{"security-group", "d"}));
  EXPECT_THAT(host.mutations(),
              ElementsAre("ec2:RevokeSecurityGroupIngress", "ec2:DeleteSecurityGroup"));
  EXPECT_THAT(debrisIds("security-group"), ElementsAre("a", "b"));
}

}  // namespace
}  // namespace bivy::eks
