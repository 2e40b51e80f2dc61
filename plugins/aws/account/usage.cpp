// Which resource pays for each object. This decides no deletion, so it goes by tags and networks.

#include "plugins/aws/account/sightings.hpp"
#include "plugins/aws/compute.hpp"
#include "plugins/aws/offerings.hpp"
#include "plugins/aws/origin_tags.hpp"

namespace bivy::aws {
namespace {

/// EKS gives each node of a group this volume, unless a launch template says otherwise.
constexpr int kDefaultNodeDisk = 20;

// These are named as in the EKS API.

struct Cluster {
  std::string version;
  Tags tags;
};
BOOST_DESCRIBE_STRUCT(Cluster, (), (version, tags))

struct Scaling {
  int desiredSize = 0;
};
BOOST_DESCRIBE_STRUCT(Scaling, (), (desiredSize))

struct NodeGroup {
  std::string status;
  std::vector<std::string> instanceTypes;
  Scaling scalingConfig;
  int diskSize = kDefaultNodeDisk;
};
BOOST_DESCRIBE_STRUCT(NodeGroup, (), (status, instanceTypes, scalingConfig, diskSize))

Sighting* lookUp(const std::map<std::string, Sighting*>& owners, const std::string& key) {
  const auto entry = owners.find(key);
  return entry == owners.end() ? nullptr : entry->second;
}

/// Returns the one cluster that has the object to itself, or empty text.
std::string clusterIn(const Tags& tags) {
  const OriginTags origin(tags);
  return origin.clusters.size() == 1 && !origin.untouchable ? *origin.clusters.begin() : "";
}

Product balancerOf(std::string_view id) {
  if (id.starts_with("app/")) return Product::ApplicationBalancer;
  if (id.starts_with("net/")) return Product::NetworkBalancer;
  return id.starts_with("gwy/") ? Product::GatewayBalancer : Product::ClassicBalancer;
}

class UsageReader {
 public:
  UsageReader(Session& session, PriceList& prices, Sightings& sightings)
      : session_(session), prices_(prices), sightings_(sightings) {}

  Result<> readAll() {
    BIVY_TRY(readClusters());
    BIVY_TRY(readAddresses());
    BIVY_TRY(readInstances());
    BIVY_TRY(readVolumes());
    BIVY_TRY(readNatGateways());
    BIVY_TRY(readBalancers());
    for (const auto& [name, owner] : clusters_) {
      if (!clustersWithNodes_.contains(name)) BIVY_TRY(readWantedNodes(name, *owner));
    }
    return {};
  }

 private:
  /// An object belongs to its own mark, else to its node group, else to its cluster, else to
  /// `container`.
  Sighting* ownerOf(std::string_view type, const Tags& tags, Sighting* container = nullptr) {
    if (auto* marked = sightings_.add(type, tags, true)) return marked;
    const auto group =
        joinId(valueOf(tags, "eks:cluster-name"), valueOf(tags, "eks:nodegroup-name"));
    if (auto* owner = lookUp(sightings_.nodeGroups, group)) return owner;
    auto* owner = lookUp(clusters_, clusterIn(tags));
    return owner == nullptr ? container : owner;
  }

  static void charge(Sighting* owner, Usage usage) {
    if (owner != nullptr) owner->usage.push_back(std::move(usage));
  }

  template <class T>
  Result<std::optional<T>> readEks(const RestCall& call) {
    const auto reply = BIVY_TRY(ifFound(session_.client.rest(kEks, call)));
    if (!reply) return std::nullopt;
    return fromJson<T>(*reply);
  }

  Result<> readClusters() {
    for (const auto& name : sightings_.clusterNames) {
      const auto cluster =
          BIVY_TRY(readEks<Cluster>({"DescribeCluster", "GET", {"clusters", name}, "cluster"}));
      auto* owner = cluster ? sightings_.add("eks:cluster", cluster->tags, true) : nullptr;
      if (owner == nullptr) continue;
      clusters_[name] = owner;
      prices_.addCluster(owner->usage, cluster->version);
    }
    return {};
  }

  Result<> readAddresses() {
    for (const auto& address : BIVY_TRY(describeAll(session_, kAddress))) {
      auto* owner = ownerOf("ec2:elastic-ip", ec2Tags(address));
      if (owner != nullptr) chargedAddresses_.insert(address.text("publicIp"));
      charge(owner, {Product::Address});
    }
    return {};
  }

  Result<> readInstances() {
    const auto reservations = BIVY_TRY(describe(session_, kReservation, "instance-state-name",
                                                {"pending", "running", "stopping", "stopped"}));
    for (const auto& reservation : reservations) {
      for (const auto& instance : reservation.items("instancesSet")) addInstance(instance);
    }
    return {};
  }

