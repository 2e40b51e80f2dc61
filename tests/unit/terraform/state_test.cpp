#include "plugins/terraform/review/review.hpp"
#include "tests/unit/aws/fake_aws.hpp"

namespace bivy::terraform {
namespace {

using test::jsonError;
using test::xmlError;
using test::xmlReply;

/// Each resource is a type and its attributes. `"marked": true` stands for the mark in `tags_all`.
State stateOf(std::initializer_list<std::pair<std::string, std::string>> resources) {
  JsonArray entries;
  for (const auto& [type, text] : resources) {
    auto attributes = parseJson(text).value().as_object();
    if (attributes.erase("marked") > 0)
      attributes["tags_all"] = JsonObject{{"bivy.dev/uid", "u-1"}};
    const bool isData = type.starts_with("data.");
    entries.push_back(JsonObject{
        {"mode", isData ? "data" : "managed"},
        {"type", isData ? type.substr(5) : type},
        {"provider", fmt::format(R"(module.a.provider["registry.terraform.io/hashicorp/{}"].b)",
                                 isData ? "aws" : type.substr(0, type.find('_')))},
        {"instances", JsonArray{Json(JsonObject{{"attributes", attributes}})}}});
  }
  return State::read(JsonObject{{"version", 4}, {"resources", entries}}).value();
}

TEST(States, HoldTheirObjectsAndWhatThoseMade) {
  const auto state = stateOf({
      {"aws_instance",
       R"({"id": "i-1", "subnet_id": "subnet-1", "root_block_device": [{"volume_id": "vol-1"}]})"},
      {"aws_iam_role", R"({"id": "app", "name": "app"})"},
      {"aws_autoscaling_group", R"({"id": "app", "arn": "arn:group"})"},
      {"aws_eks_node_group", R"({"id": "c:g", "cluster_name": "c", "node_group_name": "g"})"},
      {"aws_sqs_queue", R"({"id": "https://sqs.us-west-2.amazonaws.com/1/jobs"})"},
      {"data.aws_vpc", R"({"id": "vpc-1"})"},
  });
  for (const Found& held :
       {Found{"instance", "i-1"}, Found{"ebs-volume", "vol-1"}, Found{"role", "app"},
        Found{"auto-scaling-group", "arn:group"}, Found{"node-group", "c/g"},
        Found{"sqs-queue", "https://us-west-2.queue.amazonaws.com/1/jobs"}}) {
    EXPECT_TRUE(state.holds(held)) << held.id;
  }
  for (const Found& other : {Found{"instance", "i-2"}, Found{"subnet", "subnet-1"},
                             Found{"vpc", "vpc-1"}, Found{"instance-profile", "app"},
                             Found{.kind = "instance", .id = "i-1", .unmarked = true}}) {
    EXPECT_FALSE(state.holds(other)) << other.id;
  }
  EXPECT_FALSE(state.empty());
  EXPECT_FALSE(state.has("aws_eks_cluster"));
  EXPECT_TRUE(stateOf({{"aws_eks_cluster", "{}"}}).has("aws_eks_cluster"));
  EXPECT_TRUE(stateOf({{"data.aws_vpc", "{}"}}).empty());
  EXPECT_FALSE(State::read(JsonObject{{"version", 3}}));
}

TEST(States, GoByMarksOnlyIfEveryObjectDoes) {
  const auto with = [](const std::string& type, const std::string& attributes) {
    return stateOf({{"aws_route_table", R"({"id": "rtb-1", "marked": true})"}, {type, attributes}})
        .goesByMarks();
  };
  EXPECT_TRUE(with("aws_route", R"({"route_table_id": "rtb-1"})"));
  EXPECT_TRUE(with("random_id", "{}"));
  EXPECT_FALSE(with("aws_route", R"({"route_table_id": "rtb-2"})"));
  EXPECT_FALSE(with("aws_vpc", R"({"tags_all": {}})"));
  EXPECT_FALSE(with("aws_kinesis_stream", R"({"marked": true})"));
  EXPECT_FALSE(with("helm_release", "{}"));
}

class InAws : public test::AwsTest {
 protected:
  /// Returns true if the name is refused.
  bool isTaken(const std::string& kind) {
    return checkName(session, {"a.b", "us-west-2", kind, "n"}, "u-1").value().has_value();
  }

  aws::Session session{{host, login, scope}, "terraform"};
};

TEST_F(InAws, AStackHoldsEverythingUntilItsContentsAreRead) {
  const std::string arn = "arn:aws:cloudformation:us-west-2:1:stack/s/1";
  auto state = stateOf({{"aws_cloudformation_stack", R"({"id": ")" + arn + "\"}"}});
  const Found function{"lambda-function", "arn:aws:lambda:us-west-2:1:function:made"};
  const Found stray{"vpc", "vpc-1"};
  EXPECT_TRUE(state.holds(stray));
  EXPECT_FALSE(state.holds({"cloudformation-stack", arn + '2'}));

  host.on("cloudformation:ListStackResources", xmlError(403, "AccessDenied"));
  host.on("cloudformation:ListStackResources",
          xmlReply("ListStackResources",
                   "<ListStackResourcesResult><StackResourceSummaries><member>"
                   "<PhysicalResourceId>made</PhysicalResourceId>"
                   "</member></StackResourceSummaries></ListStackResourcesResult>"));
  EXPECT_FALSE(state.readStacks(session));
  EXPECT_TRUE(state.holds(stray));
  ASSERT_TRUE(state.readStacks(session));
  EXPECT_TRUE(state.holds(function));
  EXPECT_FALSE(state.holds(stray));
}

TEST_F(InAws, ANameIsTakenByAnyObjectButOurs) {
  const auto* operation = "states:ListTagsForResource";
  JsonArray ours;
  for (const auto& [key, value] : aws::tagsOf({"u-1", "default/a", "terraform", "apply", 1})) {
    ours.push_back(JsonObject{{"key", key}, {"value", value}});
  }
  host.on(operation, jsonError(400, "ResourceNotFound"));
  host.on(operation, HttpResponse{200, {}, serialize(JsonObject{{"tags", ours}})});
  host.on(operation, HttpResponse{200, {}, R"({"tags": []})"});
  host.on(operation, jsonError(400, "AccessDeniedException"));
  EXPECT_FALSE(isTaken("state-machine"));
  EXPECT_THAT(host.requests.back().body,
              testing::HasSubstr("arn:aws:states:us-west-2:111111111111:stateMachine:n"));
  EXPECT_FALSE(isTaken("state-machine"));
  EXPECT_TRUE(isTaken("state-machine"));
  EXPECT_FALSE(checkName(session, {"a.b", "us-west-2", "state-machine", "n"}, "u-1"));
}

TEST_F(InAws, AlarmsAndClassicBalancersAreLookedUp) {
  const auto alarms = [](const std::string& content) {
    return xmlReply("DescribeAlarms",
                    "<DescribeAlarmsResult><MetricAlarms/>" + content + "</DescribeAlarmsResult>");
  };
  host.on("monitoring:DescribeAlarms", alarms(""));
  host.on("monitoring:DescribeAlarms",
          alarms("<CompositeAlarms><member><AlarmArn>arn</AlarmArn></member></CompositeAlarms>"));
  host.on("monitoring:ListTagsForResource",
          xmlReply("ListTagsForResource",
                   "<ListTagsForResourceResult><Tags/></ListTagsForResourceResult>"));
  EXPECT_FALSE(isTaken("alarm"));
  EXPECT_TRUE(isTaken("alarm"));

  host.on("elasticloadbalancing:DescribeTags", xmlError(400, "LoadBalancerNotFound"));
  host.on(
      "elasticloadbalancing:DescribeTags",
      xmlReply(
          "DescribeTags",
          "<DescribeTagsResult><TagDescriptions><member/></TagDescriptions></DescribeTagsResult>"));
  EXPECT_FALSE(isTaken("classic-load-balancer"));
  EXPECT_TRUE(isTaken("classic-load-balancer"));
}

}  // namespace
}  // namespace bivy::terraform
