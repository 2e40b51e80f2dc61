#include "tests/unit/aws/fake_aws.hpp"

namespace bivy::aws {
namespace {

using namespace bivy::test;
using testing::EndsWith;
using testing::HasSubstr;
using testing::SizeIs;

class RestXml : public AwsTest {
 protected:
  Client client{host, login, scope};
  const XmlCall zones{"ListHostedZones", "GET", {"hostedzone"}, "ListHostedZonesResponse"};
};

TEST_F(RestXml, SomeServicesHaveHostsAndRegionsOfTheirOwn) {
  const auto where = [](const Service& service, const std::string& region) {
    const auto endpoint = Settings::load().value().endpoint(service, region).value();
    return fmt::format("{} {} {}", endpoint.host, endpoint.signingRegion, endpoint.service);
  };
  EXPECT_EQ(where(kEcr, "eu-west-1"), "api.ecr.eu-west-1.amazonaws.com eu-west-1 ecr");
  EXPECT_EQ(where(kRoute53, "eu-west-1"), "route53.amazonaws.com us-east-1 route53");
  EXPECT_EQ(where(kRoute53, "cn-north-1"), "route53.amazonaws.com.cn cn-northwest-1 route53");
  EXPECT_EQ(where(kRoute53, "us-gov-east-1"), "route53.us-gov.amazonaws.com us-gov-west-1 route53");
}

TEST_F(RestXml, ABatchDeleteNamesItsBucketInTheHostAndHasAChecksum) {
  host.on("s3:DeleteObjects", HttpResponse{200, {}, "<DeleteResult/>"});
  ASSERT_TRUE(
      client.xml(kS3, {"DeleteObjects", "POST", {"b"}, "DeleteResult", {{"delete", ""}}, "abc"}));
  auto& request = host.requests.back();
  EXPECT_EQ(request.url, "https://b.s3.us-west-2.amazonaws.com/?delete=");
  EXPECT_EQ(request.headers["x-amz-checksum-sha256"],
            "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=");
  EXPECT_TRUE(request.mutating);
}

TEST_F(RestXml, AListingIsAllItsPages) {
  host.on(
      "route53:ListHostedZones",
      xmlReply("ListHostedZones", "<HostedZones><Z/></HostedZones><NextMarker>a/</NextMarker>"));
  host.on("route53:ListHostedZones",
          xmlReply("ListHostedZones", "<HostedZones><Z/></HostedZones>"));
  EXPECT_THAT(client.xmlAll(kRoute53, zones, "HostedZones").value(), SizeIs(2));
  EXPECT_THAT(host.requests.back().url, EndsWith("?marker=a%2F"));
}

TEST_F(RestXml, HalfAListingOrAnotherDocumentIsAnError) {
  host.on("route53:ListHostedZones",
          xmlReply("ListHostedZones", "<HostedZones/><IsTruncated>true</IsTruncated>"));
  host.on("route53:ListHostedZones", HttpResponse{200, {}, "<html/>"});
  EXPECT_THAT(errorIn(client.xmlAll(kRoute53, zones, "HostedZones")).message,
              HasSubstr("breaks off"));
  EXPECT_THAT(errorIn(client.xmlAll(kRoute53, zones, "HostedZones")).message,
              HasSubstr("not from AWS"));
}

TEST_F(RestXml, TextSurvivesWritingAndReading) {
  const std::string text = " <a> & \"b\"\r\n";
  EXPECT_EQ(parseXml(writeXml({"Root", "", {{"Key", text}}}, "urn:x")).value().text("Key"), text);
}

}  // namespace
}  // namespace bivy::aws
