#include "plugins/aws/network.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

/// How EC2 spells one type of default route.
struct RouteType {
  std::string destination;
  std::string destinationField;
  std::string gatewayField;

  explicit RouteType(const DefaultRouteSpec& spec)
      : destination(spec.ipv6 ? "::/0" : "0.0.0.0/0"),
        destinationField(spec.ipv6 ? "DestinationIpv6CidrBlock" : "DestinationCidrBlock"),
        gatewayField(!spec.nat   ? "GatewayId"
                     : spec.ipv6 ? "EgressOnlyInternetGatewayId"
                                 : "NatGatewayId") {}
};

/// A reply names an element as the request does its parameter, but in lower camel case.
std::string elementOf(std::string field) {
  field.front() = static_cast<char>(std::tolower(static_cast<unsigned char>(field.front())));
  return field;
}

/// A gateway cannot be detached while anything in the VPC has a public address.
Result<Holders> publicAddressUsers(Session& session, const std::string& vpc) {
  Holders holders;
  for (const auto& interface : BIVY_TRY(describeIn(session, kNetworkInterface, kVpc, {vpc}))) {
    if (!interface.text("association/publicIp").empty()) holders.push_back(userOf(interface));
  }
  return holders;
}

Result<Removal> detach(Session& session, const std::string& gateway, const std::string& vpc) {
  const auto reply = session.client.query(kEc2, "DetachInternetGateway",
                                          {{"InternetGatewayId", gateway}, {"VpcId", vpc}});
  if (!reply && reply.error().code == "Gateway.NotAttached") return sdk::notFound();
  return namingHolders(removalOf(reply), [&] { return publicAddressUsers(session, vpc); });
}

Result<Removal> disassociate(Session& session, const std::string& association) {
  return removalOf(
      session.client.query(kEc2, "DisassociateRouteTable", {{"AssociationId", association}}));
}

Result<Removal> release(Session& session, const std::string& address) {
  const auto reply = session.client.query(kEc2, "ReleaseAddress", {{"AllocationId", address}});
  // For a while after a NAT gateway has gone, what EC2 does not find is that gateway's interface.
  if (!reply && reply.error().code != "InvalidAllocationID.NotFound") return Failure(reply.error());
  return removalOf(reply);
}

/// EC2 refuses a route in these words until it has seen that the gateway is attached.
bool missesAttachment(const Error& error) {
  return error.code == "InvalidParameterValue" &&
         error.message.find("belong to different networks") != std::string::npos;
}

class InternetGateway final : public Ec2Kind<kInternetGateway, TagsSpec> {
  std::vector<ObjectRef> holds() const override { return allOf({kVpc.kind}); }

