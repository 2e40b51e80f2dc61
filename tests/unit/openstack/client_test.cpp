#include "tests/unit/openstack/fake_openstack.hpp"

namespace bivy::openstack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class OpenStackClient : public OpenStackTest {
 protected:
  std::vector<std::string> idsIn(const Collection& collection) {
    std::vector<std::string> ids;
    const auto listing = client.listOwn(collection).value();
    ids.reserve(listing.size());
    for (const auto& each : listing) ids.push_back(each.id());
    return ids;
  }

  Client client{cloud, login, scope};
};

TEST_F(OpenStackClient, SecureYamlIsLaidOverCloudsYamlAndVariablesReachOnlyTheirOwnCloud) {
  provide("OS_CLIENT_CONFIG_FILE",
          "clouds:\n"
          "  a: {auth: {auth_url: x, username: me, password: old}, regions: [r1, r2]}\n"
          "  b: {auth: {auth_url: y}}\n");
  provide("OS_CLIENT_SECURE_FILE", "clouds: {a: {auth: {password: 0123}}}");
  const auto settings = Settings::load("a").value();
  EXPECT_EQ(settings["username"], "me");
  EXPECT_EQ(settings["password"], "0123");
  EXPECT_EQ(settings["region_name"], "r1");
  EXPECT_EQ(Settings::load("b").value()["password"], "");
  ::setenv("OS_CLOUD", "b", 1);
  EXPECT_EQ(Settings::load("").value()["password"], "hunter2");
  EXPECT_THAT(errorOf(Settings::load("c")).message, HasSubstr("has no cloud \"c\""));
}

TEST_F(OpenStackClient, ABrokenFileIsNotQuoted) {
  provide("OS_CLIENT_CONFIG_FILE", "clouds:\n  a: {password: *hunter2");
  const auto error = errorOf(Settings::load("a"));
  EXPECT_EQ(error.code, kBadCredentials);
  EXPECT_THAT(error.message, Not(HasSubstr("hunter2")));
}

TEST_F(OpenStackClient, WhatCouldBeMisreadIsRefusedWithItsCause) {
  const StringMap causes{
      {"clouds:\n  a: {}\n  a: {}", ":3:3: clouds.a: duplicate key, first given on line 2"},
      {"clouds:\n\ta: {}", "indent with spaces, not tabs"},
      {"```yaml\nclouds: {}\n```", "remove the ``` lines"},
      {"clouds:\n  a:\n    regions: [{name: r, auth_url: x}]", ":3: clouds.a.regions: each item"},
      {"clouds: {a: {auth_url: 'https://{region_name}.test'}}", "set `region`"},
      {"clouds: {a: {auth_url: 'https://{password}.test', password: x}}", "names no setting"},
      {"clouds: {a: {profile: acme, username: me}}", "clouds-public.yaml"},
      {"clouds: {a: {}}\n---\nclouds: {a: {}}", ":3: this starts a second document"}};
  for (const auto& [text, cause] : causes) {
    provide("OS_CLIENT_CONFIG_FILE", text);
    EXPECT_THAT(errorOf(Settings::load("a")).message, HasSubstr(cause));
  }
  ::setenv("OS_CLIENT_CONFIG_FILE", "/dev/zero", 1);
  EXPECT_THAT(errorOf(Settings::load("a")).message, HasSubstr("larger than 16 MiB"));
}

TEST_F(OpenStackClient, SettingsThatCannotBeUsedSayWhatToDo) {
  ::setenv("OS_AUTH_TYPE", "v3oidcpassword", 1);
  EXPECT_THAT(errorOf(login.scope(cloud, {})).message, HasSubstr("application credential"));
  ::unsetenv("OS_AUTH_URL");
  EXPECT_THAT(errorOf(login.scope(cloud, {})).message, HasSubstr("OS_CLOUD"));
  EXPECT_TRUE(cloud.logins.empty());
}

TEST_F(OpenStackClient, TheCatalogIsReadByRegionAndInterface) {
  EXPECT_EQ(login.scope(cloud, {}).value().identity, scope.identity);
  cloud.catalog.push_back({"network", "two", "public", "https://far.test"});
  cloud.catalog.push_back({"network", "two", "internal", "https://v2.test/networking"});
  cloud.catalog.push_back({"image", "two", "public", "https://glance.test"});
  EXPECT_THAT(errorOf(login.scope(cloud, {})).message, HasSubstr("one, two"));

  ::setenv("OS_INTERFACE", "internalURL", 1);
  Client far(cloud, login, login.scope(cloud, {{"region", "two"}}).value());
  cloud.on("network: delete port", {answer("", 204)});
  EXPECT_TRUE(far.remove(kPorts, "../x").value());
  EXPECT_THAT(cloud.changes(),
              ElementsAre("DELETE https://v2.test/networking/v2.0/ports/%2E%2E%2Fx"));
  EXPECT_FALSE(far.offers(kCompute).value());
  EXPECT_THAT(errorOf(far.offers(kImage)).message, HasSubstr("no internal endpoint"));
}

