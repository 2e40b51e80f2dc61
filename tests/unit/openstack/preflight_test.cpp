// What is asked of the cloud before anything is made: by a plan, by a volume, and by `bivy doctor`.

#include "plugins/openstack/balancers.hpp"
#include "plugins/openstack/diagnosis.hpp"
#include "plugins/openstack/zones.hpp"
#include "tests/unit/openstack/provider_fixture.hpp"

namespace bivy::openstack::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

using Names = std::vector<std::string>;

class OpenStackPreflight : public OpenStackKinds {
 protected:
  OpenStackPreflight() {
    cloud.catalog.push_back({"image", "one", "public", "https://glance.test"});
    cloud.on("image: list images",
             {answer("{'images':[{'id':'1','name':'linux','min_disk':5,'min_ram':512}]}")});
    cloud.on("compute: list flavors",
             {answer("{'flavors':[{'id':'fits','ram':512,'disk':5},{'id':'no-disk','disk':0},"
                     "{'id':'short','disk':4},{'id':'narrow','ram':256}]}")});
    cloud.on("network: list networks",
             {answer("{'networks':[{'id':'n','name':'open','shared':true,'project_id':'p2',"
                     "'port_security_enabled':false}]}")});
    cloud.on("network: list subnets",
             {answer("{'subnets':[{'id':'s','network_id':'n','ip_version':4}]}")});
    zonesAre({"a", "b"}, {"a", "b"});
    providersAre({"amphora", "ovn"});
  }

  void listsNames(const Collection& collection, const char* field, const Names& names) {
    JsonArray items;
    for (const auto& name : names) items.push_back(JsonObject{{field, name}});
    cloud.on(fmt::format("{}: list {}", collection.service.type, collection.plural),
             {answer(serialize(JsonObject{{collection.plural, items}}))});
  }

  void zonesAre(const Names& ofNova, const Names& ofCinder) {
    listsNames(kServerZones, "zoneName", ofNova);
    listsNames(kVolumeZones, "zoneName", ofCinder);
  }

  void providersAre(const Names& names) { listsNames(kBalancerProviders, "name", names); }

  /// One that remembers nothing of earlier answers.
  Session freshSession() {
    Session fresh(cloud, login, directory, scope);
    fresh.distrustDirectory();
    return fresh;
  }

  Result<CloudFacts> check(const std::string& server, const std::string& rest = "",
                           const Names& known = {}) {
    auto fresh = freshSession();
    const auto config =
        configOf(fmt::format("{{'servers':[{{'name':'a','image':'linux',{}}}]{}}}", server, rest));
    return checkAgainstCloud(fresh, config, {.knownParts = known});
  }
};

TEST_F(OpenStackPreflight, WhatTheCloudWouldRefuseIsRefusedAtItsField) {
  const std::string fits = "'flavor':'fits'";
  const std::string open = ",'network':{'id':'open'}";
  const std::vector<std::array<std::string, 3>> cases{
      {fits + ",'zone':'b:host'", "", ""},
      {"'flavor':'no-disk','bootVolume':{'size':5}", "", ""},
      {"'flavor':'no-disk'", "", "servers[0].flavor"},
      {"'flavor':'short'", "", "servers[0].flavor"},
      {"'flavor':'narrow'", "", "servers[0].flavor"},
      {fits + ",'bootVolume':{'size':4}", "", "servers[0].bootVolume.size"},
      {fits + ",'zone':'c'", "", "servers[0].zone"},
      {fits + ",'volumes':[{'zone':'c'}]", "", "servers[0].volumes[0].zone"},
      {fits, ",'loadBalancer':{'provider':'f5'}", "loadBalancer.provider"},
      {fits, open + ",'loadBalancer':{}", "loadBalancer"},
      {fits, open + ",'loadBalancer':{'provider':'ovn'}", ""},
      {fits, open + ",'ingress':[{'from':'self'}]", "ingress"},
      {fits, ",'network':{'id':'open','portSecurity':true}", "network.portSecurity"}};
  for (const auto& [server, rest, field] : cases) {
    const auto checked = check(server, rest);
    EXPECT_EQ(checked.has_value(), field.empty()) << server << rest << errorOf(checked).message;
    EXPECT_EQ(errorOf(checked).field, field) << server << rest;
  }
  EXPECT_THAT(check(fits, open).value().warnings, ElementsAre(HasSubstr("nothing filters")));
  EXPECT_THAT(check(fits, ",'network':{'id':'open','portSecurity':false}").value().warnings,
              IsEmpty());
}

