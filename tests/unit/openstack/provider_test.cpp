// Marks, plans, and the states that the lab cannot be brought into.

#include "plugins/openstack/ssh_key.hpp"
#include "tests/unit/openstack/provider_fixture.hpp"

namespace bivy::openstack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(OpenStackMark, TheLongestTermsSurviveADescriptionAndAName) {
  Terms terms{parseTime("2030-01-02T03:04:05.678Z"), true};
  for (char letter = 'a'; letter < 'a' + kMaxLabels; ++letter) {
    terms.labels[std::string(kMaxLabelKeyLength, letter)] = std::string(63, 'v');
  }
  const Mark mark{kUid, std::string(127, 'n'), kProvider, kind::kGroup, 999, terms};
  const Object written(wholeMark(mark));
  EXPECT_LE(written.text("name").size(), 255);
  EXPECT_LE(written.text("description").size(), 255);
  EXPECT_EQ(describedMark(written).value().terms, terms);
}

TEST(OpenStackMark, TheOriginTakesOnlyTheRoomThatIsLeft) {
  const Origin origin{std::string(64, 'o'), std::string(200, 'j'), Time(1'800'000'000s)};
  Mark mark{kUid, "default/stack", kProvider, kind::kGroup, 1, Terms{}, origin};
  EXPECT_EQ(describedMark(Object(wholeMark(mark))), mark);

  for (const char letter : {'a', 'b', 'c', 'd'}) {
    mark.terms->labels[std::string(kMaxLabelKeyLength, letter)] = std::string(63, 'v');
    const auto read = describedMark(Object(wholeMark(mark))).value();
    EXPECT_EQ(read.terms, mark.terms);
    EXPECT_EQ(read.name, mark.name);
    const auto kept = read.origin.value_or(Origin{});
    EXPECT_EQ(kept.owner, letter == 'd' ? "" : origin.owner);
    EXPECT_THAT(kept.job, testing::AnyOf("", origin.job));
  }
}

TEST(OpenStackMark, TextThatOnlyResemblesAMarkIsNone) {
  EXPECT_TRUE(readMark("bivy " + kUid + " port 1"));
  for (const auto& text : {std::string(), std::string("bivy is my tent"), "bivy " + kUid + " port",
                           "bivy " + kUid + " port 1x", "copy of bivy " + kUid + " port 1"}) {
    EXPECT_FALSE(readMark(text)) << text;
  }
}

TEST(OpenStackMark, DebrisMustNameExactlyOneClusterInFull) {
  const auto cluster = clusterNameOf(kUid);
  const auto named = [](const std::string& name) {
    return clusterNamedBy(objectIn("{'tags':['" + name + "']}"));
  };
  EXPECT_EQ(named("kube_service_" + cluster + "_default_web"), kUid);
  for (const auto& name : {cluster + "-2", "my-" + cluster, cluster.substr(0, 20),
                           cluster + ' ' + clusterNameOf(std::string(32, 'f'))}) {
    EXPECT_FALSE(named(name)) << name;
  }
}

TEST(OpenStackKey, ItIsTheEd25519KeyOfItsSeed) {
  // The first test vector of RFC 8032.
  const auto key = deriveSshKey("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60");
  EXPECT_EQ(key.publicKey,
            "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea");
  EXPECT_ANY_THROW(deriveSshKey(""));
}

TEST(OpenStackPlan, MistakesAreRefusedAtTheirField) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {"{'network':{'cidr':'10.0.0.1/24'}}", "network.cidr"},
      {"{'network':{'cidr':'10.0.0.0/30'}}", "network.cidr"},
      {"{'network':{'cidr':'10.0.0.0/24','id':'x'}}", "network.cidr"},
      {"{'network':{'subnet':'x'}}", "network.subnet"},
      {"{'network':{'dnsServers':['dns']}}", "network.dnsServers[0]"},
      {"{'ingress':[{'from':'192.0.2.7'}]}", "ingress[0].from"},
      {"{'ingress':[{'from':'192.0.2.7/0'}]}", "ingress[0].from"},
      {"{'ingress':[{'from':'self','port':22}]}", "ingress[0].port"},
      {"{'ingress':[{'from':'::/0','protocol':'tcp','port':2,'lastPort':1}]}",
       "ingress[0].lastPort"},
      {"{'network':{'portSecurity':false},'ingress':[{'from':'self'}]}", "ingress"},
      {"{'servers':[{'name':'a'},{'name':'a'}]}", "servers[1].name"},
      {"{'servers':[{'floatingIp':true}]}", "servers[0].floatingIp"},
      {"{'servers':[{'volumes':[{'name':'v'},{'name':'v'}]}]}", "servers[0].volumes[1].name"},
      {"{'servers':[{'userData':'" + std::string(50000, 'x') + "'}]}", "servers[0].userData"},
      {"{'loadBalancer':{'listeners':[{'servers':'a'}]}}", "loadBalancer.listeners[0].servers"}};
  for (const auto& [text, field] : cases) {
    const auto checked = checkConfig(configOf(text));
    EXPECT_EQ(checked ? "" : checked.error().field, field);
  }
}

