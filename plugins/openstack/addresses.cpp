// What takes an address on the network: ports, floating IPs and load balancers.

#include "plugins/openstack/kinds.hpp"

namespace bivy::openstack {
namespace {

/// Empty leaves the choice to Neutron.
Result<std::string> subnetFor(Session& session, const std::optional<BorrowedNetwork>& borrowed,
                              const PartRequest& request) {
  if (!borrowed) return idOf(request, kind::kSubnet);
  return BIVY_TRY(session.subnetOf(*borrowed)).id();
}

class Port final : public MarkedKind<PortSpec> {
 public:
  Port()
      : MarkedKind({.info = {kind::kPort},
                    .collection = kPorts,
                    .mayBeDebris = true,
                    .before = {kind::kGroup}}) {}

  Result<JsonObject> fields(Session& session, const PortSpec& spec,
                            const CreateRequest& request) const override {
    std::set groups{idOf(request, kind::kGroup)};
    for (const auto& name : spec.securityGroups) {
      groups.insert(BIVY_TRY(session.resolve(kSecurityGroups, name)).id());
    }
    const auto network = spec.borrowed
                             ? BIVY_TRY(session.resolve(kNetworks, spec.borrowed->network)).id()
                             : idOf(request, kind::kNetwork);
    JsonObject port{{"network_id", network},
                    {"security_groups", toJson(std::vector(groups.begin(), groups.end()))}};
    if (const auto subnet = BIVY_TRY(subnetFor(session, spec.borrowed, request)); !subnet.empty()) {
      port["fixed_ips"].emplace_array().push_back(JsonObject{{"subnet_id", subnet}});
    }
    return port;
  }

  Observation observe(const Object& port, const PartRequest& /*request*/) const override {
    std::string address;
    for (const auto& each : port.children("fixed_ips")) {
      // The first IPv4 address, if there is one.
      if (address.find('.') == std::string::npos) address = each.text("ip_address");
    }
    return {.state = Presence::Ready, .outputs = {{"portId", port.id()}, {"address", address}}};
  }

  /// By id, as its network and groups may be another resource's.
  void order(const Object& port, Found& found) const override {
    found.before.push_back({kind::kNetwork, port.text("network_id")});
    for (const auto& each : port.children("fixed_ips")) {
      found.before.push_back({kind::kSubnet, each.text("subnet_id")});
    }
    for (const auto& group : port.texts("security_groups")) {
      found.before.push_back({kind::kGroup, group});
    }
    if (found.unmarked) found.after.push_back({kind::kBalancer});
  }

  /// Neutron would pull a port from under whatever uses it.
  Result<Removal> remove(Session& session, const Object& port,
                         const std::string& uid) const override {
    const auto device = port.text("device_id");
    if (port.text("device_owner").starts_with("compute:") && !device.empty()) {
      // Nova does not always release the ports of a server that is gone.
      if (BIVY_TRY(session.client.find(kServers, device))) {
        return heldBy({{kind::kServer, device}}, "a server still uses it");
      }
    } else if (!device.empty()) {
      return heldBy({{port.text("device_owner"), device}}, "it is in use");
    }
    return Marked::remove(session, port, uid);
  }
};

/// Allocated and attached in one call, so an attachment that fails holds no address.
class FloatingIp final : public MarkedKind<FloatingIpSpec> {
 public:
  FloatingIp()
      : MarkedKind({.info = {kind::kFloatingIp},
                    .collection = kFloatingIps,
                    .mayBeDebris = true,
                    .before = {kind::kInterface, kind::kGroup}}) {}

  JsonObject markFields(const Mark& mark) const override {
    return {{"description", compactMark(mark)}};
  }

  Result<JsonObject> fields(Session& session, const FloatingIpSpec& spec,
                            const CreateRequest& request) const override {
    const auto external = BIVY_TRY(session.resolve(kNetworks, spec.externalNetwork));
    return JsonObject{{"floating_network_id", external.id()},
                      {"port_id", outputOf(request, spec.target, "portId")}};
  }