TEST_F(OpenStackClient, ATokenIsRenewedEarlyAndMustLeadToTheSameProject) {
  cloud.on("network: list ports", {answer("{'ports':[]}")});
  for (const auto wait : {0min, 40min, 10min}) {
    cloud.time += wait;
    ASSERT_TRUE(client.list(kPorts));
  }
  EXPECT_EQ(cloud.requests[1].headers["X-Auth-Token"], "token-1");
  EXPECT_EQ(cloud.requests[2].headers["X-Auth-Token"], "token-2");

  cloud.time += 1h;
  cloud.project = "p2";
  EXPECT_EQ(errorOf(client.list(kPorts)).code, kWrongScope);
  EXPECT_EQ(cloud.requests.size(), 3);
}

TEST_F(OpenStackClient, ARefusedChangeIsLeftToTheEngineOnceAndThenFails) {
  cloud.on("network: create port", {answer("{'error':{'message':'bad token-1'}}", 401)});
  const auto first = errorOf(client.create(kPorts, {}));
  EXPECT_TRUE(first.retryable() && first.refused);
  EXPECT_THAT(first.message, Not(HasSubstr("token-1")));
  EXPECT_EQ(errorOf(client.create(kPorts, {})).class_, ErrorClass::Denied);
  EXPECT_EQ(cloud.requests.size(), 2);
  EXPECT_EQ(cloud.logins.size(), 2);
}

TEST_F(OpenStackClient, EachServicesErrorsAreClassified) {
  const std::vector<std::tuple<int, const char*, ErrorClass, bool>> cases{
      {409, "{'NeutronError':{'type':'OverQuota','message':'m'}}", ErrorClass::Quota, true},
      {403, "{'forbidden':{'message':'Quota exceeded for cores'}}", ErrorClass::Quota, true},
      {413, "{'overLimit':{'message':'exceeds gigabytes quota'}}", ErrorClass::Quota, true},
      {403, "{'faultcode':'Client','faultstring':'Quota has been met'}", ErrorClass::Quota, true},
      {403, "{'forbidden':{'message':'Policy forbids it'}}", ErrorClass::Denied, true},
      {409, "{'NeutronError':{'type':'Exists','message':'m'}}", ErrorClass::Conflict, true},
      {429, "", ErrorClass::Throttled, true},
      {504, "<html>", ErrorClass::Transient, false},
      {201, "{'port':", ErrorClass::Transient, false}};
  for (const auto& [status, body, expected, refused] : cases) {
    cloud.on("network: create port", {answer(body, status)});
    const auto error = errorOf(client.create(kPorts, {}));
    EXPECT_EQ(error.class_, expected) << status << body;
    EXPECT_EQ(error.refused, refused) << status << body;
  }
  EXPECT_EQ(cloud.requests.size(), cases.size());
}

const auto kFirstPage = answer(
    "{'ports':[{'id':'a'}],'ports_links':[{'rel':'next','href':'http://wrong/"
    "?limit=1&marker=a'}]}");

TEST_F(OpenStackClient, APageIsAskedOfTheCatalogsHostAndOtherProjectsAreDropped) {
  cloud.on("network: list ports",
           {kFirstPage, answer("", 503),
            answer("{'ports':[{'id':'b','project_id':'p2'},{'id':'c','project_id':'p1'}]}")});
  EXPECT_THAT(idsIn(kPorts), ElementsAre("a", "c"));
  EXPECT_EQ(cloud.requests.back().url, "https://neutron.test/v2.0/ports?project_id=p1&marker=a");
}

TEST_F(OpenStackClient, HalfAListingIsAnError) {
  for (const auto& second : {kFirstPage, answer("", 404), answer("{}"), answer("{'ports':{}}")}) {
    cloud.on("network: list ports", {kFirstPage, second});
    EXPECT_EQ(errorOf(client.list(kPorts)).class_, ErrorClass::Transient) << second.body;
  }
}

TEST_F(OpenStackClient, ServerGroupsThatShiftBetweenPagesAreNoticed) {
  const auto page = [](const char* items) {
    return answer(fmt::format("{{'server_groups':[{}]}}", items));
  };
  const auto first = page("{'id':'a'},{'id':'b'}");
  const auto* list = "compute: list server groups";
  cloud.on(list, {first, page("{'id':'b'},{'id':'c'}"), page("{'id':'c'}")});
  EXPECT_THAT(idsIn(kServerGroups), ElementsAre("a", "b", "c"));
  cloud.on(list, {first, page("{'id':'c'}")});
  EXPECT_EQ(errorOf(client.list(kServerGroups)).class_, ErrorClass::Transient);
}

TEST_F(OpenStackClient, ANovaThatIgnoresMicroversionsIsNotBelieved) {
  cloud.on("compute: list servers", {HttpResponse{200, {}, R"({"servers":[]})"}});
  EXPECT_THAT(errorOf(client.list(kServers)).message, HasSubstr("2.69"));
  EXPECT_EQ(cloud.requests[0].headers["OpenStack-API-Version"], "compute 2.69");
}

}  // namespace
}  // namespace bivy::openstack::test
