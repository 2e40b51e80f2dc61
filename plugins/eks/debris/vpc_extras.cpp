// What someone has added to a VPC of ours, and serves nothing without it: endpoints, egress-only
// gateways, network ACLs and route tables. A plan may have parts of the first two kinds. Those are
// found with the debris of their VPC, and so cost a listing no call.

#include "plugins/aws/network.hpp"
#include "plugins/eks/debris/calls.hpp"

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

template <const aws::Ec2Type& kType>
std::optional<Suspect> suspectExtra(const Xml& object) {
  auto tags = aws::ec2Tags(object);
  const bool mayBePlanned = &kType == &aws::kVpcEndpoint || &kType == &aws::kEgressOnlyGateway;
  if (mayBePlanned && aws::valueOf(tags, aws::kProviderTag) == kProvider) tags.erase(aws::kUidTag);
  const OriginTags claims(tags);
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

/// `Spec` has `vpc` and `tags`.
template <const aws::Ec2Type& kType, class Spec>
class PlannedExtra : public aws::Link<Spec> {
 protected:
  static Observation observe(const Xml& object) {
    const auto& id = object.text(kType.idElement);
    const auto& state = object.text("state");
    if (object.name.empty() || hasState(object, "deleted")) return {Presence::Absent};
    if (state.empty() || hasState(object, "available")) return {Presence::Ready, id};
    if (hasState(object, "pending")) return {Presence::Pending, id};
    return {Presence::Failed,
            id,
            {},
            fmt::format("it is {} {}", state, object.text("lastError/message"))};
  }

  static Result<Observation> make(Session& session, const Spec& spec, const CreateRequest& request,
                                  aws::Ec2Create call) {
    call.params.insert({{"VpcId", aws::idOf(request, spec.vpc)}, {"ClientToken", request.token}});
    call.tags = spec.tags;
    return aws::createMarked(session, kType, withoutTerms(request.mark), std::move(call));
  }

 private:
  static Result<Xml> find(Session& session, const PartRequest& request) {
    for (auto& [object, mark] : BIVY_TRY(aws::describeMarked(session, kType, request.mark.uid))) {
      if (aws::sameAttempt(mark, request.mark)) return std::move(object);
    }
    return Xml{};
  }

  Result<Observation> status(Session& session, const Spec& spec,
                             const StatusRequest& request) const final {
    const auto object = BIVY_TRY(find(session, request));
    return aws::withTagDrift(observe(object), spec.tags, aws::ec2Tags(object));
  }

  bool canUpdate(const Spec& from, const Spec& to) const final {
    return aws::differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<Spec>& change,
                            const UpdateRequest& request) const final {
    const auto object = BIVY_TRY(find(session, request));
    if (object.name.empty()) return aws::absent();
    return aws::updateTags(session, aws::ec2Tags(object), change, request,
                           aws::ec2TagWriter(session, request.id));
  }
};

std::string serviceName(const aws::Identity& identity, const std::string& service) {
  const bool hasPrefix = identity.partition == "aws-cn" && service != "s3" && service != "logs";
  return fmt::format("{}com.amazonaws.{}.{}", hasPrefix ? "cn." : "", identity.region, service);
}

class Endpoint final : public PlannedExtra<aws::kVpcEndpoint, EndpointSpec> {
  KindInfo info() const override {
    return {.name = aws::kVpcEndpoint.kind, .takesToken = true, .typicalTime = 1min};
  }

  Result<Observation> create(Session& session, const EndpointSpec& spec,
                             const CreateRequest& request) const override {
    aws::Params params{{"ServiceName", serviceName(session.client.identity(), spec.service)}};
    for (const auto& [list, parts] :
         {std::pair{"SubnetId", spec.subnets}, {"RouteTableId", spec.tables}}) {
      for (int number = 1; const auto& part : parts) {
        params.emplace(fmt::format("{}.{}", list, number++), aws::idOf(request, part));
      }
    }
    if (!spec.subnets.empty()) {
      // Every node is in the cluster's group, which lets its members reach each other.
      params.insert({{"VpcEndpointType", "Interface"},
                     {"PrivateDnsEnabled", "true"},
                     {"SecurityGroupId.1", clusterOutput(request, "clusterSg")}});
    }
    return make(session, spec, request, {"CreateVpcEndpoint", params, "vpcEndpoint"});
  }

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

class EgressOnlyGateway final
    : public PlannedExtra<aws::kEgressOnlyGateway, EgressOnlyGatewaySpec> {
  KindInfo info() const override {
    return {.name = aws::kEgressOnlyGateway.kind, .takesToken = true};
  }

  Result<Observation> create(Session& session, const EgressOnlyGatewaySpec& spec,
                             const CreateRequest& request) const override {
    return make(session, spec, request,
                {"CreateEgressOnlyInternetGateway", {}, "egressOnlyInternetGateway"});
  }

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
