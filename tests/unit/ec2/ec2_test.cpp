#include "plugins/aws/compute.hpp"
#include "plugins/ec2/launch.hpp"
#include "tests/unit/aws/fake_aws.hpp"

namespace bivy::ec2 {
namespace {

using namespace bivy::test;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

Result<Plan> planOf(std::string_view fields) {
  return makePlan(BIVY_TRY(fromJsonText<Config>(fmt::format("{{{}}}", fields))), {}, nullptr);
}

TEST(Planning, SpreadsInstancesOverTheSubnets) {
  std::vector<std::string> preferred;
  const auto plan = planOf(R"("ami": "a", "count": 3, "subnetIds": ["x", "y"])").value();
  preferred.reserve(plan.parts.size());
  for (const auto& part : plan.parts) preferred.push_back(serialize(part.spec.at("subnetIds")));
  EXPECT_THAT(preferred, ElementsAre(R"(["x","y"])", R"(["y","x"])", R"(["x","y"])"));
}

TEST(Planning, RefusesABadConfigByItsField) {
  const std::string node = R"("ami": "a", "instanceProfile": "p", "subnetIds": ["x"], )";
  const StringMap fields{
      {"", "ami"},
      {R"("ami": "a", "amiParameter": "b")", "ami"},
      {R"("ami": "a", "tags": {"bivy.dev/uid": "x"})", "tags"},
      {R"("ami": "a", "volumes": [{}, {}])", "volumes[1]"},
      {R"("ami": "a", "volumes": [{"type": "io2"}])", "volumes[0].iops"},
      {R"("ami": "a", "volumes": [{"type": "gp2", "iops": 100}])", "volumes[0].iops"},
      {R"("ami": "a", "volumes": [{"type": "gp2", "throughput": 125}])", "volumes[0].throughput"},
      {R"("ami": "a", "volumes": [{"type": "st1"}])", "volumes[0].type"},
      {node + R"("cluster": {"labels": {"node-role.kubernetes.io/a": ""}})", "cluster.labels"},
      {R"("ami": "a", "cluster": {"name": "c"})", "cluster"},
      {node + R"("cluster": {"labels": {"a,b": "c"}})", "cluster.labels"},
      {node + R"("cluster": {"family": "al2023"}, "userData": "echo")", "userData"},
      {node + R"("cluster": {"family": "bottlerocket"}, "userData": "echo hi")", "userData"},
      {node + R"("cluster": {}, "userData": "#!)" + std::string(16300, 'x') + '"', "userData"}};
  for (const auto& [config, field] : fields) {
    EXPECT_EQ(errorIn(planOf(config)).field, field) << config.substr(0, 120);
  }
}

Result<std::string> forBottlerocket(std::string text) {
  InstanceSpec spec;
  spec.userData = std::move(text);
  spec.cluster = Cluster{"c", Family::Bottlerocket};
  return userDataOf(spec);
}

TEST(Toml, ThatIsBrokenIsRefusedByLineAndNotQuoted) {
  for (const char* text : {"b = \"hunter2", "b = '''hunter2", "b = ['hunter2'", "b =", "hunter2",
                           "[table", "a = 'hunter2'", "b = 1]", "b = hunter2"}) {
    const auto message = errorIn(forBottlerocket(std::string("a = 1\r\n") + text)).message;
    EXPECT_THAT(message, testing::AllOf(HasSubstr("line 2"), Not(HasSubstr("hunter2")))) << text;
  }
}

TEST(Toml, IsMergedIntoAnyTableAndNothingElse) {
  EXPECT_THAT(forBottlerocket("settings = {motd = 'hi'}").value(),
              testing::AllOf(HasSubstr(R"(motd = "hi")"), HasSubstr(R"(cluster-name = "c")")));
  EXPECT_THAT(errorIn(forBottlerocket("settings.kubernetes = 1")).message,
              HasSubstr("kubernetes must be a table"));
}

class Instances : public AwsTest {
 protected:
  Instances() {
    host.on("ec2:DescribeImages", xmlReply("DescribeImages", "<imagesSet><item/></imagesSet>"));
    request.mark = {"uid", "default/nodes", "ec2", "instance-1", 1};
    request.token = "token";
    request.spec = {{"ami", "ami-1"}, {"instanceTypes", JsonArray{"a.large", "b.large"}}};
  }

  Result<Observation> create() { return kind->decodeAndCreate(session, request); }

  aws::Session session{aws::Client(host, login, scope), "ec2"};
  std::unique_ptr<sdk::Removable<aws::Session>> kind = instanceKind();
  CreateRequest request;
};

TEST_F(Instances, SendOneRequestForEachIntentAndMoveOnOnlyWhenRefused) {
  host.on("ec2:RunInstances", xmlError(500, "InternalError"));
  host.on("ec2:RunInstances", xmlError(500, "InsufficientInstanceCapacity"));
  EXPECT_FALSE(errorIn(create()).refused);
  const auto unanswered = host.requests.back().body;

  const auto first = errorIn(create());
  EXPECT_EQ(host.requests.back().body, unanswered);
  EXPECT_TRUE(first.refused && first.retryable());

  const auto last = errorIn(create());
  EXPECT_THAT(host.requests.back().body, HasSubstr("InstanceType=b.large"));
  EXPECT_TRUE(last.refused && !last.retryable());
  EXPECT_THAT(host.mutations(), SizeIs(3));
}

TEST_F(Instances, WaitTwoMinutesForWhatMayBeTooNew) {
  host.on("ec2:RunInstances",
          xmlError(400, "InvalidParameterValue", "Invalid IAM Instance Profile name"));
  host.on("ec2:RunInstances", xmlError(400, "InvalidSubnetID.NotFound"));
  EXPECT_TRUE(errorIn(create()).retryable());
  host.time += 119s;
  EXPECT_TRUE(errorIn(create()).retryable());
  host.time += 1s;
  EXPECT_FALSE(errorIn(create()).retryable());
}

TEST_F(Instances, FailAtOnceOnAnyOtherBadParameter) {
  host.on("ec2:RunInstances", xmlError(400, "InvalidParameterValue", "wrong architecture"));
  EXPECT_FALSE(errorIn(create()).retryable());
}

class Nodes : public Instances {
 protected:
  Nodes() {
    host.on("iam:GetInstanceProfile",
            xmlReply("GetInstanceProfile",
                     "<InstanceProfile><Roles><member><Arn>role</Arn></member></Roles>"
                     "</InstanceProfile>"));
    config.ami = "a";
    config.instanceProfile = "p";
    config.subnetIds = {"s"};
    config.cluster = Cluster{"c"};
  }

  Config config;
};

TEST_F(Nodes, ThatWerePlannedWithAnEntryKeepTheirSpecs) {
  host.on("eks:DescribeAccessEntry", HttpResponse{200, {}, R"({"accessEntry": {}})"});
  const auto first = makePlan(config, {}, &session).value().parts;
  ASSERT_THAT(first, SizeIs(2));
  EXPECT_TRUE(first[0].spec.at("tags").as_object().contains(kNodeAccessTag));
  const PlanRequest again{.knownParts = {"instance-1", kNodeAccess}};
  EXPECT_TRUE(makePlan(config, again, &session).value().parts == first);
  EXPECT_TRUE(makePlan(config, again, nullptr).value().parts == first);
}

TEST_F(Nodes, ThatWerePlannedWithNoEntryKeepTheirSpecsAndGetOneOnceItIsMissing) {
  host.on("eks:DescribeAccessEntry", HttpResponse{200, {}, R"({"accessEntry": {}})"});
  host.on("eks:DescribeAccessEntry", jsonError(404, "ResourceNotFoundException"));
  PlanRequest again{.knownParts = {"instance-1"}};
  const auto stored = makePlan(config, again, &session).value().parts;
  ASSERT_THAT(stored, SizeIs(1));
  EXPECT_FALSE(stored[0].spec.at("tags").as_object().contains(kNodeAccessTag));
  EXPECT_TRUE(makePlan(config, again, nullptr).value().parts == stored);

  const auto grown = makePlan(config, again, &session).value().parts;
  ASSERT_THAT(grown, SizeIs(2));
  EXPECT_TRUE(grown[0] == stored[0]);
  again.knownParts.push_back(grown[1].key);
  EXPECT_TRUE(makePlan(config, again, nullptr).value().parts == grown);
}

TEST_F(Nodes, OfAClusterThatTakesNoEntriesGetAWarning) {
  host.on("eks:DescribeAccessEntry", jsonError(400, "InvalidRequestException"));
  const auto plan = makePlan(config, {}, &session).value();
  EXPECT_THAT(plan.parts, SizeIs(1));
  EXPECT_THAT(plan.warnings, ElementsAre(HasSubstr("aws-auth")));
}

TEST_F(Nodes, UseAnEntryThatAStrangerMadeFirstAndLeaveIt) {
  host.on("eks:CreateAccessEntry", jsonError(409, "ResourceInUseException"));
  host.on("eks:DescribeAccessEntry", jsonError(404, "ResourceNotFoundException"));
  host.on("eks:DescribeAccessEntry", HttpResponse{200, {}, R"({"accessEntry": {}})"});
  kind = nodeAccessKind();
  request.spec = sdk::toObject(NodeAccessSpec{"c", "p"});
  EXPECT_TRUE(errorIn(create()).retryable());
  const auto entry = create().value();
  EXPECT_EQ(entry.state, Presence::Ready);
  EXPECT_EQ(kind->destroy(session, {.uid = "uid", .id = entry.id}).value().state, Presence::Absent);
  EXPECT_THAT(host.mutations(), ElementsAre("eks:CreateAccessEntry"));
}

HttpResponse terminatedFor(std::string_view reason) {
  return xmlReply("DescribeInstances",
                  fmt::format("<reservationSet><item><instancesSet><item><instanceId>i-1"
                              "</instanceId><instanceState><name>terminated</name></instanceState>"
                              "<stateReason><message>{}</message></stateReason></item>"
                              "</instancesSet></item></reservationSet>",
                              reason));
}

TEST_F(Instances, ThatEndHaveFailedOnlyIfTheyNeverRan) {
  const auto observe = [&] { return kind->decodeAndObserve(session, {request, "i-1"}).value(); };
  host.on("ec2:DescribeInstances", terminatedFor("Client.VolumeLimitExceeded: full"));
  host.on("ec2:DescribeInstances", terminatedFor("Server.SpotInstanceTermination: taken back"));
  EXPECT_EQ(observe().state, Presence::Failed);
  EXPECT_EQ(observe().state, Presence::Absent);

  host.on("ec2:RunInstances",
          xmlReply("RunInstances",
                   "<instancesSet><item><instanceId>i-1</instanceId></item></instancesSet>"));
  ASSERT_EQ(create().value().state, Presence::Pending);
  const auto seen = observe();
  EXPECT_EQ(seen.state, Presence::Failed);
  EXPECT_THAT(seen.reason, HasSubstr("taken back"));
}

TEST_F(Instances, DoNotQuoteAParameterThatIsNoImage) {
  request.spec = {{"amiParameter", "/password"}};
  host.on("ssm:GetParameter", HttpResponse{200, {}, R"({"Parameter": {"Value": "hunter2"}})"});
  const auto error = errorIn(create());
  EXPECT_EQ(error.field, "amiParameter");
  EXPECT_THAT(error.message, Not(HasSubstr("hunter2")));
}

TEST_F(Instances, OfAnotherProviderAreNotListedWhateverTheFilterReturns) {
  const auto marked = [](const char* id, const char* provider) {
    return fmt::format(
        "<item><instanceId>{}</instanceId><tagSet><item><key>bivy.dev/uid</key><value>uid</value>"
        "</item><item><key>bivy.dev/provider</key><value>{}</value></item></tagSet></item>",
        id, provider);
  };
  host.on("ec2:DescribeInstances",
          xmlReply("DescribeInstances", "<reservationSet><item><instancesSet>" +
                                            marked("i-1", "eks") + marked("i-2", "ec2") +
                                            "</instancesSet></item></reservationSet>"));
  EXPECT_THAT(kind->list(session, std::nullopt).value(),
              ElementsAre(testing::Field(&Found::id, "i-2")));
}

TEST_F(Instances, ThatReadsDoNotShowAreTerminatedAllTheSame) {
  host.on("ec2:DescribeInstances", xmlReply("DescribeInstances", "<reservationSet/>"));
  host.on("ec2:TerminateInstances", xmlError(400, "InvalidInstanceID.NotFound"));
  const auto removal = kind->destroy(session, {.id = "i-1"}).value();
  EXPECT_EQ(removal.state, Presence::Absent);
  EXPECT_FALSE(removal.acknowledged);
  EXPECT_THAT(host.mutations(), SizeIs(1));
}

}  // namespace
}  // namespace bivy::ec2
