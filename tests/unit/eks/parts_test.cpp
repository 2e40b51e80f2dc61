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

  /// Every listing that the test has not scripted is denied.
  Discovery debris() {
    host.on("eks:ListClusters", HttpResponse{200, {}, R"({"clusters": []})"});
    if (!hasCluster) host.on("eks:DescribeCluster", jsonError(404, "ResourceNotFoundException"));
    for (const char* other :
         {"autoscaling:DescribeAutoScalingGroups", "ec2:DescribeEgressOnlyInternetGateways",
          "ec2:DescribeInstances", "ec2:DescribeLaunchTemplates", "ec2:DescribeNetworkAcls",
          "ec2:DescribeNetworkInterfaces", "ec2:DescribeRouteTables", "ec2:DescribeSecurityGroups",
          "ec2:DescribeSnapshots", "ec2:DescribeVolumes", "ec2:DescribeVpcEndpoints",
          "eks:ListAddons", "elasticfilesystem:DescribeFileSystems",
          "elasticloadbalancing:DescribeLoadBalancers", "elasticloadbalancing:DescribeTargetGroups",
          "iam:ListInstanceProfiles", "logs:DescribeLogGroups"}) {
      host.on(other, xmlError(403, "AccessDenied"));
    }
    Discovery discovery;
    addDebris(discovery, session, kUid);
    return discovery;
  }

  std::vector<std::string> debrisIds(const std::string& kind) {
    std::vector<std::string> ids;
    for (const auto& found : debris().found) {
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

  /// Under a chosen name, in a borrowed VPC.
  void showsOurCluster() {
    hasCluster = true;
    shows(aws::kVpc, {});
    host.on("eks:ListClusters", HttpResponse{200, {}, R"({"clusters": ["demo"]})"});
    host.on("eks:DescribeCluster",
            eksReply("cluster", "ACTIVE", mark,
                     {{"name", "demo"},
                      {"createdAt", "2026-01-01T00:00:00Z"},
                      {"resourcesVpcConfig", JsonObject{{"vpcId", "vpc-1"}}}}));
  }

  /// That of the first such request.
  std::string bodyOf(const std::string& operation) const {
    const auto request = std::ranges::find(host.requests, operation, &HttpRequest::operation);
    return request == host.requests.end() ? "" : request->body;
  }

  static HttpResponse eksReply(const char* member, const char* status, const Mark& owner,
                               JsonObject more = {}) {
    more["status"] = status;
    more["tags"] = toJson(aws::tagsOf(owner));
    return {200, {}, bivy::serialize(JsonObject{{member, more}})};
  }

  bool hasCluster = false;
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

TEST_F(Parts, TakeAnAddressForGoneOnlyIfItIsWhatEc2DoesNotFind) {
  shows(aws::kAddress, {"<allocationId>a</allocationId>"});
  host.on("ec2:ReleaseAddress", xmlError(400, "InvalidNetworkInterfaceID.NotFound"));
  host.on("ec2:ReleaseAddress", xmlError(400, "InvalidAllocationID.NotFound"));
  EXPECT_TRUE(errorIn(destroy("address", "a")).retryable());
  EXPECT_EQ(destroy("address", "a").value().state, Presence::Absent);
}

TEST_F(Parts, DateAnInstanceByItsBirthAndNotByItsLastStart) {
  const auto instance = [](const char* id, const char* attached, const char* more = "") {
    return fmt::format(
        "<instancesSet><item><instanceId>{}</instanceId><vpcId>vpc-1</vpcId>"
        "<launchTime>2026-01-02T00:00:00Z</launchTime><networkInterfaceSet><item><attachment>"
        "<deviceIndex>0</deviceIndex><attachTime>{}</attachTime></attachment></item>"
        "</networkInterfaceSet>{}{}</item></instancesSet>",
        id, attached, tagSet({{"kubernetes.io/cluster/demo", "owned"}}), more);
  };
  showsOurCluster();
  shows({.describeAction = "DescribeInstances", .setElement = "reservationSet"},
        {instance("new", "2026-01-02T00:00:00Z"), instance("restarted", "2025-01-01T00:00:00Z"),
         instance("auto", "2026-01-02T00:00:00Z", "<operator><managed>true</managed></operator>")});
  EXPECT_THAT(debrisIds("instance"), ElementsAre("new"));
}

TEST_F(Parts, TakeNoCopyOfASnapshotForTheDriversOwn) {
  const auto snapshot = [](const char* id, const char* volume) {
    return fmt::format(
        "<snapshotId>{}</snapshotId><volumeId>{}</volumeId>"
        "<startTime>2026-01-02T00:00:00Z</startTime>{}",
        id, volume,
        tagSet({{"kubernetes.io/cluster/demo", "owned"}, {"CSIVolumeSnapshotName", "s"}}));
  };
  showsOurCluster();
  shows({.describeAction = "DescribeSnapshots", .setElement = "snapshotSet"},
        {snapshot("own", "vol-1"), snapshot("copy", "vol-ffffffff")});
  EXPECT_THAT(debrisIds("snapshot"), ElementsAre("own"));
}

TEST_F(Parts, ReadTheTagsOfNoBalancerInAnotherVpc) {
  showsOurVpc();
  host.on("elasticloadbalancing:DescribeTargetGroups",
          xmlReply("DescribeTargetGroups",
                   "<TargetGroups>"
                   "<member><TargetGroupArn>near</TargetGroupArn><VpcId>vpc-1</VpcId></member>"
                   "<member><TargetGroupArn>far</TargetGroupArn><VpcId>vpc-2</VpcId></member>"
                   "</TargetGroups>"));
  host.on("elasticloadbalancing:DescribeTags", xmlReply("DescribeTags", "<TagDescriptions/>"));
  debris();
  EXPECT_THAT(bodyOf("elasticloadbalancing:DescribeTags"),
              testing::AllOf(HasSubstr("near"), testing::Not(HasSubstr("far"))));
}

TEST_F(Parts, AreSearchedForInTheLargestPagesAndByFilters) {
  showsOurVpc();
  debris();
  for (const auto& [operation, words] : std::multimap<std::string, std::string>{
           {"autoscaling:DescribeAutoScalingGroups", "MaxRecords=100&"},
           {"autoscaling:DescribeAutoScalingGroups", "kubernetes.io%2Fcluster%2Fdemo"},
           {"ec2:DescribeEgressOnlyInternetGateways", "MaxResults=255&"},
           {"ec2:DescribeInstances", "Filter.1.Name=tag-key"},
           {"ec2:DescribeLaunchTemplates", "MaxResults=200&"},
           {"ec2:DescribeSecurityGroups", "MaxResults=1000&"},
           {"ec2:DescribeSnapshots", "Owner.1=self"},
           {"ec2:DescribeVolumes", "MaxResults=500&"},
           {"elasticloadbalancing:DescribeLoadBalancers", "PageSize=400&"}}) {
    EXPECT_THAT(bodyOf(operation), HasSubstr(words)) << operation;
  }
}

}  // namespace
}  // namespace bivy::eks