  Observation observe(const Object& address, const PartRequest& /*request*/) const override {
    return {.state = Presence::Ready,
            .outputs = {{"address", address.text("floating_ip_address")}}};
  }
};

/// Made with its listeners, pools and members in one call, and removed with them in another.
class Balancer final : public MarkedKind<BalancerSpec> {
 public:
  Balancer()
      : MarkedKind({.info = {.name = kind::kBalancer, .typicalTime = 2min},
                    .collection = kLoadBalancers,
                    .mayBeDebris = true,
                    .before = {kind::kGroup}}) {}

  Result<JsonObject> fields(Session& session, const BalancerSpec& spec,
                            const CreateRequest& request) const override {
    const auto subnet = BIVY_TRY(subnetFor(session, spec.borrowed, request));
    JsonArray listeners;
    for (const auto& listener : spec.listeners) {
      const auto name = fmt::format("{}-{}", nameOf(request.mark), listener.port);
      listeners.push_back(JsonObject{{"name", name},
                                     {"protocol", "TCP"},
                                     {"protocol_port", listener.port},
                                     {"default_pool", poolFor(listener, name, subnet, request)}});
    }
    return JsonObject{{"vip_subnet_id", subnet}, {"listeners", std::move(listeners)}};
  }

  Observation observe(const Object& balancer, const PartRequest& /*request*/) const override {
    const auto status = balancer.text("provisioning_status");
    if (status == "ERROR") return {.state = Presence::Failed, .reason = "Octavia reports ERROR"};
    if (isGoing(status)) return {Presence::Deleting};
    if (status != "ACTIVE") return {.state = Presence::Pending, .reason = status};
    return {.state = Presence::Ready,
            .outputs = {{"portId", balancer.text("vip_port_id")},
                        {"address", balancer.text("vip_address")}}};
  }

  Result<std::vector<Object>> listObjects(Session& session) const override {
    auto balancers = BIVY_TRY(Marked::listObjects(session));
    std::erase_if(balancers,
                  [](const Object& each) { return each.text("provisioning_status") == "DELETED"; });
    return balancers;
  }

  void order(const Object& balancer, Found& found) const override {
    found.before.push_back({kind::kSubnet, balancer.text("vip_subnet_id")});
    found.before.push_back({kind::kNetwork, balancer.text("vip_network_id")});
  }

  Result<Removal> remove(Session& session, const Object& balancer,
                         const std::string& /*uid*/) const override {
    const auto status = balancer.text("provisioning_status");
    if (isGoing(status)) return status == "DELETED" ? sdk::removed() : sdk::removing();
    if (status.starts_with("PENDING_")) return Removal{.reason = "it cannot go while " + status};
    const bool known =
        BIVY_TRY(session.client.remove(kLoadBalancers, balancer.id(), "?cascade=true"));
    return known ? sdk::removing() : sdk::notFound();
  }

 private:
  static bool isGoing(const std::string& status) {
    return status == "PENDING_DELETE" || status == "DELETED";
  }

  static JsonObject poolFor(const ListenerSpec& listener, const std::string& name,
                            const std::string& subnet, const CreateRequest& request) {
    JsonArray members;
    for (const auto& port : listener.members) {
      members.push_back(JsonObject{{"address", outputOf(request, port, "address")},
                                   {"protocol_port", listener.targetPort},
                                   {"subnet_id", subnet}});
    }
    return {{"name", name},
            {"protocol", "TCP"},
            {"lb_algorithm", "ROUND_ROBIN"},
            {"members", std::move(members)},
            {"healthmonitor",
             JsonObject{{"type", "TCP"}, {"delay", 5}, {"timeout", 3}, {"max_retries", 2}}}};
  }
};

}  // namespace

void addAddressKinds(Kinds& kinds) {
  kinds.push_back(std::make_unique<Port>());
  kinds.push_back(std::make_unique<FloatingIp>());
  kinds.push_back(std::make_unique<Balancer>());
}

}  // namespace bivy::openstack
