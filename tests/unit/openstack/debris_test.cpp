// Whose debris is whose, in cases that would each take the lab a load balancer or a lost reply.

#include "tests/unit/openstack/provider_fixture.hpp"

#include <boost/algorithm/string/replace.hpp>

namespace bivy::openstack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// `US` stands for our cluster's name, and `THEM` for that of another resource.
std::string withClusters(std::string text) {
  boost::replace_all(text, "US", clusterNameOf(kUid));
  boost::replace_all(text, "THEM", clusterNameOf(std::string(kUidLength, 'f')));
  return text;
}

const std::string kMadeByUs =
    "'name':'kube_service_US_ns_web','description':'Kubernetes external service ns/web from "
    "cluster US'";
const std::string kMadeByProd =
    "'name':'kube_service_prod_ns_api','description':'Kubernetes external service ns/api from "
    "cluster prod'";
/// What a controller of ours leaves of `kMadeByProd` when it joins that balancer.
const std::string kRenamedByUs =
    "'name':'kube_service_US_ns_web','description':'Kubernetes external service ns/api from "
    "cluster prod'";

class OpenStackDebris : public OpenStackKinds {
 protected:
  /// Makes a service show one object, whose id is `x` unless another is given.
  void show(const Collection& collection, const std::string& fields, const char* id = "x") {
    const auto object = withClusters(fmt::format("{{'id':'{}',{}}}", id, fields));
    const auto& type = collection.service.type;
    cloud.on(fmt::format("{}: list {}", type, collection.plural),
             {answer(fmt::format("{{'{}':[{}]}}", collection.plural, object))});
    cloud.on(fmt::format("{}: read {}", type, collection.singular),
             {answer(fmt::format("{{'{}':{}}}", collection.singular, object))});
    cloud.on(fmt::format("{}: delete {}", type, collection.singular), {answer("", 204)});
  }

  /// `removed`, `named` or `ignored`. It also checks that destroy agrees with the listing.
  std::string fateOf(const char* name) {
    Session fresh(cloud, login, directory, scope);
    cloud.requests.clear();
    const bool listed = !kindNamed(name).list(fresh, kUid).value().empty();
    EXPECT_TRUE(kindNamed(name).destroy(fresh, {.uid = kUid, .kind = name, .id = "x"}));
    EXPECT_EQ(cloud.changes().size(), listed ? 1 : 0);
    if (listed) return "removed";
    return fresh.notices.empty() ? "ignored" : "named";
  }
};

TEST_F(OpenStackDebris, ABalancerGoesOnlyIfOurClusterMadeItAndNoOtherUsesIt) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {kMadeByUs + ",'tags':['kube_service_US_ns_web','kube_service_US_ns_db','x']", "removed"},
      {"'name':'kube_ingress_US_ns_web','description':'Kubernetes Ingress web in namespace ns "
       "from cluster US, version: 7'",
       "removed"},
      {"'name':'by-a-test','tags':['US']", "removed"},
      {kMadeByUs + ",'tags':['kube_service_US_ns_web','kube_service_prod_ns_api']", "named"},
      {kMadeByUs + ",'tags':['kube_service_THEM_ns_api']", "named"},
      {kMadeByProd + ",'tags':['kube_service_US_ns_web']", "named"},
      {kRenamedByUs + ",'tags':['kube_service_US_ns_web','kube_service_US_ns_api']", "named"},
      {"'name':'kube_service_prod_ns_api','description':'Kubernetes external service ns/web from "
       "cluster US'",
       "named"},
      {"'name':'by-hand','tags':['kube_service_US_ns_web']", "named"},
      {"'name':'kube_service_prod_US_web','description':'Kubernetes external service US/web from "
       "cluster prod'",
       "ignored"}};
  for (const auto& [fields, fate] : cases) {
    show(kLoadBalancers, fields);
    EXPECT_EQ(fateOf(kind::kBalancer), fate) << fields;
  }
}