  void addInstance(const Xml& instance) {
    const auto tags = ec2Tags(instance);
    auto* owner = ownerOf("ec2:instance", tags, lookUp(sightings_.vpcs, instance.text("vpcId")));
    instances_[instance.text("instanceId")] = owner;
    if (tags.contains("eks:nodegroup-name")) {
      clustersWithNodes_.insert(valueOf(tags, "eks:cluster-name"));
    }
    if (instance.text("instanceState/name").starts_with("stop")) return;

    const auto& type = instance.text("instanceType");
    const auto& platform = instance.text("platformDetails");
    charge(owner, platform.empty() || platform == "Linux/UNIX"
                      ? Usage{Product::Instance, type}
                      : Usage{Product::Other, fmt::format("{} with {}", type, platform)});
    chargeAddress(owner, instance.text("ipAddress"));
  }

  void chargeAddress(Sighting* owner, const std::string& address) const {
    if (!address.empty() && !chargedAddresses_.contains(address)) charge(owner, {Product::Address});
  }

  Result<> readVolumes() {
    for (const auto& volume : BIVY_TRY(describeAll(session_, kEbsVolume))) {
      if (volume.text("status").starts_with("delet")) continue;
      auto* owner = ownerOf("ec2:volume", ec2Tags(volume),
                            lookUp(instances_, volume.text("attachmentSet/item/instanceId")));
      if (owner == nullptr) continue;
      addVolume(owner->usage, {volume.text("volumeType"), numberAt(volume, "size"),
                               numberAt(volume, "iops"), numberAt(volume, "throughput")});
    }
    return {};
  }

  Result<> readNatGateways() {
    for (const auto& gateway : BIVY_TRY(describeAll(session_, kNatGateway))) {
      const auto state = observe(kNatGateway, gateway).state;
      if (state != Presence::Ready && state != Presence::Pending) continue;
      charge(ownerOf("ec2:natgateway", ec2Tags(gateway),
                     lookUp(sightings_.vpcs, gateway.text("vpcId"))),
             {Product::NatGateway});
    }
    return {};
  }

  /// One call of the tagging API stands for the two listings of ELB and their reads of tags.
  Result<> readBalancers() {
    const JsonObject filter{
        {"ResourceTypeFilters", JsonArray{"elasticloadbalancing:loadbalancer"}}};
    std::map<std::string, Sighting*> owners;
    std::vector<std::string> descriptions;
    for (const auto& [type, id, tags] : BIVY_TRY(taggedObjects(session_, filter))) {
      auto* owner = ownerOf(type, tags);
      if (owner == nullptr) continue;
      charge(owner, {balancerOf(id)});
      owners[descriptions.emplace_back("ELB " + id)] = owner;
    }
    if (owners.empty()) return {};
    // A balancer's public addresses have no tags, but their interfaces are described by its id.
    for (const auto& each :
         BIVY_TRY(describe(session_, kNetworkInterface, "description", descriptions))) {
      chargeAddress(lookUp(owners, each.text("description")), each.text("association/publicIp"));
    }
    return {};
  }

  /// Adds the nodes that a cluster's groups are about to launch.
  Result<> readWantedNodes(const std::string& cluster, Sighting& clusterOwner) {
    const RestCall listing{
        "ListNodegroups", "GET", {"clusters", cluster, "node-groups"}, "nodegroups"};
    const Json listed =
        BIVY_TRY(ifFound(session_.client.restAll(kEks, listing))).value_or(JsonArray{});
    for (const auto& name : BIVY_TRY(fromJson<std::vector<std::string>>(listed))) {
      const auto group = BIVY_TRY(readEks<NodeGroup>(
          {"DescribeNodegroup", "GET", {"clusters", cluster, "node-groups", name}, "nodegroup"}));
      if (!group || (group->status != "CREATING" && group->status != "ACTIVE")) continue;
      auto* marked = lookUp(sightings_.nodeGroups, joinId(cluster, name));
      auto& usage = (marked == nullptr ? clusterOwner : *marked).usage;
      const int count = group->scalingConfig.desiredSize;
      usage.push_back(group->instanceTypes.empty()
                          ? Usage{Product::Other, "node from a launch template", count}
                          : Usage{Product::Instance, group->instanceTypes.front(), count});
      addVolume(usage, {"gp3", count * group->diskSize});
    }
    return {};
  }

  Session& session_;
  PriceList& prices_;
  Sightings& sightings_;
  std::map<std::string, Sighting*> clusters_;
  std::map<std::string, Sighting*> instances_;
  std::set<std::string> clustersWithNodes_;
  std::set<std::string> chargedAddresses_;
};

}  // namespace

Result<> addUsage(Session& session, PriceList& prices, Sightings& sightings) {
  return UsageReader(session, prices, sightings).readAll();
}

}  // namespace bivy::aws
