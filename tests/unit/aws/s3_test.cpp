#include "tests/unit/aws/fake_aws.hpp"

#include <bivy/aws/s3.hpp>

namespace bivy::aws {
namespace {

using namespace bivy::test;
using testing::HasSubstr;

HttpResponse s3Error(int status, std::string_view code, StringMap headers = {}) {
  return {
      status, std::move(headers),
      fmt::format("<Error><Code>{}</Code><Message>no</Message><RequestId>r1</RequestId></Error>",
                  code)};
}

class S3 : public AwsTest {
 protected:
  int get(S3Bucket& bucket) {
    return bucket.send("GetObject", {.path = {"a b", "c"}}, 1s).value().status;
  }
};

TEST_F(S3, NamesTheBucketInTheHostWhereACertificateAllowsIt) {
  set("AWS_REGION", "eu-west-1");
  host.on("s3:GetObject", HttpResponse{200});
  const auto urlOf = [&](const std::string& name) {
    S3Bucket bucket(host, name);
    get(bucket);
    return host.requests.back().url;
  };
  EXPECT_EQ(urlOf("state"), "https://state.s3.eu-west-1.amazonaws.com/a%20b/c");
  EXPECT_EQ(urlOf("my.state"), "https://s3.eu-west-1.amazonaws.com/my.state/a%20b/c");
  set("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9000");
  EXPECT_EQ(urlOf("state"), "http://127.0.0.1:9000/state/a%20b/c");
}

TEST_F(S3, FollowsABucketToItsRegionAndStaysThere) {
  host.on("s3:GetObject",
          s3Error(301, "PermanentRedirect", {{"x-amz-bucket-region", "eu-north-1"}}));
  host.on("s3:GetObject", HttpResponse{200});
  S3Bucket bucket(host, "state");
  EXPECT_EQ(get(bucket), 200);
  EXPECT_EQ(get(bucket), 200);
  ASSERT_EQ(host.requests.size(), 3);
  EXPECT_THAT(host.requests.back().url, HasSubstr("//state.s3.eu-north-1."));
  EXPECT_THAT(host.requests.back().headers["authorization"], HasSubstr("/eu-north-1/s3/"));
}

TEST_F(S3, SendsNothingToARegionThatIsNoName) {
  host.on("s3:GetObject", s3Error(301, "PermanentRedirect", {{"x-amz-bucket-region", "a.b/"}}));
  EXPECT_FALSE(S3Bucket(host, "state").send("GetObject", {}, 1s));
  EXPECT_EQ(host.requests.size(), 1);
}

TEST_F(S3, SignsAgainByTheServersClockOrWithNewCredentials) {
  host.on("s3:GetObject",
          s3Error(403, "RequestTimeTooSkewed", {{"date", "Fri, 02 Jan 2026 09:00:00 GMT"}}));
  host.on("s3:GetObject", HttpResponse{200});
  host.on("s3:GetObject", s3Error(400, "ExpiredToken"));
  host.on("s3:GetObject", HttpResponse{200});
  S3Bucket bucket(host, "state");
  EXPECT_EQ(get(bucket), 200);
  EXPECT_EQ(host.requests.back().headers["x-amz-date"], "20260102T090000Z");
  set("AWS_ACCESS_KEY_ID", "renewed");
  EXPECT_EQ(get(bucket), 200);
  EXPECT_THAT(host.requests.back().headers["authorization"], HasSubstr("=renewed/"));
}

TEST_F(S3, ItsErrorsAreRead) {
  const auto error = errorOf(s3Error(404, "NoSuchKey"), "s3:GetObject");
  EXPECT_EQ(error.code, "NoSuchKey");
  EXPECT_EQ(error.requestId, "r1");
}

}  // namespace
}  // namespace bivy::aws
