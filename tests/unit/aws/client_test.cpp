#include "tests/unit/aws/fake_aws.hpp"

#include <bivy/aws/eks_token.hpp>

#include <openssl/evp.h>

namespace bivy::aws {
namespace {

using namespace bivy::test;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

// The expected signatures were computed by botocore 1.43.
class Signer : public AwsTest {
 protected:
  HttpRequest signedFor(Request request) {
    const auto settings = Settings::load().value();
    return sign(std::move(request), settings.endpoint(kEks, "us-west-2").value(),
                {"AKIDEXAMPLE", "secret/key+example", "session/token+="}, host.now());
  }
};

TEST_F(Signer, SignsAFormAsBotocoreDoes) {
  auto request = signedFor(
      {.method = "POST",
       .headers = {{"content-type", "application/x-www-form-urlencoded;   charset=utf-8"}},
       .body = encodeParams({{"B", "a b"}, {"Action", "A"}})});
  EXPECT_EQ(request.headers["authorization"],
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260102/us-west-2/eks/aws4_request, "
            "SignedHeaders=content-type;host;x-amz-date;x-amz-security-token, "
            "Signature=95c86433c4c1ae9ac17fa8d834e9d567edb6f8fd9bc7fd40e22059044df975e6");
}

TEST_F(Signer, SignsPathsAndQueriesThatNeedEscaping) {
  auto request = signedFor(
      {.method = "DELETE",
       .path = {"tags", "arn:aws:eks:us-west-2:1:cluster/a"},
       .query = {{"tagKeys", "z/é +"}, {"tagKeys", "a"}, {"flag", ""}, {"a-b", "1"}, {"a", "~"}}});
  EXPECT_EQ(request.url,
            "https://eks.us-west-2.amazonaws.com/tags/arn%3Aaws%3Aeks%3Aus-west-2%3A1%3Acluster%2Fa"
            "?a=~&a-b=1&flag=&tagKeys=a&tagKeys=z%2F%C3%A9%20%2B");
  EXPECT_THAT(request.headers["authorization"],
              EndsWith("f46a2aa780e80c42e14737b9b9e5b44f10332efc72b14078bb7893bac5ed2236"));
}

TEST_F(Signer, SignsAnEndpointsPortAndPrefix) {
  set("AWS_ENDPOINT_URL", "http://127.0.0.1:4566/prefix/");
  EXPECT_THAT(signedFor({.path = {"clusters"}}).headers["authorization"],
              EndsWith("80c2fc60a7bbe52f6a8863735218869fb2902d4e2ad0da93192b6419e85b353a"));
}

TEST_F(Signer, MintsAnEksTokenWithoutSendingAnything) {
  set("AWS_REGION", "us-west-2");
  const auto [token, expires] = mintEksToken(host, "demo", "").value();
  ASSERT_THAT(token, testing::MatchesRegex("k8s-aws-v1\\.[A-Za-z0-9_-]+"));
  auto encoded = token.substr(token.find('.') + 1);
  std::ranges::replace(encoded, '-', '+');
  std::ranges::replace(encoded, '_', '/');
  encoded.resize((encoded.size() + 3) / 4 * 4, '=');
  std::vector<unsigned char> url(encoded.size());
  EVP_DecodeBlock(url.data(), reinterpret_cast<const unsigned char*>(encoded.data()),
                  static_cast<int>(encoded.size()));
  EXPECT_THAT(
      reinterpret_cast<const char*>(url.data()),
      testing::AllOf(testing::StartsWith("https://sts.us-west-2.amazonaws.com/?Action="),
                     EndsWith("f3b3111125c697e4d7ec33d59f6c4ae6662ea0f595bb788c905d545ed9e5764b")));
  EXPECT_EQ(expires, host.now() + 14min);
  EXPECT_THAT(host.requests, SizeIs(0));
}

class Profiles : public AwsTest {
 protected:
  static Endpoint endpoint(const Service& service, const std::string& region = "us-west-2") {
    return Settings::load().value().endpoint(service, region).value();
  }
};

TEST_F(Profiles, EndpointsFollowThePartition) {
  EXPECT_EQ(endpoint(kEc2, "cn-northwest-1").host, "ec2.cn-northwest-1.amazonaws.com.cn");
  EXPECT_EQ(endpoint(kIam, "us-gov-east-1").host, "iam.us-gov.amazonaws.com");
  EXPECT_EQ(endpoint(kIam).signingRegion, "us-east-1");
  EXPECT_EQ(partitionOf("us-isob-east-1"), "aws-iso-b");
  EXPECT_EQ(errorIn(Settings::load()->region("x.example/")).field, "region");
}

TEST_F(Profiles, TheMostSpecificEndpointWins) {
  write("config",
        "[default]\nendpoint_url = http://profile\nservices = lab\n"
        "[services lab]\neks =\n  endpoint_url = http://section\n");
  EXPECT_EQ(endpoint(kEc2).host, "profile");
  EXPECT_EQ(endpoint(kEks).host, "section");
  set("AWS_ENDPOINT_URL", "http://all");
  set("AWS_ENDPOINT_URL_EC2", "http://one:1");
  EXPECT_EQ(endpoint(kEks).host, "all");
  EXPECT_EQ(endpoint(kEc2).host, "one:1");
  set("AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2", "http://v2");
  EXPECT_EQ(endpoint(kElbV2).host, "v2");
  EXPECT_EQ(endpoint(kElb).host, "all");
  set("AWS_ENDPOINT_URL", "localhost:4566");
  EXPECT_EQ(errorIn(Settings::load()->endpoint(kEks, "us-west-2")).class_, ErrorClass::Invalid);
}

class Calls : public AwsTest {
 protected:
  static HttpResponse vpcPage(std::string_view items, std::string_view token = {}) {
    return xmlReply("DescribeVpcs",
                    fmt::format("<vpcSet>{}</vpcSet><nextToken>{}</nextToken>", items, token));
  }
  Result<std::vector<Xml>> listVpcs() {
    return client.queryAll(kEc2, "DescribeVpcs", {}, "vpcSet");
  }
  Result<JsonArray> listClusters() {
    return client.restAll(kEks, {"ListClusters", "GET", {"clusters"}, "clusters"});
  }
  Result<Xml> createVpc() { return client.query(kEc2, "CreateVpc", {}); }

