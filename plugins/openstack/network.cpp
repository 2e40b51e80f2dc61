// The network, its subnet and router, and the security group with its rules.

#include "plugins/openstack/kinds.hpp"

namespace bivy::openstack {
namespace {

using Holders = std::vector<ObjectRef>;

bool isRouterInterface(const Object& port) {
  const auto owner = port.text("device_owner");
  return owner == "network:router_interface" || owner == "network:router_interface_distributed" ||
         owner == "network:ha_router_replicated_interface";
}

/// Names what is behind the ports whose `field` has `id`, in whatever project they are.
Result<Holders> portsWith(Session& session, const std::string& field, const std::string& id) {
  auto ports = BIVY_TRY(session.client.list(kPorts, {{field, id}}));
  std::erase_if(ports, [&](const Object& port) {
    const bool listed = std::ranges::count(port.texts(field), id) > 0 || port.text(field) == id;
    // Neutron removes its own, such as those for DHCP and gateways.
    return !listed ||
           (port.text("device_owner").starts_with("network:") && !isRouterInterface(port));
  });
  Holders balancers;
  for (const auto& port : ports) {
    if (port.text("device_owner") == "Octavia" && port.text("device_id").starts_with("lb-")) {
      balancers.push_back({kind::kBalancer, port.text("device_id").substr(3)});
    }
  }
  auto holders = balancers;
  for (const auto& port : ports) {
    const bool goesWithBalancer =
        !balancers.empty() && port.text("name").starts_with("octavia-lb-");
    if (!goesWithBalancer) holders.push_back({kind::kPort, port.id()});
  }
  std::ranges::sort(holders);
  return holders;
}

class Network final : public MarkedKind<> {
 public:
  Network() : MarkedKind({{.name = kind::kNetwork, .retaggable = true}, kNetworks}) {}

  Result<Removal> remove(Session& session, const Object& network,
                         const std::string& uid) const override {
    // Neutron would take a stranger's subnet along.
    Holders strangers;
    for (const auto& id : network.texts("subnets")) {
      const auto subnet = BIVY_TRY(session.client.find(kSubnets, id));
      if (subnet && !isMarked(subnet, uid)) strangers.push_back({kind::kSubnet, id});
    }
    if (!strangers.empty()) return heldBy(strangers, "it has a subnet that is not ours");
    return namingHolders(Marked::remove(session, network, uid),
                         [&] { return portsWith(session, "network_id", network.id()); });
  }
};

class Subnet final : public MarkedKind<SubnetSpec> {
 public:
  Subnet()
      : MarkedKind({.info = {kind::kSubnet}, .collection = kSubnets, .before = {kind::kNetwork}}) {}

  Result<JsonObject> fields(Session& /*session*/, const SubnetSpec& spec,
                            const CreateRequest& request) const override {
    return JsonObject{{"network_id", idOf(request, kind::kNetwork)},
                      {"ip_version", 4},
                      {"cidr", spec.cidr},
                      {"dns_nameservers", toJson(spec.dnsServers)}};
  }

  Result<Removal> remove(Session& session, const Object& subnet,
                         const std::string& uid) const override {
    return namingHolders(Marked::remove(session, subnet, uid), [&] {
      return portsWith(session, "network_id", subnet.text("network_id"));
    });
  }
};

class Router final : public MarkedKind<RouterSpec> {
 public:
  Router() : MarkedKind({{.name = kind::kRouter, .retaggable = true}, kRouters}) {}

  Result<JsonObject> fields(Session& session, const RouterSpec& spec,
                            const CreateRequest& /*request*/) const override {
    const auto external = BIVY_TRY(session.resolve(kNetworks, spec.externalNetwork));
    return JsonObject{{"external_gateway_info", JsonObject{{"network_id", external.id()}}}};
  }

  /// Neutron lists a router before it has set its gateway.
  Observation observe(const Object& router, const PartRequest& /*request*/) const override {
    if (router.child("external_gateway_info").has("network_id")) return {Presence::Ready};
    return {.state = Presence::Pending, .reason = "it has no gateway"};
  }

  Result<Removal> remove(Session& session, const Object& router,
                         const std::string& uid) const override {
    return namingHolders(Marked::remove(session, router, uid),
                         [&] { return portsWith(session, "device_id", router.id()); });
  }
};

/// A link, which is ours if both its router and its network are. Its id is that of its port.
class RouterInterface final : public sdk::Kind<Session> {
 public:
  KindInfo info() const override { return {kind::kInterface}; }

  Result<Observation> create(Session& session, const sdk::NoSpec& /*spec*/,
                             const CreateRequest& request) const override {
    const auto link = BIVY_TRY(change(session, idOf(request, kind::kRouter), "add",
                                      {{"subnet_id", idOf(request, kind::kSubnet)}}));
    return Observation{Presence::Ready, link.text("port_id")};
  }