  Result<Observation> create(Session& session, const TagsSpec& spec,
                             const CreateRequest& request) const override {
    return createMarked(session, kInternetGateway, request.mark,
                        {"CreateInternetGateway", {}, "internetGateway", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto gateway = BIVY_TRY(describeOne(session, kInternetGateway, request.id));
    for (const auto& attachment : gateway.items("attachmentSet")) {
      BIVY_TRY(detach(session, request.id, attachment.text("vpcId")));
    }
    return removalOf(
        session.client.query(kEc2, "DeleteInternetGateway", {{"InternetGatewayId", request.id}}));
  }
};

class GatewayAttachment final : public Link<GatewayAttachmentSpec> {
  KindInfo info() const override { return {kGatewayAttachment}; }

  Result<Observation> create(Session& session, const GatewayAttachmentSpec& spec,
                             const CreateRequest& request) const override {
    const auto& gateway = idOf(request, spec.gateway);
    const auto& vpc = idOf(request, spec.vpc);
    return link(session, kEc2, "AttachInternetGateway",
                {{"InternetGatewayId", gateway}, {"VpcId", vpc}}, joinId(gateway, vpc));
  }

  Result<Observation> status(Session& session, const GatewayAttachmentSpec& spec,
                             const StatusRequest& request) const override {
    const auto& id = idOf(request, spec.gateway);
    const auto& vpc = idOf(request, spec.vpc);
    const auto gateway = BIVY_TRY(describeOne(session, kInternetGateway, id));
    const auto& attachment = gateway.at("attachmentSet/item");
    return seen(attachment.text("vpcId") == vpc && !attachment.text("state").starts_with("detach"),
                joinId(id, vpc));
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto [gateway, vpc] = splitId(request.id);
    return detach(session, gateway, vpc);
  }
};

class Address final : public Ec2Kind<kAddress, TagsSpec> {
  Result<Observation> create(Session& session, const TagsSpec& spec,
                             const CreateRequest& request) const override {
    return createMarked(session, kAddress, request.mark,
                        {"AllocateAddress", {{"Domain", "vpc"}}, "", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    // Releasing an address twice can be answered with AuthFailure.
    const auto address = BIVY_TRY(describeOne(session, kAddress, request.id));
    if (address.name.empty()) return sdk::notFound();
    return namingHolders(release(session, request.id), [&] {
      const auto& interface = address.text("networkInterfaceId");
      return interface.empty() ? Holders{} : Holders{{kNetworkInterface.kind, interface}};
    });
  }
};

class NatGateway final : public Ec2Kind<kNatGateway, NatGatewaySpec> {
  KindInfo info() const override {
    return {.name = kNatGateway.kind, .takesToken = true, .retaggable = true, .typicalTime = 90s};
  }

  std::vector<ObjectRef> holds() const override {
    return allOf({kAddress.kind, kSubnet.kind, kInternetGateway.kind, kVpc.kind});
  }

  Result<Observation> create(Session& session, const NatGatewaySpec& spec,
                             const CreateRequest& request) const override {
    const Params params{{"SubnetId", idOf(request, spec.subnet)},
                        {"AllocationId", idOf(request, spec.address)},
                        {"ClientToken", request.token}};
    return createMarked(session, kNatGateway, request.mark,
                        {"CreateNatGateway", params, "natGateway", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto gateway = BIVY_TRY(describeOne(session, kNatGateway, request.id));
    if (gateway.name.empty()) return sdk::notFound();
    const auto state = observe(kNatGateway, gateway).state;
    if (state == Presence::Absent) return sdk::removed();
    if (state == Presence::Deleting) return sdk::removing();
    const auto accepted = BIVY_TRY(
        ifFound(session.client.query(kEc2, "DeleteNatGateway", {{"NatGatewayId", request.id}})));
    return accepted ? sdk::removing() : sdk::notFound();
  }
};

class RouteTable final : public Ec2Kind<kRouteTable, RouteTableSpec> {
  KindInfo info() const override {
    return {.name = kRouteTable.kind, .takesToken = true, .retaggable = true};
  }

  std::vector<ObjectRef> holds() const override { return allOf({kSubnet.kind, kVpc.kind}); }

  Result<Observation> create(Session& session, const RouteTableSpec& spec,
                             const CreateRequest& request) const override {
    const Params params{{"VpcId", idOf(request, spec.vpc)}, {"ClientToken", request.token}};
    return createMarked(session, kRouteTable, request.mark,
                        {"CreateRouteTable", params, "routeTable", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto table = BIVY_TRY(describeOne(session, kRouteTable, request.id));
    return deleteRouteTable(session, request.id, table);
  }
};

class DefaultRoute final : public Link<DefaultRouteSpec> {
  KindInfo info() const override { return {kDefaultRoute}; }

  Result<Observation> create(Session& session, const DefaultRouteSpec& spec,
                             const CreateRequest& request) const override {
    const auto& table = idOf(request, spec.table);
    const RouteType type(spec);
    const Params params{{"RouteTableId", table},
                        {type.destinationField, type.destination},
                        {type.gatewayField, idOf(request, spec.gateway)}};
    auto route = link(session, kEc2, "CreateRoute", params, joinId(table, type.destination));
    // A route stays until its table goes, so one to a gateway that was replaced is still there.
    if (!route && route.error().code == "RouteAlreadyExists") {
      route = link(session, kEc2, "ReplaceRoute", params, joinId(table, type.destination));
    }
    if (!route && missesAttachment(route.error())) route.error().class_ = ErrorClass::Transient;
    return route;
  }

  Result<Observation> status(Session& session, const DefaultRouteSpec& spec,
                             const StatusRequest& request) const override {
    const auto& id = idOf(request, spec.table);
    const auto table = BIVY_TRY(describeOne(session, kRouteTable, id));
    const RouteType type(spec);
    // A route outlives its gateway, as a black hole.
    const auto isOurs = [&](const Xml& route) {
      return route.text(elementOf(type.destinationField)) == type.destination &&
             route.text("state") != "blackhole" &&
             route.text(elementOf(type.gatewayField)) == idOf(request, spec.gateway);
    };
    return seen(std::ranges::any_of(table.items("routeSet"), isOurs), joinId(id, type.destination));
  }
};

class RouteAssociation final : public Link<RouteAssociationSpec> {
  KindInfo info() const override { return {kRouteAssociation}; }

  static Observation inState(const Xml& association, const std::string& id) {
    const auto& state = association.text("associationState/state");
    if (state == "associating") return {Presence::Pending, id};
    if (state == "failed") {
      return {Presence::Failed, id, {}, association.text("associationState/statusMessage")};
    }
    return seen(!state.starts_with("disassociat"), id);
  }

  Result<Observation> create(Session& session, const RouteAssociationSpec& spec,
                             const CreateRequest& request) const override {
    const auto reply = BIVY_TRY(session.client.query(
        kEc2, "AssociateRouteTable",
        {{"RouteTableId", idOf(request, spec.table)}, {"SubnetId", idOf(request, spec.subnet)}}));
    const auto& id = reply.text("associationId");
    if (id.empty())
      return fail(ErrorClass::Transient, "ec2:AssociateRouteTable: no id in the reply");
    return inState(reply, id);
  }

  Result<Observation> status(Session& session, const RouteAssociationSpec& spec,
                             const StatusRequest& request) const override {
    const auto table = BIVY_TRY(describeOne(session, kRouteTable, idOf(request, spec.table)));
    for (const auto& association : table.items("associationSet")) {
      if (association.text("subnetId") != idOf(request, spec.subnet)) continue;
      auto observation = inState(association, association.text("routeTableAssociationId"));
      if (observation.state != Presence::Absent) return observation;
    }
    return Observation{Presence::Absent};
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return disassociate(session, request.id);
  }
};

}  // namespace

Result<Removal> deleteRouteTable(Session& session, const std::string& id, const Xml& table) {
  for (const auto& association : table.items("associationSet")) {
    BIVY_TRY(disassociate(session, association.text("routeTableAssociationId")));
  }
  return removalOf(session.client.query(kEc2, "DeleteRouteTable", {{"RouteTableId", id}}));
}

Kinds routingKinds() {
  return makeKinds<InternetGateway, GatewayAttachment, Address, NatGateway, RouteTable,
                   DefaultRoute, RouteAssociation>();
}

}  // namespace bivy::aws