TEST_F(OpenStackPreflight, AFlavorWithNoDiskIsLeftToNovaWhereItMayWork) {
  EXPECT_TRUE(check("'flavor':'no-disk'", "", {"server-a-1"}));
  cloud.role = "admin";
  cloud.time += 1h;
  EXPECT_TRUE(check("'flavor':'no-disk'"));
}

TEST_F(OpenStackPreflight, AVolumeFollowsItsServerIfCinderHasThatZone) {
  const auto zoneOf = [&](const VolumeSpec& spec) -> std::string {
    auto fresh = freshSession();
    const auto zone = zoneForVolume(fresh, spec, {.uid = kUid, .part = "volume-web-a-2.data"});
    if (!zone) return zone.error().retryable() ? "later" : zone.error().message;
    return zone->value_or("default");
  };
  const auto serverIs = [&](const char* part, const char* host) {
    cloud.on("compute: list servers",
             {answer(fmt::format("{{'servers':[{{'description':'bivy {} {} 1','hostId':'{}',"
                                 "'OS-EXT-AZ:availability_zone':'b'}}]}}",
                                 kUid, part, host))});
  };
  serverIs("server-web-a-1", "h");
  EXPECT_EQ(zoneOf({}), "later");
  serverIs("server-web-a-2", "");
  EXPECT_EQ(zoneOf({}), "later");
  EXPECT_EQ(zoneOf({.image = "linux"}), "default");
  EXPECT_EQ(zoneOf({.image = "linux", .serverZone = "a:host"}), "a");
  EXPECT_EQ(zoneOf({.zone = "ceph", .serverZone = "a"}), "ceph");
  serverIs("server-web-a-2", "h");
  EXPECT_EQ(zoneOf({}), "b");

  serverIs("server-web-a-2", "");
  zonesAre({"a", "b"}, {"nova", "ceph"});
  EXPECT_EQ(zoneOf({}), "default");
  EXPECT_EQ(zoneOf({.image = "linux", .serverZone = "a"}), "default");
}

TEST(OpenStackPlan, PartsOfEarlierPlansKeepTheirSpecs) {
  const auto config = configOf(
      "{'servers':[{'name':'a','image':'i','flavor':'f','zone':'z','bootVolume':{'size':1},"
      "'volumes':[{'name':'v','size':2}]}],'loadBalancer':{'listeners':[{'port':80,'servers':'a'}]}"
      "}");
  const auto plan = makePlan(config, {.uid = kUid, .knownParts = {"boot-a-1"}});
  const StringMap stored{
      {"port-a-1", "{'securityGroups':[]}"},
      {"boot-a-1", "{'size':1,'image':'i'}"},
      {"volume-a-1.v", "{'size':2}"},
      {"server-a-1", "{'flavor':'f','zone':'z','port':'port-a-1','bootVolume':'boot-a-1'}"},
      {"load-balancer", "{'listeners':[{'port':80,'targetPort':80,'members':['port-a-1']}]}"}};
  for (const auto& [key, spec] : stored) {
    const auto part = std::ranges::find(plan.parts, key, &PlannedPart::key);
    ASSERT_NE(part, plan.parts.end()) << key;
    EXPECT_EQ(part->spec, objectIn(spec).members()) << key;
  }
  EXPECT_THAT(
      makePlan(config, {kUid}).parts,
      Contains(testing::Field(&PlannedPart::spec,
                              objectIn("{'size':1,'image':'i','serverZone':'z'}").members())));
}

TEST_F(OpenStackPreflight, AProviderIsNamedOnlyWhereOvnMayBeTheDefault) {
  const std::vector<std::pair<Names, const char*>> cases{{{"amphora", "octavia"}, ""},
                                                         {{"ovn", "amphora"}, "amphora"},
                                                         {{"ovn"}, "ovn"},
                                                         {{"ovn", "f5"}, ""}};
  for (const auto& [offered, chosen] : cases) {
    providersAre(offered);
    auto fresh = freshSession();
    EXPECT_EQ(defaultBalancerProvider(fresh).value().value_or(""), chosen);
  }
}

