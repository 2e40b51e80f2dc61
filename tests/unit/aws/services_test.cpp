// What the AWS lab cannot show of the service kinds: slow states, failed deletes and old objects.

#include "plugins/aws/marked/services/services.hpp"
#include "plugins/aws/marked/marked.hpp"
#include "plugins/aws/marked/services/denials.hpp"
#include "tests/unit/aws/fake_aws.hpp"

namespace bivy::aws::services {
namespace {

using namespace bivy::test;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

HttpResponse ok(std::string body = {}) { return {200, {}, std::move(body)}; }

std::string markAs(std::string_view element) {
  return fmt::format(
      "<{0}><Key>bivy.dev/uid</Key><Value>u</Value></{0}>"
      "<{0}><Key>bivy.dev/provider</Key><Value>aws</Value></{0}>",
      element);
}

class Services : public AwsTest {
 protected:
  const sdk::Removable<Session>& kind(std::string_view name) const {
    return **std::ranges::find(kinds, name, [](const auto& each) { return each->info().name; });
  }

  Result<Removal> destroy(const char* name, const std::string& id) {
    return kind(name).destroy(session, {.uid = "u", .kind = name, .id = id, .since = host.time});
  }

  void addBucket(const std::string& versions) {
    host.on("s3:GetBucketTagging", ok("<Tagging><TagSet>" + markAs("Tag") + "</TagSet></Tagging>"));
    host.on("s3:ListMultipartUploads", ok("<ListMultipartUploadsResult/>"));
    host.on("s3:ListObjectVersions",
            ok("<ListVersionsResult>" + versions + "</ListVersionsResult>"));
  }

  void addStack(std::string_view status, std::string_view failedType) {
    host.on("cloudformation:DescribeStacks",
            xmlReply("DescribeStacks",
                     fmt::format("<Stacks><member><StackId>s</StackId><StackStatus>{}</StackStatus>"
                                 "<Tags>{}</Tags></member></Stacks>",
                                 status, markAs("member"))));
    host.on("cloudformation:ListStackResources",
            xmlReply("ListStackResources",
                     fmt::format("<StackResourceSummaries><member><ResourceType>{}</ResourceType>"
                                 "<LogicalResourceId>Held</LogicalResourceId>"
                                 "<ResourceStatus>DELETE_FAILED</ResourceStatus>"
                                 "<ResourceStatusReason>not empty</ResourceStatusReason>"
                                 "</member></StackResourceSummaries>",
                                 failedType)));
    host.on("cloudformation:DeleteStack", xmlReply("DeleteStack"));
  }

  /// Has the tagging API show our mark on these.
  void addTagged(const std::vector<std::string>& arns) {
    JsonArray listed;
    for (const auto& arn : arns) listed.push_back(JsonObject{{"ResourceARN", arn}, {"Tags", mark}});
    host.on("tagging:GetResources", ok(serialize(JsonObject{{"ResourceTagMappingList", listed}})));
  }

  std::vector<Unlisted> unreadable() {
    Discovery discovery;
    addUnreadable(discovery, session);
    return discovery.unlisted;
  }

  void beginAt(Time time) {
    const JsonObject tags{{marked::kSinceTag, formatTime(time)}};
    session.hints.journal = {{.kind = marked::kAnchor, .outputs = {{"tags", tags}}}};
  }