TEST(OpenStackPlan, MoreServersAndRulesChangeNoPartThatWasThere) {
  const auto before = makePlan(
      configOf("{'ingress':[{'from':'self'}],'servers':[{'name':'a','serverGroup':'affinity'}]}"),
      {kUid});
  const auto after =
      makePlan(configOf("{'ingress':[{'from':'::/0'},{'from':'self'},{'from':'self'}],"
                        "'servers':[{'name':'a','count':2,'serverGroup':'affinity'}]}"),
               {kUid});
  for (const auto& part : before.parts)
    EXPECT_EQ(std::ranges::count(after.parts, part), 1) << part.key;
  EXPECT_EQ(after.parts.size(), before.parts.size() + 3);
}

TEST_F(OpenStackKinds, ABalancerIsDeletedWithItsChildrenOnceItIsNotPending) {
  for (const char* status : {"PENDING_CREATE", "PENDING_UPDATE", "ERROR", "PENDING_DELETE"}) {
    cloud.on("load-balancer: read loadbalancer",
             {answer(fmt::format("{{'loadbalancer':{{'id':'x',{},'provisioning_status':'{}'}}}}",
                                 kMarked, status))});
    cloud.on("load-balancer: delete loadbalancer", {answer("", 204)});
    EXPECT_EQ(destroy(kind::kBalancer).value().state, Presence::Deleting);
  }
  EXPECT_THAT(cloud.changes(),
              ElementsAre("DELETE https://octavia.test/v2/lbaas/loadbalancers/x?cascade=true"));
}

TEST_F(OpenStackKinds, AVolumeIsNotDeletedWhileItIsBusyOrAStrangerHasIt) {
  const auto volumeIs = [&](const std::string& fields) {
    cloud.on("block-storage: read volume",
             {answer("{'volume':{'id':'x','metadata':{'bivy.dev/mark':'bivy " + kUid +
                     " part 1'}," + fields + "}}")});
  };
  volumeIs("'status':'detaching'");
  EXPECT_FALSE(destroy(kind::kVolume).value().acknowledged);
  volumeIs("'status':'error_deleting'");
  EXPECT_THAT(errorOf(destroy(kind::kVolume)).message, HasSubstr("operator"));
  volumeIs("'status':'in-use','attachments':[{'server_id':'s'}]");
  cloud.on("compute: read server", {answer("{'server':{'id':'s','description':'theirs'}}")});
  EXPECT_THAT(errorOf(destroy(kind::kVolume)).holders, ElementsAre(ObjectRef{"server", "s"}));
  EXPECT_THAT(cloud.changes(), IsEmpty());
}

