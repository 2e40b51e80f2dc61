#include "plugins/openstack/balancers.hpp"
#include "plugins/openstack/clusters.hpp"
#include "plugins/openstack/config.hpp"

#include <bivy/sdk/kind.hpp>

namespace bivy::openstack {
namespace {

using Keys = std::vector<std::string>;

Keys joined(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The group, the network and the router hold the expiry, and every other part rests on one of
/// them.
class Planner {
 public:
  Planner(const Config& config, const PlanRequest& request, const CloudFacts& facts)
      : config_(config), request_(request), facts_(facts), borrowed_(config.network.borrowed()) {}

  Plan plan() && {
    plan_.warnings = facts_.warnings;
    plan_.outputs = {{"clusterName", clusterNameOf(request_.uid)},
                     {"securityGroupId", partOutput(kind::kGroup, "id")},
                     {"networkId", ""},
                     {"subnetId", ""},
                     {"sshPrivateKey", ""}};
    add(kind::kGroup, kind::kGroup, sdk::NoSpec{});
    for (const auto& rule : config_.ingress) addRule(rule);
    if (config_.backupsAndShares == DataPolicy::Delete) {
      add(kind::kDataPolicy, kind::kDataPolicy, sdk::NoSpec{}, {kind::kGroup}, {kind::kGroup});
    }
    if (!borrowed_) addNetwork();
    if (!config_.servers.empty()) {
      add(kind::kKeyPair, kind::kKeyPair, sdk::NoSpec{}, {kind::kGroup});
      plan_.outputs["sshPrivateKey"] = partOutput(kind::kKeyPair, "privateKey");
    }
    JsonObject servers;
    for (const auto& server : config_.servers) servers[server.name] = addServers(server);
    plan_.outputs["servers"] = std::move(servers);
    if (config_.loadBalancer) addBalancer(*config_.loadBalancer);
    return std::move(plan_);
  }

 private:
  template <class Spec>
  std::string add(const std::string& key, const char* partKind, const Spec& spec, Keys needs = {},
                  Keys goesWith = {}) {
    plan_.parts.push_back(
        {key, partKind, sdk::toObject(spec), std::move(needs), std::move(goesWith)});
    return key;
  }

  /// A rule's key says what it allows, so moving a rule changes nothing, and a repeated one is made
  /// once.
  void addRule(RuleSpec rule) {
    if (rule.lastPort == rule.port) rule.lastPort.reset();
    auto key = fmt::format("rule-{}", rule.protocol.value_or("any"));
    for (const auto& port : {rule.port, rule.lastPort}) {
      if (port) key += fmt::format("-{}", *port);
    }
    key += '-' + (rule.fromSubnet ? kind::kSubnet : rule.from);
    if (isPlanned(key)) return;
    add(key, kind::kRule, rule, {kind::kGroup}, {kind::kGroup});
  }

  void addNetwork() {
    const auto& network = config_.network;
    add(kind::kNetwork, kind::kNetwork, sdk::NoSpec{});
    add(kind::kSubnet, kind::kSubnet, SubnetSpec{cidr(), network.dnsServers}, {kind::kNetwork},
        {kind::kNetwork});
    subnet_ = {kind::kNetwork, kind::kSubnet};
    plan_.outputs["networkId"] = partOutput(kind::kNetwork, "id");
    plan_.outputs["subnetId"] = partOutput(kind::kSubnet, "id");
    if (!network.externalNetwork) return;

    add(kind::kRouter, kind::kRouter, RouterSpec{*network.externalNetwork});
    const auto ends = joined(subnet_, {kind::kRouter});
    wayOut_ = {add(kind::kInterface, kind::kInterface, sdk::NoSpec{}, ends, ends)};
  }

  /// Returns its address, as an output.
  Json addFloatingIp(const std::string& key, const std::string& target) {
    add(key, kind::kFloatingIp, FloatingIpSpec{*config_.network.externalNetwork, target},
        joined(wayOut_, {target}));
    return partOutput(key, "address");
  }

  /// Returns their outputs.
  JsonObject addServers(const ServerConfig& server) {
    std::optional<std::string> group;
    if (server.serverGroup) {
      // Not `server-group-NAME`, which could be the key of a server named group.
      group = add("placement-" + server.name, kind::kServerGroup,
                  ServerGroupSpec{*server.serverGroup}, {kind::kGroup});
    }
    PortSpec portSpec{borrowed_, config_.securityGroups};
    if (config_.network.turnsOffPortSecurity()) portSpec.portSecurity = false;
    JsonArray ids;
    JsonArray addresses;
    JsonArray floatingIps;
    for (int number = 1; number <= server.count; ++number) {
      const auto port = add(keyOf(kind::kPort, server, number), kind::kPort, portSpec,
                            joined(subnet_, {kind::kGroup}));
      ids.push_back(partOutput(addServer(server, number, port, group), "id"));
      addresses.push_back(partOutput(port, "address"));
      if (server.floatingIp) {
        floatingIps.push_back(addFloatingIp(keyOf(kind::kFloatingIp, server, number), port));
      }
    }
    return {{"id", ids.front()},
            {"address", addresses.front()},
            {"floatingIp", floatingIps.empty() ? Json("") : floatingIps.front()},
            {"ids", ids},
            {"addresses", addresses},
            {"floatingIps", floatingIps}};
  }

  std::string addServer(const ServerConfig& server, int number, const std::string& port,
                        const std::optional<std::string>& group) {
    ServerSpec spec{server.flavor, server.image, server.zone, server.userData, port, {}, group};
    // Its user data may go to the internet as soon as it boots.
    auto needs = joined(wayOut_, {port, kind::kKeyPair});
    if (group) needs.push_back(*group);
    if (server.bootVolume) {
      spec.image.reset();
      spec.bootVolume = addBootVolume(server, number);
      needs.push_back(*spec.bootVolume);
    }
    auto key = add(keyOf(kind::kServer, server, number), kind::kServer, spec, std::move(needs));

    for (const auto& each : server.volumes) {
      const auto suffix = '.' + each.name;
      const auto volume = add(keyOf(kind::kVolume, server, number) + suffix, kind::kVolume,
                              VolumeSpec{each.size, each.type, {}, each.zone}, {kind::kGroup});
      add(keyOf(kind::kAttachment, server, number) + suffix, kind::kAttachment,
          AttachmentSpec{key, volume}, {key, volume}, {key, volume});
    }
    return key;
  }

  /// A volume that is made for a zone has a key of its own. So a volume that was made with no zone
  /// keeps its spec, and its data, when the server has one.
  std::string addBootVolume(const ServerConfig& server, int number) {
    const auto& boot = *server.bootVolume;
    VolumeSpec spec{boot.size, boot.type, server.image, boot.zone};
    auto key = keyOf("boot", server, number);
    if (server.zone && !request_.knows(key)) {
      spec.serverZone = server.zone;
      key += ".zonal";
    }
    return add(key, kind::kVolume, spec, {kind::kGroup});
  }

  /// OVN passes on a client's own address, which the rule for the subnet does not admit. A rule of
  /// the config for that port decides who may come instead.
  void admitOutsideClients(const BalancerConfig& balancer, int port) {
    const auto key = fmt::format("rule-clients-{}", port);
    // Without the cloud, only an earlier plan shows that its default provider is OVN.
    const bool usesOvn = balancer.provider ? balancer.provider == kOvn
                                           : facts_.balancerUsesOvn || request_.knows(key);
    const bool decided = std::ranges::any_of(config_.ingress, [&](const RuleSpec& rule) {
      const bool covers =
          !rule.port || (*rule.port <= port && port <= rule.lastPort.value_or(*rule.port));
      return covers && rule.protocol.value_or("tcp") == "tcp" && rule.from != kFromSelf;
    });
    if (!usesOvn || !balancer.floatingIp || decided || isPlanned(key)) return;
    add(key, kind::kRule, RuleSpec{"tcp", port, {}, "0.0.0.0/0"}, {kind::kGroup}, {kind::kGroup});
  }

  bool isPlanned(const std::string& key) const {
    return std::ranges::count(plan_.parts, key, &PlannedPart::key) > 0;
  }

  void addBalancer(const BalancerConfig& balancer) {
    BalancerSpec spec{borrowed_, {}, balancer.provider};
    std::set<std::string> ports;
    for (const auto& each : balancer.listeners) {
      auto& listener = spec.listeners.emplace_back(each.port, each.targetPort.value_or(each.port));
      const auto& server = *std::ranges::find(config_.servers, each.servers, &ServerConfig::name);
      for (int number = 1; number <= server.count; ++number) {
        listener.members.push_back(keyOf(kind::kPort, server, number));
      }
      ports.insert(listener.members.begin(), listener.members.end());
      // The balancer reaches its members from addresses of its own in the subnet.
      addRule({"tcp", listener.targetPort, {}, borrowed_ ? "" : cidr(), borrowed_});
      admitOutsideClients(balancer, listener.targetPort);
    }
    add(kind::kBalancer, kind::kBalancer, spec, joined(subnet_, {ports.begin(), ports.end()}));
    plan_.outputs["loadBalancer"] = JsonObject{
        {"id", partOutput(kind::kBalancer, "id")},
        {"address", partOutput(kind::kBalancer, "address")},
        {"floatingIp",
         balancer.floatingIp ? addFloatingIp("load-balancer-ip", kind::kBalancer) : Json("")}};
  }

  std::string cidr() const { return config_.network.cidr.value_or(kDefaultCidr); }

  const Config& config_;
  const PlanRequest& request_;
  const CloudFacts& facts_;
  std::optional<BorrowedNetwork> borrowed_;
  /// What a part needs to have an address, and to be reached from outside. Empty if borrowed.
  Keys subnet_;
  Keys wayOut_;
  Plan plan_;
};

}  // namespace

Plan makePlan(const Config& config, const PlanRequest& request, const CloudFacts& facts) {
  return Planner(config, request, facts).plan();
}

}  // namespace bivy::openstack