  Client client{host, login, scope};
};

TEST_F(Calls, FollowEveryPageThroughEmptyOnes) {
  for (const auto& page : {vpcPage("", "a+b"), vpcPage("<item/>", "c"), vpcPage("<item/>")}) {
    host.on("ec2:DescribeVpcs", page);
  }
  EXPECT_THAT(listVpcs().value(), SizeIs(2));
  EXPECT_THAT(host.requests[2].body, HasSubstr("NextToken=a%2Bb"));

  host.on("eks:ListClusters", HttpResponse{200, {}, R"({"clusters": [], "nextToken": "a"})"});
  host.on("eks:ListClusters", HttpResponse{200, {}, R"({"clusters": ["x"], "nextToken": null})"});
  EXPECT_THAT(listClusters().value(), SizeIs(1));
}

TEST_F(Calls, FollowPagesByEachServicesOwnNames) {
  host.on("logs:DescribeLogGroups", HttpResponse{200, {}, R"({"logGroups":[], "nextToken":"a"})"});
  host.on("logs:DescribeLogGroups", HttpResponse{200, {}, R"({"logGroups":[{}]})"});
  EXPECT_THAT(client.jsonAll(kLogs, "DescribeLogGroups", {{"limit", 1}}, "logGroups").value(),
              SizeIs(1));
  EXPECT_EQ(host.requests.back().headers["x-amz-target"], "Logs_20140328.DescribeLogGroups");
  EXPECT_EQ(host.requests.back().body, R"({"limit":1,"nextToken":"a"})");

  for (const char* more : {"<NextMarker>b</NextMarker>", ""}) {
    host.on("elasticloadbalancing:DescribeTargetGroups",
            xmlReply("DescribeTargetGroups", fmt::format("<Set><member/></Set>{}", more)));
  }
  EXPECT_THAT(client.queryAll(kElbV2, "DescribeTargetGroups", {}, "Set").value(), SizeIs(2));
  EXPECT_THAT(host.requests.back().body, HasSubstr("&Marker=b&Version=2015-12-01"));
}

TEST_F(Calls, ReadAJsonErrorFromTheBody) {
  host.on("logs:DeleteLogGroup",
          HttpResponse{400, {}, R"({"__type": "com.amazonaws#ResourceNotFoundException"})"});
  EXPECT_TRUE(isNotFound(errorIn(client.json(kLogs, "DeleteLogGroup", {}))));
  EXPECT_THAT(host.mutations(), SizeIs(1));
}

TEST_F(Calls, FailOnAListingThatRepeatsOrBreaksOff) {
  host.on("ec2:DescribeVpcs", vpcPage("<item/>", "again"));
  EXPECT_THAT(errorIn(listVpcs()).message, HasSubstr("repeats"));
  host.on("iam:ListRoles",
          xmlReply("ListRoles",
                   "<ListRolesResult><Roles/><IsTruncated>true</IsTruncated></ListRolesResult>"));
  EXPECT_THAT(errorIn(client.queryAll(kIam, "ListRoles", {}, "Roles")).message,
              HasSubstr("breaks off"));
}

TEST_F(Calls, NeverTakeAnotherDocumentForAnEmptyList) {
  for (const char* body : {"", "{}", "<html><body/></html>", "<DescribeVpcsResponse><vpcSet>",
                           "<DescribeVpcsResponse/>", R"({"clusters": [)", R"({"clusters": {}})"}) {
    FakeHost portal;
    portal.on("ec2:DescribeVpcs", HttpResponse{200, {}, body});
    portal.on("eks:ListClusters", HttpResponse{200, {}, body});
    Client misled(portal, login, scope);
    EXPECT_FALSE(misled.queryAll(kEc2, "DescribeVpcs", {}, "vpcSet")) << body;
    EXPECT_FALSE(misled.restAll(kEks, {"ListClusters", "GET", {"clusters"}, "clusters"})) << body;
  }
}

TEST_F(Calls, ClassErrorsByCodeAndSendAMutationOnce) {
  struct Case {
    HttpResponse reply;
    ErrorClass expected;
    bool refused;
  };
  using enum ErrorClass;
  const std::vector<Case> cases{{xmlError(503, "RequestLimitExceeded"), Throttled, true},
                                {xmlError(400, "VpcLimitExceeded"), Quota, true},
                                {xmlError(400, "DependencyViolation"), InUse, true},
                                {xmlError(400, "InvalidSubnet.Conflict"), Conflict, true},
                                {xmlError(400, "InvalidVpcID.NotFound"), Transient, true},
                                {xmlError(403, "UnauthorizedOperation"), Denied, true},
                                {jsonError(400, "InvalidParameterException"), Invalid, true},
                                {xmlError(500, "InternalError"), Transient, false},
                                {{404, {}, "<html/>"}, Fatal, false},
                                {{200, {}, "<html/>"}, Transient, false}};
  for (const auto& each : cases) host.on("ec2:CreateVpc", each.reply);
  for (const auto& [reply, expected, refused] : cases) {
    const auto error = errorIn(createVpc());
    EXPECT_EQ(error.class_, expected) << reply.body;
    EXPECT_EQ(error.refused, refused) << reply.body;
    EXPECT_THAT(error.message, HasSubstr("ec2:CreateVpc"));
  }
  EXPECT_THAT(host.mutations(), SizeIs(cases.size()));
}

TEST_F(Calls, TakeOnlyACodeForNotFound) {
  EXPECT_FALSE(isNotFound(errorOf({404, {}, "Not Found"}, "eks:DescribeCluster")));
  EXPECT_TRUE(
      isNotFound(errorOf(jsonError(404, "ResourceNotFoundException"), "eks:DescribeCluster")));
  EXPECT_EQ(errorOf(xmlError(400, "NatGatewayNotFound"), "ec2:DeleteNatGateway").requestId,
            "request-1");
}

TEST_F(Calls, RetryAReadBrieflyUnlessCancelled) {
  host.on("ec2:DescribeVpcs", xmlError(503, "RequestLimitExceeded"));
  host.on("ec2:DescribeVpcs", vpcPage(""));
  host.on("ec2:DescribeVpcs", xmlError(500, "InternalError"));
  EXPECT_TRUE(listVpcs());
  EXPECT_TRUE(errorIn(listVpcs()).refused);
  EXPECT_THAT(host.pauses, SizeIs(1 + 3));
  host.isCancelled = true;
  EXPECT_FALSE(listVpcs());
  EXPECT_THAT(host.pauses, SizeIs(1 + 3));
}

TEST_F(Calls, RetryAThrottledReadForLonger) {
  host.on("ec2:DescribeVpcs", xmlError(503, "RequestLimitExceeded"));
  EXPECT_EQ(errorIn(listVpcs()).class_, ErrorClass::Throttled);
  EXPECT_THAT(host.pauses, SizeIs(7));
  EXPECT_THAT(host.pauses, testing::Each(testing::Le(5s)));
}

TEST_F(Calls, TrustTheOperatorsCertificates) {
  set("AWS_CA_BUNDLE", "/bundle.pem");
  ASSERT_TRUE(login.scope(host, scope.access));
  EXPECT_EQ(host.requests.back().caFile, "/bundle.pem");
}

TEST_F(Calls, AskForTheIdentityOnce) {
  host.on("ec2:DescribeVpcs", vpcPage(""));
  EXPECT_EQ(login.scope(host, scope.access).value(), scope);
  EXPECT_TRUE(listVpcs());
  EXPECT_THAT(host.operations(), ElementsAre("sts:GetCallerIdentity", "ec2:DescribeVpcs"));
}

TEST_F(Calls, ReloadExpiredCredentialsAndCheckThemFirst) {
  ASSERT_TRUE(login.scope(host, scope.access));
  set("AWS_SESSION_TOKEN", "fresh");
  host.on("ec2:DescribeVpcs", xmlError(400, "RequestExpired"));
  host.on("ec2:DescribeVpcs", vpcPage(""));
  EXPECT_TRUE(listVpcs());
  EXPECT_THAT(host.operations(), ElementsAre("sts:GetCallerIdentity", "ec2:DescribeVpcs",
                                             "sts:GetCallerIdentity", "ec2:DescribeVpcs"));
  EXPECT_EQ(host.requests.back().headers["x-amz-security-token"], "fresh");
}

TEST_F(Calls, LeaveAMutationWithExpiredCredentialsToTheEngine) {
  host.on("ec2:CreateVpc", xmlError(403, "ExpiredToken"));
  const auto error = errorIn(createVpc());
  EXPECT_TRUE(error.retryable() && error.refused);
  EXPECT_THAT(host.mutations(), SizeIs(1));
}

TEST_F(Calls, StopWhenReloadedCredentialsLeadToAnotherAccount) {
  ASSERT_TRUE(login.scope(host, scope.access));
  host.account = "222222222222";
  host.on("ec2:DescribeVpcs", xmlError(403, "ExpiredToken"));
  EXPECT_EQ(errorIn(listVpcs()).code, kWrongScope);
  EXPECT_EQ(errorIn(createVpc()).code, kWrongScope);
  EXPECT_THAT(host.mutations(), SizeIs(0));
}

TEST_F(Calls, StopWhenCredentialsStayBadAndKeepTheTokenSecret) {
  host.on("sts:GetCallerIdentity", xmlError(403, "SignatureDoesNotMatch", "token:session/token+="));
  const auto error = errorIn(createVpc());
  EXPECT_EQ(error.class_, ErrorClass::Denied);
  EXPECT_EQ(error.code, kBadCredentials);
  EXPECT_THAT(error.message,
              testing::AllOf(HasSubstr("SignatureDoesNotMatch"), Not(HasSubstr("session/token"))));
}

}  // namespace
}  // namespace bivy::aws
