// clouds.yaml as openstacksdk reads it, and the catalog's other names for services.

#include "tests/unit/openstack/fake_openstack.hpp"

namespace bivy::openstack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class OpenStackSettings : public OpenStackTest {
 protected:
  void cloudIs(std::string_view entry) const {
    provide("OS_CLIENT_CONFIG_FILE", fmt::format("clouds: {{a: {}}}", entry));
  }

  /// `none` if the region lacks it.
  std::string urlOf(const Service& service) {
    const auto token = login.tokenFor(cloud, login.scope(cloud, {}).value()).value();
    return token->urlOf(service, "one").value().value_or("none");
  }
};

TEST_F(OpenStackSettings, AProfileLiesUnderTheCloudAndARegionsValuesOverIt) {
  install("clouds-public.yaml", R"(
public-clouds:
  acme:
    auth: {auth_url: 'https://{region_name}.acme.test', user_domain_name: acme, project_name: theirs}
    interface: internal
    cacert: ~/{region_name}.pem
    regions:
      - north
      - {name: south, values: {interface: public, auth: {username: other}}}
)");
  for (const char* key : {"profile", "cloud"}) {
    cloudIs(fmt::format(
        "{{{}: acme, auth: {{username: me, tenant_name: mine, password: '{{region_name}}'}}}}",
        key));
    const auto north = Settings::load("a").value();
    EXPECT_EQ(north["auth_url"], "https://north.acme.test");
    EXPECT_EQ(north["cacert"], (folder / "north.pem").string());
    EXPECT_EQ(north["user_domain_name"], "acme");
    EXPECT_EQ(north["project_name"], "mine");
    EXPECT_EQ(north["interface"], "internal");
    EXPECT_EQ(north["password"], "{region_name}");

    const auto south = Settings::load("a", "south").value();
    EXPECT_EQ(south["auth_url"], "https://south.acme.test");
    EXPECT_EQ(south["interface"], "public");
    EXPECT_EQ(south["username"], "other");
  }
  cloudIs("{profile: built-into-the-sdk, auth: {auth_url: x}}");
  EXPECT_EQ(Settings::load("a").value()["auth_url"], "x");
}

TEST_F(OpenStackSettings, TheVariableChoosesAmongRegions) {
  install("clouds-public.yaml", "public-clouds: {acme: {region_name: r1}}");
  const std::vector<std::tuple<const char*, const char*, const char*>> cases{
      // What the cloud says, then its region without and with OS_REGION_NAME=r2.
      {"regions: [r1, r2]", "r1", "r2"},
      {"regions: [r2, r3], region_name: r3", "r3", "r2"},
      {"region_name: 'r1, r2'", "r1", "r2"},
      {"region_name: r1", "r1", "r1"},
      {"profile: acme", "r1", "r2"},
      {"profile: acme, regions: [r3, r2]", "r3", "r2"},
      {"regions: []", "", "r2"}};
  ::setenv("OS_CLOUD", "a", 1);
  for (const auto& [text, without, with] : cases) {
    cloudIs(fmt::format("{{auth_url: x, {}}}", text));
    ::unsetenv("OS_REGION_NAME");
    EXPECT_EQ(Settings::load("").value()["region_name"], without) << text;
    ::setenv("OS_REGION_NAME", "r2", 1);
    EXPECT_EQ(Settings::load("").value()["region_name"], with) << text;
    EXPECT_EQ(Settings::load("", "r9").value()["region_name"], "r9") << text;
  }

  cloudIs("{auth_url: x, regions: [r1, r2]}");
  ::setenv("OS_CLOUD", "another", 1);
  EXPECT_EQ(Settings::load("a").value()["region_name"], "r1");
  ::unsetenv("OS_CLOUD");
  ::unsetenv("OS_AUTH_URL");
  EXPECT_EQ(Settings::load("a").value()["region_name"], "r2");
}

TEST_F(OpenStackSettings, EachRegionKeepsTheTokenOfItsOwnKeystone) {
  cloudIs("{auth_url: 'https://{region_name}.test', token: t}");
  cloud.catalog.push_back({"network", "two", "public", "https://far.test"});
  const auto one = login.scope(cloud, {{"cloud", "a"}, {"region", "one"}}).value();
  const auto two = login.scope(cloud, {{"cloud", "a"}, {"region", "two"}}).value();
  EXPECT_EQ(login.tokenFor(cloud, one).value()->secret, "token-1");
  EXPECT_EQ(login.tokenFor(cloud, two).value()->secret, "token-2");
  cloud.time += 1h;
  ASSERT_TRUE(login.tokenFor(cloud, two));
  EXPECT_EQ(cloud.logins.back().url, "https://two.test/v3/auth/tokens");
}

TEST_F(OpenStackSettings, VerificationIsOffOnlyIfTheUserSaysSoAndIsWarnedOfOnce) {
  const std::vector<std::tuple<const char*, bool, const char*>> cases{
      {"verify: true", false, ""},
      {"verify: perhaps", false, ""},
      {"verify: /ca.pem", false, "/ca.pem"},
      {"insecure: no, cacert: /ca.pem", false, "/ca.pem"},
      {"verify: Off", true, ""},
      {"verify: true, insecure: yes, cacert: /ca.pem", true, ""}};
  for (const auto& [text, insecure, caFile] : cases) {
    cloudIs(fmt::format("{{auth_url: 'https://keystone.test', token: t, {}}}", text));
    ASSERT_TRUE(login.scope(cloud, {{"cloud", "a"}})) << text;
    EXPECT_EQ(cloud.logins.back().insecure, insecure) << text;
    EXPECT_EQ(cloud.logins.back().caFile, caFile) << text;
    EXPECT_EQ(cloud.warnings.empty(), !insecure) << text;
  }
  EXPECT_THAT(cloud.warnings, ElementsAre(HasSubstr("`cacert`")));
}

TEST_F(OpenStackSettings, CinderIsFoundUnderEachOfItsTypes) {
  cloud.catalog.resize(1);
  EXPECT_EQ(urlOf(kBlockStorage), "none");
  // Each is better than those before it.
  const std::vector<std::array<const char*, 3>> entries{
      {"volume", "https://a.test/v1/p1", "https://a.test/v3/p1"},
      {"block-store", "https://b.test/volume/", "https://b.test/volume/v3"},
      {"volumev3", "https://c.test/v3/p1", "https://c.test/v3/p1"},
      {"block-storage", "https://d.test/v1/cinder/v3", "https://d.test/v1/cinder/v3"}};
  for (const auto& [type, listed, used] : entries) {
    cloud.catalog.push_back({type, "one", "public", listed});
    EXPECT_EQ(urlOf(kBlockStorage), used);
  }
}

TEST_F(OpenStackSettings, AServiceMayBeMovedOrTurnedOff) {
  cloud.catalog.push_back({"compute", "one", "internal", "https://inside.test"});
  ::setenv("OS_COMPUTE_INTERFACE", "internal", 1);
  ::setenv("OS_VOLUME_ENDPOINT_OVERRIDE", "https://moved.test/v3/%(project_id)s", 1);
  ::setenv("OS_HAS_LOAD_BALANCER", "false", 1);
  EXPECT_EQ(urlOf(kCompute), "https://inside.test/v2.1");
  EXPECT_EQ(urlOf(kBlockStorage), "https://moved.test/v3/p1");
  EXPECT_EQ(urlOf(kLoadBalancing), "none");
}

}  // namespace
}  // namespace bivy::openstack::test
