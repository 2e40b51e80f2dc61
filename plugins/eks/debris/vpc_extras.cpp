// What someone has added to a VPC of ours, and serves nothing without it: endpoints, egress-only
// gateways, network ACLs and route tables.

#include "plugins/aws/network.hpp"
#include "plugins/eks/debris/calls.hpp"

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

template <const aws::Ec2Type& kType>
std::optional<Suspect> suspectExtra(const Xml& object) {
  const OriginTags claims(aws::ec2Tags(object));
  if (object.name.empty() || claims.untouchable || aws::comesWithVpc(object)) return {};
  return Suspect{.id = object.text(kType.idElement),
                 .vpc = aws::vpcOf(object),
                 .clusters = claims.clusters,
                 .keep = claims.keep,
                 .ofVpc = true};
}

std::optional<Suspect> suspectEndpoint(const Xml& endpoint) {
  auto suspect = suspectExtra<aws::kVpcEndpoint>(endpoint);
  const bool ofGuardDuty = isGuardDutys(aws::ec2Tags(endpoint));
  // Any other that a service manages is a part of something else, such as a firewall.
  const bool ofService = !ofGuardDuty && endpoint.text("requesterManaged") == "true";
  if (!suspect || ofService || hasState(endpoint, "deleted")) return {};
  // GuardDuty would make its own again for as long as there is a cluster to watch.
  suspect->outlivesCluster = ofGuardDuty;
  suspect->ofVpc = !ofGuardDuty;
  suspect->uses = groupsOf(endpoint);
  return suspect;
}

/// The subnets of ours have gone by now. To put another on the VPC's default table or ACL would
/// change where its traffic may go.
Result<> refuseWhileSubnetsUse(const Xml& object) {
  Error error{ErrorClass::InUse, "a subnet uses it", true};
  for (const auto& association : object.items("associationSet")) {
    const auto& subnet = association.text("subnetId");
    if (!subnet.empty()) error.holders.push_back({aws::kSubnet.kind, subnet});
  }
  return error.holders.empty() ? Result<>() : Failure(std::move(error));
}

class Endpoint final : public Debris {
  KindInfo info() const override { return {.name = aws::kVpcEndpoint.kind, .typicalTime = 1min}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const aws::Params byId{{"VpcEndpointId.1", request.id}};
    const auto endpoint = BIVY_TRY(describeById(session, aws::kVpcEndpoint, byId));
    const auto suspect = suspectEndpoint(endpoint);
    if (!suspect) return sdk::notFound();
    if (hasState(endpoint, "deleting")) return sdk::removing();
    if (suspect->keep) return aws::keptByTag();
    return deleteEndpoint(session, request.id);
  }
};

class EgressOnlyGateway final : public Debris {
  KindInfo info() const override { return {aws::kEgressOnlyGateway.kind}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto suspect = suspectExtra<aws::kEgressOnlyGateway>(BIVY_TRY(describeById(
        session, aws::kEgressOnlyGateway, {{"EgressOnlyInternetGatewayId.1", request.id}})));
    if (!suspect) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    return aws::removalOf(session.client.query(aws::kEc2, "DeleteEgressOnlyInternetGateway",
                                               {{"EgressOnlyInternetGatewayId", request.id}}));
  }
};

class NetworkAcl final : public Debris {
  KindInfo info() const override { return {aws::kNetworkAcl.kind}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto acl = BIVY_TRY(aws::describeOne(session, aws::kNetworkAcl, request.id));
    const auto suspect = suspectExtra<aws::kNetworkAcl>(acl);
    if (!suspect) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    BIVY_TRY(refuseWhileSubnetsUse(acl));
    return aws::removalOf(
        session.client.query(aws::kEc2, "DeleteNetworkAcl", {{"NetworkAclId", request.id}}));
  }
};

class RouteTable final : public Debris {
  KindInfo info() const override { return {kExtraRouteTable}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto table = BIVY_TRY(aws::describeOne(session, aws::kRouteTable, request.id));
    const auto suspect = suspectExtra<aws::kRouteTable>(table);
    if (!suspect) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    BIVY_TRY(refuseWhileSubnetsUse(table));
    // Any association that is left is a gateway's.
    return aws::deleteRouteTable(session, request.id, table);
  }
};

template <const aws::Ec2Type& kType>
Result<Suspects> findInOwnVpcs(
    Session& session, const Owners& owners,
    std::optional<Suspect> (*suspectOf)(const Xml&) = suspectExtra<kType>) {
  return suspectsAmong(BIVY_TRY(aws::describeIn(session, kType, aws::kVpc, owners.ownVpcs())),
                       suspectOf);
}

}  // namespace

Result<Xml> describeById(Session& session, const aws::Ec2Type& type, const aws::Params& byId) {
  const auto shown = BIVY_TRY(
      aws::ifFound(session.client.queryAll(aws::kEc2, type.describeAction, byId, type.setElement)));
  return shown && !shown->empty() ? shown->front() : Xml{};
}

bool hasState(const Xml& endpoint, std::string_view state) {
  const auto& shown = endpoint.text("state");
  return !shown.empty() && shown.substr(1) == state.substr(1);
}

Result<Removal> deleteEndpoint(Session& session, const std::string& id) {
  const auto reply =
      BIVY_TRY(session.client.query(aws::kEc2, "DeleteVpcEndpoints", {{"VpcEndpointId.1", id}}));
  // A failure comes inside a successful reply.
  const auto& error = reply.at("unsuccessful/item/error");
  if (error.name.empty()) return sdk::removing();
  return refuse(ErrorClass::Transient, "ec2:DeleteVpcEndpoints: {} ({})", error.text("message"),
                error.text("code"));
}

Result<Suspects> findEndpoints(Session& session, const Owners& owners) {
  return findInOwnVpcs<aws::kVpcEndpoint>(session, owners, suspectEndpoint);
}

Result<Suspects> findNetworkAcls(Session& session, const Owners& owners) {
  return findInOwnVpcs<aws::kNetworkAcl>(session, owners);
}

Result<Suspects> findRouteTables(Session& session, const Owners& owners) {
  return findInOwnVpcs<aws::kRouteTable>(session, owners);
}

Result<Suspects> findEgressOnlyGateways(Session& session, const Owners& owners) {
  const auto vpcs = owners.ownVpcs();
  if (vpcs.empty()) return {};
  // Their listing has no filter by VPC.
  auto suspects = suspectsAmong(BIVY_TRY(aws::describeAll(session, aws::kEgressOnlyGateway)),
                                suspectExtra<aws::kEgressOnlyGateway>);
  std::erase_if(suspects,
                [&](const Suspect& gateway) { return std::ranges::count(vpcs, gateway.vpc) == 0; });
  return suspects;
}

aws::Kinds vpcExtraKinds() {
  return aws::makeKinds<Endpoint, EgressOnlyGateway, NetworkAcl, RouteTable>();
}

}  // namespace bivy::eks
