// What takes an address on the network: ports and floating IPs.

#include "plugins/openstack/balancers.hpp"
#include "plugins/openstack/kinds.hpp"

namespace bivy::openstack {
namespace {

class Port final : public MarkedKind<PortSpec> {
 public:
  Port()
      : MarkedKind({.info = {kind::kPort},
                    .collection = kPorts,
                    .mayBeDebris = true,
                    .before = {kind::kGroup}}) {}

  Result<JsonObject> fields(Session& session, const PortSpec& spec,
                            const CreateRequest& request) const override {
    const auto borrowed =
        spec.borrowed ? BIVY_TRY(session.resolve(kNetworks, spec.borrowed->network)) : Object();
    JsonObject port{{"network_id", spec.borrowed ? borrowed.id() : idOf(request, kind::kNetwork)}};
    // A port inherits its network's port security, which only the network's project may override.
    const bool inherited = hasPortSecurity(borrowed);
    const bool mayChoose = !spec.borrowed || borrowed.project() == session.client.project();
    const bool secured = spec.portSecurity.value_or(inherited || mayChoose);
    if (secured != inherited) port["port_security_enabled"] = secured;
    if (secured) {
      std::set groups{idOf(request, kind::kGroup)};
      for (const auto& name : spec.securityGroups) {
        groups.insert(BIVY_TRY(session.resolve(kSecurityGroups, name)).id());
      }
      port["security_groups"] = toJson(std::vector(groups.begin(), groups.end()));
    }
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

  /// A port is ordered by ids, as its network and groups may be another resource's.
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

  /// Debris goes while what it is attached to can still be seen to be ours.
  void order(const Object& /*address*/, Found& found) const override {
    if (!found.unmarked) return;
    found.before.push_back({kind::kBalancer});
    found.before.push_back({kind::kPort});
  }

  /// A cloud controller that takes over an address leaves the old description on it.
  ReasonToLeave reasonToLeave(Session& session, const Object& address,
                              const std::string& uid) const override {
    if (!address.children("port_forwardings").empty()) return "has port forwardings";
    const auto port = address.text("port_id");
    if (port.empty()) return std::nullopt;
    for (const auto& balancer : BIVY_TRY(liveBalancers(session))) {
      if (balancer.text("vip_port_id") != port) continue;
      if (balancerGoesWith(balancer, uid)) return std::nullopt;
      return fmt::format("is attached to {} {}, which stays", kind::kBalancer, balancer.id());
    }
    for (const auto& each : BIVY_TRY(session.inventory(kPorts))) {
      if (each.id() == port && belongsTo(each, uid)) return std::nullopt;
    }
    // A balancer of ours may have gone since the address was read.
    const auto again = BIVY_TRY(session.client.find(kFloatingIps, address.id()));
    if (!again || again->text("port_id") != port) {
      return refuse(ErrorClass::Transient, "floating IP {} changed while it was read",
                    address.id());
    }
    return fmt::format("is attached to {} {}, which stays", kind::kPort, port);
  }
};

}  // namespace

void addAddressKinds(Kinds& kinds) {
  kinds.push_back(std::make_unique<Port>());
  kinds.push_back(std::make_unique<FloatingIp>());
}

}  // namespace bivy::openstack