  Result<Observation> status(Session& session, const sdk::NoSpec& /*spec*/,
                             const StatusRequest& request) const override {
    const auto& router = idOf(request, kind::kRouter);
    for (const auto& port : BIVY_TRY(session.client.listOwn(kPorts, {{"device_id", router}}))) {
      if (isRouterInterface(port) && port.text("device_id") == router &&
          port.text("network_id") == idOf(request, kind::kNetwork)) {
        return Observation{Presence::Ready, port.id()};
      }
    }
    return Observation{Presence::Absent};
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    std::map<std::string, std::string> owners;
    for (const auto& ends : {kRouters, kNetworks}) {
      for (const auto& end : BIVY_TRY(session.inventory(ends))) {
        if (const auto mark = describedMark(end)) owners[end.id()] = mark->uid;
      }
    }
    std::vector<Found> links;
    for (const auto& port : BIVY_TRY(session.inventory(kPorts))) {
      const auto owner = valueOf(owners, port.text("device_id"));
      if (!isRouterInterface(port) || owner.empty() || owner != uid.value_or(owner) ||
          owner != valueOf(owners, port.text("network_id"))) {
        continue;
      }
      links.push_back({.kind = kind::kInterface,
                       .id = port.id(),
                       .mark = {.uid = owner, .provider = kProvider, .part = kind::kInterface},
                       .unmarked = true,
                       .before = {{kind::kRouter}, {kind::kSubnet}, {kind::kNetwork}}});
    }
    return links;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto port = BIVY_TRY(session.client.find(kPorts, request.id));
    if (!port || !isRouterInterface(*port)) return sdk::notFound();
    const auto router = BIVY_TRY(session.client.find(kRouters, port->text("device_id")));
    if (!isMarked(router, request.uid)) return sdk::notFound();

    // Kubernetes adds a route to each node's pods, and those hold the interface.
    if (!router->children("routes").empty()) {
      BIVY_TRY(session.client.update(kRouters, router->id(), {{"routes", JsonArray{}}}));
      return Removal{.reason = "removing the router's routes"};
    }
    const auto reply = change(session, router->id(), "remove", {{"port_id", request.id}});
    if (reply) return sdk::removed();
    if (isNotFound(reply.error())) return sdk::notFound();
    return namingHolders(Failure(reply.error()),
                         [&] { return floatingIpsBehind(session, router->id()); });
  }

 private:
  static Result<Object> change(Session& session, const std::string& router, std::string_view verb,
                               JsonObject body) {
    return session.client.send(
        {kNetwork, "PUT", fmt::format("{} router interface", verb),
         fmt::format("{}/{}_router_interface", pathOf(kRouters, router), verb), std::move(body)});
  }

  static Result<Holders> floatingIpsBehind(Session& session, const std::string& router) {
    Holders holders;
    for (const auto& address : BIVY_TRY(session.inventory(kFloatingIps))) {
      if (address.text("router_id") == router) holders.push_back({kind::kFloatingIp, address.id()});
    }
    return holders;
  }
};

class SecurityGroup final : public MarkedKind<> {
 public:
  SecurityGroup()
      : MarkedKind({.info = {.name = kind::kGroup, .retaggable = true},
                    .collection = kSecurityGroups,
                    .mayBeDebris = true}) {}

  void order(const Object& /*group*/, Found& found) const override {
    if (found.unmarked) found.after.push_back({kind::kPort});
  }

  /// The tag saves only debris, so a port that is a part does not count.
  ReasonToLeave reasonToLeave(Session& session, const Object& group,
                              const std::string& /*uid*/) const override {
    for (const auto& port : BIVY_TRY(session.inventory(kPorts))) {
      const bool uses = std::ranges::count(port.texts("security_groups"), group.id()) > 0;
      if (uses && hasKeepTag(port) && !describedMark(port)) return usedByKept(port.id());
    }
    return std::nullopt;
  }

  Result<Removal> remove(Session& session, const Object& group,
                         const std::string& uid) const override {
    if (isMarked(group, uid)) BIVY_TRY(requireStorageListed(session));
    return namingHolders(Marked::remove(session, group, uid),
                         [&] { return portsWith(session, "security_groups", group.id()); });
  }
};

class Rule final : public MarkedKind<RuleSpec> {
 public:
  Rule() : MarkedKind({.info = {kind::kRule}, .collection = kRules}) {}

  JsonObject markFields(const Mark& mark) const override {
    return {{"description", compactMark(mark)}};
  }

  Result<JsonObject> fields(Session& session, const RuleSpec& spec,
                            const CreateRequest& request) const override {
    const auto& group = idOf(request, kind::kGroup);
    const auto from =
        spec.fromSubnet ? BIVY_TRY(session.subnetOf(*spec.fromSubnet)).text("cidr") : spec.from;
    // With no source Neutron would let everyone in.
    if (from.empty()) return refuse(ErrorClass::Invalid, "the subnet has no range");
    JsonObject rule{{"security_group_id", group},
                    {"direction", "ingress"},
                    {"ethertype", from.find(':') == std::string::npos ? "IPv4" : "IPv6"}};
    if (from == kFromSelf) {
      rule["remote_group_id"] = group;
    } else {
      rule["remote_ip_prefix"] = from;
    }
    if (spec.protocol) rule["protocol"] = *spec.protocol;
    if (spec.port) {
      rule["port_range_min"] = *spec.port;
      rule["port_range_max"] = spec.lastPort.value_or(*spec.port);
    }
    return rule;
  }

  void order(const Object& rule, Found& found) const override {
    found.before.push_back({kind::kGroup, rule.text("security_group_id")});
  }
};

}  // namespace

void addNetworkKinds(Kinds& kinds) {
  kinds.push_back(std::make_unique<SecurityGroup>());
  kinds.push_back(std::make_unique<Rule>());
  kinds.push_back(std::make_unique<Network>());
  kinds.push_back(std::make_unique<Subnet>());
  kinds.push_back(std::make_unique<Router>());
  kinds.push_back(std::make_unique<RouterInterface>());
}

}  // namespace bivy::openstack