TEST_F(OpenStackDebris, AnAddressGoesOnlyIfItIsFreeOrOnSomethingThatGoesToo) {
  const std::string about =
      "'description':'Floating IP for Kubernetes external service ns/web from cluster US',";
  const std::vector<std::array<std::string, 4>> cases{
      // The address, the balancer whose port is vip, and the port p.
      {"'port_id':null", kMadeByProd, "'name':''", "removed"},
      {"'port_id':'vip'", kMadeByUs, "'name':''", "removed"},
      {"'port_id':'vip'", kMarked, "'name':''", "removed"},
      {"'port_id':'p'", kMadeByProd, kMarked, "removed"},
      {"'port_id':'vip'", kMadeByProd, "'name':''", "named"},
      {"'port_id':'vip'", kMadeByUs + ",'tags':['kube_service_prod_a_b']", "'name':''", "named"},
      {"'port_id':'vip'", kMadeByUs + ",'tags':['bivy.dev/keep']", "'name':''", "named"},
      {"'port_id':'p'", kMadeByUs, "'name':'theirs'", "named"},
      {"'port_id':'unseen'", kMadeByUs, kMarked, "named"},
      {"'port_forwardings':[{}]", kMadeByUs, kMarked, "named"}};
  for (const auto& [address, balancer, port, fate] : cases) {
    show(kFloatingIps, about + address);
    show(kLoadBalancers, balancer + ",'vip_port_id':'vip'", "b");
    show(kPorts, port, "p");
    EXPECT_EQ(fateOf(kind::kFloatingIp), fate) << address << balancer << port;
  }
}

TEST_F(OpenStackDebris, AnAddressWhoseBalancerGoesDuringTheListingIsNotTakenForAStrangers) {
  show(kFloatingIps, "'description':'US','port_id':'vip'");
  show(kLoadBalancers, kMadeByUs + ",'provisioning_status':'DELETED'", "b");
  show(kPorts, "'name':''", "p");
  cloud.on("network: read floatingip", {answer("{'floatingip':{'id':'x','port_id':null}}")});
  EXPECT_TRUE(errorOf(kindNamed(kind::kFloatingIp).list(session, kUid)).retryable());
}

TEST_F(OpenStackDebris, OnlyOurListenersLeaveABalancerThatStays) {
  const std::string ours = "'tags':['kube_service_US_ns_web']";
  const std::vector<std::array<std::string, 3>> cases{
      {"'name':'by-hand'", ours, "removed"},
      {kMadeByProd, ours, "removed"},
      {kRenamedByUs, ours, "named"},
      {kMadeByUs + ",'tags':['bivy.dev/keep']", ours, "named"},
      {"'name':'by-hand'", "'name':'for US'", "named"},
      {kMadeByProd, "'tags':['kube_service_US_ns_web','kube_service_prod_ns_api']", "named"},
      {kMadeByProd, "'tags':['kube_service_prod_ns_api']", "ignored"}};
  for (const auto& [balancer, listener, fate] : cases) {
    show(kLoadBalancers, balancer, "b");
    show(kListeners, listener + ",'loadbalancers':[{'id':'b'}]");
    EXPECT_EQ(fateOf(kind::kListener), fate) << balancer << listener;
  }
}

TEST_F(OpenStackDebris, ASecretStaysWithABalancerThatUsesIt) {
  cloud.catalog.push_back({"key-manager", "one", "public", "https://barbican.test"});
  cloud.on(
      "key-manager: read secrets",
      {answer(withClusters("{'secret_ref':'https://b/x','name':'kube_ingress_US_ns_web_tls'}"))});
  show(kLoadBalancers, kMadeByProd, "b");
  show(kListeners, "'sni_container_refs':['https://b/x'],'loadbalancers':[{'id':'b'}]");
  EXPECT_THAT(destroy(kind::kSecret).value().kept.value().reason, HasSubstr("load-balancer b"));
  EXPECT_THAT(cloud.changes(), IsEmpty());
}