  static constexpr const char* kVersion = "<Version><Key>k</Key><VersionId>1</VersionId></Version>";
  static constexpr const char* kEarlier = "2026-01-01T00:00:00Z";
  JsonArray mark{JsonObject{{"Key", kUidTag}, {"Value", "u"}},
                 JsonObject{{"Key", kProviderTag}, {"Value", "aws"}}};
  Kinds kinds = serviceKinds();
  Session session{Client(host, login, scope), "aws"};
};

TEST_F(Services, ALargeBucketIsEmptiedOverSeveralCalls) {
  addBucket(kVersion);
  host.on("s3:DeleteObjects", ok("<DeleteResult/>"));
  host.beforeSend = [&] { host.time += 1s; };
  const auto removal = destroy(kBucket, "b").value();
  EXPECT_EQ(removal.state, Presence::Deleting);
  EXPECT_FALSE(removal.acknowledged);
  EXPECT_THAT(host.mutations(), ElementsAre("s3:DeleteObjects", "s3:DeleteObjects"));
  EXPECT_EQ(host.requests.back().headers["x-amz-expected-bucket-owner"], host.account);
}

TEST_F(Services, ALockedObjectStopsItsBucketWithAdvice) {
  addBucket(kVersion);
  host.on("s3:DeleteObjects",
          ok("<DeleteResult><Error><Key>k</Key><Code>AccessDenied</Code></Error></DeleteResult>"));
  const auto error = errorIn(destroy(kBucket, "b"));
  EXPECT_FALSE(error.retryable());
  EXPECT_THAT(error.message, HasSubstr("lift the object lock"));
}

TEST_F(Services, AFailedStackLeavesAFullBucketToBivy) {
  addStack("DELETE_FAILED", "AWS::S3::Bucket");
  EXPECT_EQ(destroy(kStack, "s").value().state, Presence::Deleting);
  EXPECT_THAT(host.requests.back().body, HasSubstr("RetainResources.member.1=Held"));
}

TEST_F(Services, AFailedStackIsTriedAgainAndNeverAbandonsWhatBivyCannotRemove) {
  addStack("DELETE_FAILED", "AWS::EC2::VPCGatewayAttachment");
  const auto error = errorIn(destroy(kStack, "s"));
  EXPECT_EQ(error.class_, ErrorClass::InUse);
  EXPECT_FALSE(error.refused);
  EXPECT_THAT(error.message, HasSubstr("resource Held: not empty"));
  EXPECT_THAT(host.mutations(), ElementsAre("cloudformation:DeleteStack"));
  EXPECT_THAT(host.requests.back().body, Not(HasSubstr("Retain")));
}

TEST_F(Services, WhatMayBeInAStacksWayDoesNotWaitForIt) {
  addTagged({});
  Discovery discovery;
  for (const auto* name :
       {kStack, "role", kFunction, kBucket, kDbInstance, kHostedZone, "instance"}) {
    discovery.found.push_back({.kind = name, .mark = {.uid = "u"}});
  }
  addOthers(discovery, session, "u");
  std::erase_if(discovery.found, [](const Found& each) { return each.after.empty(); });
  EXPECT_THAT(discovery.found,
              ElementsAre(Field(&Found::kind, "role"), Field(&Found::kind, kFunction)));
}

TEST_F(Services, AStackIsWaitedForWhileItChanges) {
  addStack("UPDATE_IN_PROGRESS", "");
  EXPECT_FALSE(destroy(kStack, "s").value().acknowledged);
  EXPECT_THAT(host.mutations(), IsEmpty());
}

TEST_F(Services, ATableThatIsBeingCreatedIsNotTakenForGone) {
  host.on("dynamodb:ListTables", ok(R"({"TableNames": ["t"]})"));
  host.on("dynamodb:ListTagsOfResource", jsonError(400, "ResourceNotFoundException"));
  host.on("dynamodb:DescribeTable", ok(R"({"Table": {"TableStatus": "CREATING"}})"));
  EXPECT_TRUE(errorIn(kind(kTable).list(session, "u")).retryable());
}

TEST_F(Services, AnArchivedTableDoesNotHoldUpTheListing) {
  host.on("dynamodb:ListTables", ok(R"({"TableNames": ["t"]})"));
  host.on("dynamodb:ListTagsOfResource", jsonError(400, "ResourceNotFoundException"));
  host.on("dynamodb:DescribeTable", ok(R"({"Table": {"TableStatus": "ARCHIVED"}})"));
  EXPECT_THAT(kind(kTable).list(session, "u").value(), IsEmpty());
}

TEST_F(Services, ATableThatHasJustBecomeActiveIsReadAgain) {
  beginAt(host.time);
  host.on("dynamodb:ListTables", ok(R"({"TableNames": ["t"]})"));
  host.on("dynamodb:ListTagsOfResource", jsonError(400, "ResourceNotFoundException"));
  host.on("dynamodb:ListTagsOfResource", ok(serialize(JsonObject{{"Tags", mark}})));
  host.on("dynamodb:DescribeTable", ok(R"({"Table": {"TableStatus": "ACTIVE"}})"));
  EXPECT_THAT(kind(kTable).list(session, "u").value(), ElementsAre(Field(&Found::id, "t")));
}

TEST_F(Services, ASecretThatOnlyTheTaggingApiShowsCountsIfItExists) {
  const auto arn = arnOf(session, "secretsmanager", "secret:new");
  addTagged({arnOf(session, "secretsmanager", "secret:dead"), arn});
  host.on("secretsmanager:ListSecrets", ok(R"({"SecretList": []})"));
  host.on("secretsmanager:DescribeSecret", jsonError(400, "ResourceNotFoundException"));
  host.on("secretsmanager:DescribeSecret", ok(serialize(JsonObject{{"ARN", arn}, {"Tags", mark}})));
  EXPECT_THAT(kind(kSecret).list(session, "u").value(), ElementsAre(Field(&Found::id, arn)));
}

TEST_F(Services, WhatIsOlderThanTheResourceIsNotRead) {
  beginAt(host.time);
  host.on("s3:ListBuckets",
          ok(fmt::format("<ListAllMyBucketsResult><Buckets><Bucket><Name>old</Name><CreationDate>{}"
                         "</CreationDate></Bucket></Buckets></ListAllMyBucketsResult>",
                         kEarlier)));
  host.on("lambda:ListFunctions",
          ok(R"({"Functions": [{"LastModified": "2026-01-01T00:00:00.000+0000"}]})"));
  EXPECT_THAT(kind(kBucket).list(session, "u").value(), IsEmpty());
  EXPECT_THAT(kind(kFunction).list(session, "u").value(), IsEmpty());
  EXPECT_THAT(host.operations(),
              ElementsAre("sts:GetCallerIdentity", "s3:ListBuckets", "lambda:ListFunctions"));
}

TEST_F(Services, OneOldRevisionRulesOutTheRestOfItsFamily) {
  beginAt(host.time);
  host.on("ecs:ListTaskDefinitions", ok(R"({"taskDefinitionArns": ["b:3", "b:2", "b:1", "a:1"]})"));
  host.on("ecs:DescribeTaskDefinition",
          ok(R"({"taskDefinition": {"status": "ACTIVE", "registeredAt": 1.5e9}})"));
  for (int listing = 0; listing < 2; ++listing) {
    EXPECT_THAT(kind(kTaskDefinition).list(session, "u").value(), IsEmpty());
  }
  EXPECT_THAT(host.operations(), testing::Contains("ecs:DescribeTaskDefinition").Times(2));
}

TEST_F(Services, ADenialFailsTheListingUnlessItIsAboutOneObject) {
  host.on("kms:ListKeys", ok(R"({"Keys": [{"KeyId": "k", "KeyArn": "arn"}]})"));
  host.on("kms:ListAliases", ok(R"({"Aliases": []})"));
  host.on("kms:ListResourceTags",
          jsonError(400, "AccessDeniedException", "because no identity-based policy allows it"));
  host.on("kms:ListResourceTags",
          jsonError(400, "AccessDeniedException", "because no resource-based policy allows it"));
  host.on("tagging:GetResources", ok(R"({"ResourceTagMappingList": []})"));
  EXPECT_THAT(kind(kKmsKey).list(session, "u").value(), IsEmpty());
  EXPECT_THAT(unreadable(), ElementsAre(Field(&Unlisted::kind, kKmsKey)));
  EXPECT_THAT(kind(kKmsKey).list(session, "u").value(), IsEmpty());
  EXPECT_THAT(unreadable(), IsEmpty());
  EXPECT_THAT(session.notices, ElementsAre(HasSubstr("kms-key k may not be read")));
}

TEST_F(Services, ADeniedObjectMayBeOursWhileTheTaggingApiFails) {
  host.on("kms:ListKeys", ok(R"({"Keys": [{"KeyId": "k", "KeyArn": "arn"}]})"));
  host.on("kms:ListAliases", ok(R"({"Aliases": []})"));
  host.on("kms:ListResourceTags",
          jsonError(400, "AccessDeniedException", "because no resource-based policy allows it"));
  host.on("tagging:GetResources", jsonError(500, "InternalServiceException"));
  EXPECT_THAT(kind(kKmsKey).list(session, "u").value(), IsEmpty());
  EXPECT_THAT(unreadable(), ElementsAre(Field(&Unlisted::kind, kKmsKey)));
  EXPECT_THAT(session.notices, IsEmpty());
}

TEST_F(Services, ANameIsFreeOnlyIfAwsSaysSo) {
  host.on("sqs:GetQueueUrl", jsonError(400, "QueueDoesNotExist"));
  host.on("ssm:ListTagsForResource", jsonError(400, "InvalidResourceId"));
  host.on("ecs:DescribeClusters", ok(R"({"clusters": [{"status": "INACTIVE"}]})"));
  host.on("logs:DescribeLogGroups", ok(R"({"logGroups": [{"logGroupName": "name-too"}]})"));
  host.on("s3:GetBucketTagging", xmlError(404, "NoSuchBucket"));
  host.on("events:ListTagsForResource", jsonError(400, "ResourceNotFoundException"));
  for (const auto* name : {kQueue, kParameter, kEcsCluster, kLogGroup, kBucket, kEventRule}) {
    EXPECT_EQ(tagsOfNamed(session, name, "name").value(), std::nullopt) << name;
  }
  host.on("sns:ListTagsForResource", xmlError(403, "AuthorizationError"));
  EXPECT_FALSE(tagsOfNamed(session, kTopic, "name"));
}

TEST_F(Services, AnotherAccountsBucketHasItsNameAndNoTags) {
  host.on("s3:GetBucketTagging", xmlError(403, "AccessDenied"));
  host.on("s3:ListBuckets", ok("<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>"));
  EXPECT_EQ(tagsOfNamed(session, kBucket, "name").value(), Tags{});
  EXPECT_EQ(destroy(kBucket, "name").value().state, Presence::Absent);
  EXPECT_THAT(host.mutations(), IsEmpty());
}

TEST_F(Services, OnlyKindsThatBivyCannotRemoveAreNamed) {
  addTagged({"arn:aws:s3:::bucket", "arn:aws:s3:r:1:accesspoint/a", "arn:aws:ec2:r:1:vpc/vpc-1",
             "arn:aws:ec2:r:1:network-interface/eni-1", "arn:aws:ecs:r:1:task/c/1"});
  Discovery discovery;
  addOthers(discovery, session, "u");
  EXPECT_THAT(discovery.notices, ElementsAre(HasSubstr("accesspoint/a")));
  EXPECT_THAT(discovery.found, IsEmpty());
}

TEST_F(Services, WhatGoesWithItsHolderIsNamedOnlyOnAStrangers) {
  std::vector<std::string> arns;
  for (const auto* name : {"ours", "theirs", "gone"}) {
    arns.push_back(arnOf(session, "eks", fmt::format("identityproviderconfig/{}/oidc/a/1", name)));
    arns.push_back(arnOf(session, "lambda", fmt::format("event-source-mapping:{}", name)));
    arns.push_back(arnOf(session, "rds", fmt::format("cluster-endpoint:{}", name)));
  }
  addTagged(arns);
  const auto function = arnOf(session, "lambda", "function:ours");
  const JsonArray mappings{JsonObject{{"UUID", "ours"}, {"FunctionArn", function + ":live"}},
                           JsonObject{{"UUID", "theirs"}, {"FunctionArn", function + "-not"}}};
  host.on("lambda:ListEventSourceMappings",
          ok(serialize(JsonObject{{"EventSourceMappings", mappings}})));
  host.on("eks:ListClusters", ok(R"({"clusters": ["ours", "theirs"]})"));
  const auto database = [](const char* name) {
    return fmt::format(
        "<DBCluster><DBClusterArn>{0}</DBClusterArn><CustomEndpoints>"
        "<member>{0}.cluster-custom-1.test</member></CustomEndpoints></DBCluster>",
        name);
  };
  host.on("rds:DescribeDBClusters",
          xmlReply("DescribeDBClusters",
                   "<DBClusters>" + database("ours") + database("theirs") + "</DBClusters>"));
  Discovery discovery{{{"cluster", "ours"}, {kFunction, function}, {kDbCluster, "ours"}}};
  addOthers(discovery, session, "u");
  EXPECT_THAT(discovery.notices,
              ElementsAre(HasSubstr("config/theirs"), HasSubstr("mapping:theirs"),
                          HasSubstr("endpoint:theirs")));
}

}  // namespace
}  // namespace bivy::aws::services