TEST_F(OpenStackKinds, APortIsNotPulledFromUnderAServer) {
  cloud.on("network: read port", {answer("{'port':{'id':'x'," + kMarked +
                                         ",'device_owner':'compute:nova','device_id':'s'}}")});
  cloud.on("compute: read server", {answer("{'server':{'id':'s'}}"), answer("", 404)});
  cloud.on("network: delete port", {answer("", 204)});
  EXPECT_THAT(errorOf(destroy(kind::kPort)).holders, ElementsAre(ObjectRef{"server", "s"}));
  EXPECT_THAT(cloud.changes(), IsEmpty());
  EXPECT_EQ(destroy(kind::kPort).value().state, Presence::Absent);
}

TEST_F(OpenStackKinds, ANetworkDoesNotTakeAStrangersSubnetAlong) {
  cloud.on("network: read network",
           {answer("{'network':{'id':'x','subnets':['s']," + kMarked + "}}")});
  cloud.on("network: read subnet", {answer("{'subnet':{'id':'s'}}")});
  EXPECT_THAT(errorOf(destroy(kind::kNetwork)).holders, ElementsAre(ObjectRef{"subnet", "s"}));
  EXPECT_THAT(cloud.changes(), IsEmpty());
}

TEST_F(OpenStackKinds, AnotherProjectsObjectIsNotOursWhateverItsMark) {
  cloud.on("network: read port", {answer("{'port':{'id':'x','project_id':'p2'," + kMarked + "}}")});
  cloud.on("compute: list keypairs",
           {answer("{'keypairs':[{'keypair':{'name':'x','public_key':'k project=p2 bivy " + kUid +
                   " key-pair 1'}}]}")});
  EXPECT_FALSE(destroy(kind::kPort).value().acknowledged);
  EXPECT_THAT(kindNamed(kind::kKeyPair).list(session, kUid).value(), IsEmpty());
  EXPECT_THAT(cloud.changes(), IsEmpty());
}

TEST_F(OpenStackKinds, InterfacesOfHighlyAvailableAndDistributedRoutersAreFound) {
  cloud.on("network: list routers", {answer("{'routers':[{'id':'r'," + kMarked + "}]}")});
  cloud.on("network: list networks", {answer("{'networks':[{'id':'n'," + kMarked + "}]}")});
  const auto port = [](const char* id, const char* owner, const char* network) {
    return fmt::format(
        "{{'id':'{}','device_id':'r','device_owner':'network:{}','network_id':'{}'}}", id, owner,
        network);
  };
  cloud.on("network: list ports",
           {answer(fmt::format("{{'ports':[{},{},{},{}]}}",
                               port("ha", "ha_router_replicated_interface", "n"),
                               port("dvr", "router_interface_distributed", "n"),
                               port("snat", "router_centralized_snat", "n"),
                               port("theirs", "router_interface", "other")))});
  EXPECT_THAT(kindNamed(kind::kInterface).list(session, kUid).value(),
              ElementsAre(testing::Field(&Found::id, "ha"), testing::Field(&Found::id, "dvr")));
}

TEST_F(OpenStackKinds, ASoftDeletedServerIsForcedAndOneInADownCellSpoilsTheListing) {
  cloud.on("compute: read server",
           {answer("{'server':{'id':'x','status':'SOFT_DELETED'," + kMarked + "}}")});
  cloud.on("compute: force the deletion of server", {answer("", 202)});
  EXPECT_TRUE(destroy(kind::kServer).value().acknowledged);
  EXPECT_EQ(cloud.requests.back().body, R"({"forceDelete":null})");

  cloud.on("compute: list servers", {answer("{'servers':[{'id':'x','status':'UNKNOWN'}]}")});
  EXPECT_TRUE(errorOf(kindNamed(kind::kServer).list(session, kUid)).retryable());
  cloud.on("compute: read server", {answer("{'server':{'id':'x','status':'UNKNOWN'}}")});
  EXPECT_TRUE(errorOf(destroy(kind::kServer)).retryable());
}

}  // namespace
}  // namespace bivy::openstack::test