TEST(OpenStackPlan, AnOvnBalancerWithAFloatingIpAdmitsClientsUnlessARuleDecides) {
  const auto admitsAll = [](const char* balancer, const char* ingress, bool cloudUsesOvn = false,
                            const Names& known = {}) {
    const auto config = configOf(fmt::format(
        "{{'network':{{'externalNetwork':'x'}},'ingress':[{}],'servers':[{{'name':'a'}}],"
        "'loadBalancer':{{{},'listeners':[{{'port':80,'targetPort':8080,'servers':'a'}}]}}}}",
        ingress, balancer));
    const auto plan = makePlan(config, {.uid = kUid, .knownParts = known}, {cloudUsesOvn});
    return std::ranges::any_of(plan.parts, [](const PlannedPart& part) {
      return part.spec == objectIn("{'protocol':'tcp','port':8080,'from':'0.0.0.0/0'}").members();
    });
  };
  const char* ovn = "'floatingIp':true,'provider':'ovn'";
  EXPECT_TRUE(admitsAll(ovn, "{'from':'self'},{'protocol':'tcp','port':22,'from':'192.0.2.0/24'}"));
  EXPECT_TRUE(admitsAll("'floatingIp':true", "", true));
  EXPECT_TRUE(admitsAll("'floatingIp':true", "", false, {"rule-clients-8080"}));
  EXPECT_FALSE(admitsAll("'floatingIp':true", ""));
  EXPECT_FALSE(admitsAll("'provider':'ovn'", ""));
  EXPECT_FALSE(
      admitsAll(ovn, "{'protocol':'tcp','port':8000,'lastPort':9000,'from':'192.0.2.0/24'}"));
}

class OpenStackDiagnosis : public OpenStackPreflight {
 protected:
  OpenStackDiagnosis() {
    cloud.on("network: read quota",
             {answer("{'quota':{'port':{'limit':-1,'used':9},'router':{'limit':2,'used':1}}}")});
    cloud.on("compute: read quota",
             {answer("{'limits':{'absolute':{'maxTotalCores':8,'totalCoresUsed':7,"
                     "'maxTotalKeypairs':2}}}")});
    cloud.on("compute: list keypairs", {answer("{'keypairs':[{'name':'k'}]}")});
    cloud.on("block-storage: read quota", {answer("{'limits':{'absolute':{}}}")});
    cloud.on("load-balancer: read quota", {answer("{'quota':{'load_balancer':2}}")});
    cloud.on("load-balancer: list loadbalancers", {answer("{'loadbalancers':[{'id':'b'}]}")});
  }

  /// The checks of that severity.
  Names found(Severity severity) const {
    Names checks;
    for (const auto& each : diagnosis.findings) {
      EXPECT_EQ(each.advice.empty(), each.severity == Severity::Ok) << each.check;
      if (each.severity == severity) checks.push_back(each.check);
    }
    return checks;
  }

  Diagnosis diagnosis;
};

TEST_F(OpenStackDiagnosis, RoomForOneMoreIsEnough) {
  diagnosis = diagnoseProject(session).value();
  EXPECT_THAT(found(Severity::Ok),
              testing::IsSupersetOf({"quota: ports", "quota: routers", "quota: cores",
                                     "quota: key pairs", "quota: load balancers",
                                     "service: load-balancer", "service: key-manager"}));
  EXPECT_EQ(found(Severity::Ok).size(), diagnosis.findings.size());
  EXPECT_THAT(cloud.changes(), IsEmpty());
}

TEST_F(OpenStackDiagnosis, AFullQuotaIsAProblemIfEveryServerNeedsIt) {
  cloud.on("network: read quota", {answer("{'quota':{'port':{'limit':10,'used':7,'reserved':1},"
                                          "'floatingip':{'limit':0,'used':0}}}")});
  cloud.on("compute: list keypairs", {answer("{'keypairs':[{'name':'k'},{'name':'l'}]}")});
  cloud.on("load-balancer: read quota",
           {answer("{'quota':{'load_balancer':null}}"), answer("{'quota':{'load_balancer':1}}")});
  diagnosis = diagnoseProject(session).value();
  EXPECT_THAT(found(Severity::Problem), ElementsAre("quota: ports", "quota: key pairs"));
  EXPECT_THAT(found(Severity::Warning),
              ElementsAre("quota: floating IPs", "quota: load balancers"));
}

TEST_F(OpenStackDiagnosis, WhatIsMissingUnreadableOrUnsafeIsReported) {
  ::setenv("OS_INSECURE", "true", 1);
  std::erase_if(cloud.catalog, [](const Endpoint& each) {
    return each.type == "volumev3" || each.type == "image";
  });
  cloud.catalog.push_back({"sharev2", "one", "internal", "https://manila.test"});
  cloud.on("network: read quota", {answer("", 403)});
  diagnosis = diagnoseProject(session).value();
  EXPECT_THAT(found(Severity::Problem),
              ElementsAre("service: image", "service: shared-file-system"));
  EXPECT_THAT(found(Severity::Warning),
              ElementsAre("TLS", "quota: network", "service: block-storage"));
  EXPECT_THAT(found(Severity::Ok), Not(Contains("quota: ports")));
}

}  // namespace
}  // namespace bivy::openstack::test
