// A VPC, and what lies in it.

#include "plugins/aws/network.hpp"

#include "plugins/aws/marked/ec2_kind.hpp"
#include "plugins/eks/debris/calls.hpp"

namespace bivy::aws::marked {
namespace {

constexpr Ec2Type kGroupRules{kGroupRule,
                              "security-group-rule",
                              "DescribeSecurityGroupRules",
                              "securityGroupRuleSet",
                              "securityGroupRuleId",
                              "security-group-rule-id"};

Result<Removal> send(Session& session, const char* action, Params params) {
  return removalOf(session.client.query(kEc2, action, std::move(params)));
}

/// A VPC or a subnet. These have no date, but the default ones came with the account.
class Network final : public MarkedEc2Kind {
 public:
  using MarkedEc2Kind::MarkedEc2Kind;

 private:
  Result<bool> standsAlone(Session& session, const Object& object,
                           const UidFilter& /*uid*/) const override {
    if (object.shown.text("isDefault") != "true" && object.shown.text("defaultForAz") != "true") {
      return true;
    }
    session.notices.push_back(
        fmt::format("{} {} is a default one, and is left alone", info().name, object.id));
    return false;
  }
};

/// A kind of which each VPC has a default one, which Terraform tags when a module manages it.
class KindWithDefault : public MarkedEc2Kind {
 public:
  using MarkedEc2Kind::MarkedEc2Kind;

 private:
  Result<bool> standsAlone(Session& session, const Object& object,
                           const UidFilter& uid) const final {
    if (!comesWithVpc(object.shown)) return true;
    const auto vpc = vpcOf(object.shown);
    const auto isItsVpc = [&](const MarkedObject& each) { return vpcOf(each.object) == vpc; };
    if (std::ranges::none_of(BIVY_TRY(describeMarked(session, kVpc, uid)), isItsVpc)) {
      session.notices.push_back(fmt::format("{} {} is the default one of {}, and is left alone",
                                            info().name, object.id, vpc));
    }
    return false;
  }
};

class NetworkAcl final : public KindWithDefault {
 public:
  NetworkAcl() : KindWithDefault(kNetworkAcl) {}

 private:
  /// A subnet always has an ACL, so those that stay go back to the default one.
  Result<Removal> remove(Session& session, const Object& acl,
                         const DestroyRequest& /*request*/) const override {
    for (const auto& association : acl.shown.items("associationSet")) {
      for (const auto& other :
           BIVY_TRY(describeIn(session, kNetworkAcl, kVpc, {vpcOf(acl.shown)}))) {
        if (!comesWithVpc(other)) continue;
        BIVY_TRY(send(session, "ReplaceNetworkAclAssociation",
                      {{"AssociationId", association.text("networkAclAssociationId")},
                       {"NetworkAclId", other.text(kNetworkAcl.idElement)}}));
      }
    }
    return send(session, "DeleteNetworkAcl", {{"NetworkAclId", acl.id}});
  }
};

class SecurityGroup final : public KindWithDefault {
 public:
  SecurityGroup() : KindWithDefault(kSecurityGroup) {}

 private:
  /// A group cannot go while another's rule refers to it, and two groups may refer to each other.
  Result<Removal> remove(Session& session, const Object& group,
                         const DestroyRequest& request) const override {
    const auto vpc = vpcOf(group.shown);
    Holders strangers;
    for (const auto& other : BIVY_TRY(describeIn(session, kSecurityGroup, kVpc, {vpc}))) {
      const auto& id = other.text(kSecurityGroup.idElement);
      if (id == group.id || !eks::refersTo(other, group.id)) continue;
      const auto owner = comesWithVpc(other) ? BIVY_TRY(describeOne(session, kVpc, vpc)) : other;
      if (isOurs(session, ec2Tags(owner), request.uid)) {
        BIVY_TRY(eks::revokeRulesNaming(session, other, group.id));
      } else {
        // The other group may be debris that waits for this one.
        BIVY_TRY(eks::revokeRulesNaming(session, group.shown, id));
        strangers.push_back({kSecurityGroup.kind, id});
      }
    }
    return eks::deleteSecurityGroup(session, group.id, std::move(strangers));
  }
};

/// A rule has tags of its own, and may be in a stranger's group.
class GroupRule final : public MarkedEc2Kind {
 public:
  GroupRule() : MarkedEc2Kind(kGroupRules) {}

 private:
  Result<Removal> remove(Session& session, const Object& rule,
                         const DestroyRequest& /*request*/) const override {
    return send(session,
                rule.shown.text("isEgress") == "true" ? "RevokeSecurityGroupEgress"
                                                      : "RevokeSecurityGroupIngress",
                {{"GroupId", rule.shown.text("groupId")}, {"SecurityGroupRuleId.1", rule.id}});
  }
};

class Address final : public MarkedEc2Kind {
 public:
  Address() : MarkedEc2Kind(kAddress) {}

 private:
  Result<Removal> remove(Session& session, const Object& address,
                         const DestroyRequest& request) const override {
    if (const auto& association = address.shown.text("associationId"); !association.empty()) {
      const auto interface = BIVY_TRY(
          describeOne(session, kNetworkInterface, address.shown.text(kNetworkInterface.idElement)));
      // Only its NAT gateway or balancer can let go of an address. EC2 refuses anyone else with
      // the code that it also has for bad credentials.
      if (!interface.name.empty() && interface.text("requesterManaged") != "true") {
        BIVY_TRY(send(session, "DisassociateAddress", {{"AssociationId", association}}));
      }
    }
    return MarkedKind::remove(session, address, request);
  }
};

class Endpoint final : public MarkedEc2Kind {
 public:
  Endpoint() : MarkedEc2Kind(kVpcEndpoint, "creationTimestamp", 1min) {}

 private:
  Result<Xml> describeIt(Session& session, const std::string& id) const override {
    return eks::describeById(session, kVpcEndpoint, {{"VpcEndpointId.1", id}});
  }

  Result<Removal> remove(Session& session, const Object& endpoint,
                         const DestroyRequest& /*request*/) const override {
    return eks::deleteEndpoint(session, endpoint.id);
  }
};

class EgressOnlyGateway final : public MarkedEc2Kind {
 public:
  EgressOnlyGateway() : MarkedEc2Kind(kEgressOnlyGateway) {}

 private:
  Result<Xml> describeIt(Session& session, const std::string& id) const override {
    return eks::describeById(session, kEgressOnlyGateway, {{"EgressOnlyInternetGatewayId.1", id}});
  }

  Result<Removal> remove(Session& session, const Object& gateway,
                         const DestroyRequest& /*request*/) const override {
    return send(session, "DeleteEgressOnlyInternetGateway",
                {{"EgressOnlyInternetGatewayId", gateway.id}});
  }
};

}  // namespace

Kinds networkKinds() {
  auto kinds =
      makeKinds<NetworkAcl, SecurityGroup, GroupRule, Address, Endpoint, EgressOnlyGateway>();
  kinds.push_back(std::make_unique<Network>(kVpc));
  kinds.push_back(std::make_unique<Network>(kSubnet));
  kinds.push_back(std::make_unique<MarkedEc2Kind>(kInternetGateway));
  kinds.push_back(std::make_unique<MarkedEc2Kind>(kNatGateway, "createTime", 90s));
  kinds.push_back(std::make_unique<KindWithDefault>(kRouteTable));
  return kinds;
}

}  // namespace bivy::aws::marked