TEST_F(OpenStackDebris, ABackupIsKeptByTheCloudsClockAndIsNamedAgainAfterALostReply) {
  show(kBackups, "'status':'available','metadata':{'cinder.csi.openstack.org/cluster':'US'}");
  cloud.on("network: list security groups", {answer("{'security_groups':[]}")});
  cloud.on("block-storage: update backup", {answer("{'backup':{}}")});
  const auto first = destroy(kind::kBackup).value().kept.value();
  EXPECT_TRUE(first.undecided);
  EXPECT_THAT(first.advice, HasSubstr("after 2030-01-08T00:00:00Z"));

  const auto written = objectIn(cloud.requests.back().body).child("backup").child("metadata");
  EXPECT_EQ(written.text("cinder.csi.openstack.org/cluster"), clusterNameOf(kUid));
  show(kBackups, "'metadata':" + serialize(written.members()));
  cloud.time += 10min;
  EXPECT_EQ(destroy(kind::kBackup).value().kept, first);
  EXPECT_THAT(cloud.changes(), ElementsAre("PUT https://cinder.test/v3/p1/backups/x"));
}

TEST_F(OpenStackDebris, AVolumeThatWasRestoredAfterTheResourceEndedStays) {
  show(kVolumes,
       "'status':'available','metadata':{'cinder.csi.openstack.org/"
       "cluster':'US','src_backup_id':'b'}");
  cloud.on("block-storage: list snapshots", {answer("{'snapshots':[]}")});
  cloud.on("network: list security groups", {answer("{'security_groups':[{" + kMarked + "}]}")});
  EXPECT_EQ(fateOf(kind::kVolume), "removed");
  cloud.on("network: list security groups", {answer("{'security_groups':[]}")});
  EXPECT_EQ(fateOf(kind::kVolume), "named");
}

TEST_F(OpenStackDebris, ARestoredCopyOfOurOwnVolumeStaysToo) {
  show(kVolumes, "'status':'available','metadata':{'src_backup_id':'b','bivy.dev/mark':'bivy " +
                     kUid + " volume-a 1'}");
  cloud.on("network: list security groups", {answer("{'security_groups':[]}")});
  EXPECT_EQ(fateOf(kind::kVolume), "named");
}

TEST_F(OpenStackDebris, TheSecurityGroupStaysWhileStorageCannotBeListed) {
  const auto group = "{'id':'x'," + kMarked + "}";
  cloud.on("network: list security groups", {answer("{'security_groups':[" + group + "]}")});
  cloud.on("network: read security group", {answer("{'security_group':" + group + "}")});
  cloud.on("network: delete security group", {answer("", 204)});
  cloud.on("block-storage: list backups", {answer("{'backups':[]}")});
  cloud.on("block-storage: list volumes", {answer("{}", 403)});
  Session denied(cloud, login, directory, scope);
  EXPECT_FALSE(
      kindNamed(kind::kGroup).destroy(denied, {.uid = kUid, .kind = kind::kGroup, .id = "x"}));
  EXPECT_THAT(cloud.changes(), IsEmpty());
  cloud.on("block-storage: list volumes", {answer("{'volumes':[]}")});
  EXPECT_EQ(fateOf(kind::kGroup), "removed");
}

TEST_F(OpenStackDebris, AShareIsNotDeletedWithAStrangersSnapshot) {
  cloud.catalog.push_back({"sharev2", "one", "public", "https://manila.test/v2"});
  show(kShares, "'status':'available','metadata':{'bivy.dev/mark':'bivy " + kUid + " kept 1'}");
  cloud.on("shared-file-system: list snapshots",
           {answer("{'snapshots':[{'id':'s','share_id':'x','status':'available'}]}"),
            answer("{'snapshots':[]}")});
  EXPECT_THAT(errorOf(destroy(kind::kShare)).holders,
              ElementsAre(ObjectRef{"share-snapshot", "s"}));
  EXPECT_THAT(cloud.changes(), IsEmpty());
}

}  // namespace
}  // namespace bivy::openstack::test
