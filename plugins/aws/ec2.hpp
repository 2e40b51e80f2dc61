#pragma once

// Reading, marking and deleting EC2 objects, which all follow one pattern.

#include "plugins/aws/update.hpp"

namespace bivy::aws {

/// How EC2 spells one type of object.
struct Ec2Type {
  /// The type's name as a kind.
  const char* kind;
  /// The type's name in a TagSpecification.
  const char* resourceType;
  const char* describeAction;
  const char* setElement;
  const char* idElement;
  const char* idFilter;
  /// The highest `MaxResults` that its listing takes. Zero if it has no pages.
  int pageSize = 1000;
};

// clang-format off
inline constexpr Ec2Type
    kVpc{"vpc", "vpc", "DescribeVpcs", "vpcSet", "vpcId", "vpc-id"},
    kSubnet{"subnet", "subnet", "DescribeSubnets", "subnetSet", "subnetId", "subnet-id"},
    kInternetGateway{"internet-gateway", "internet-gateway", "DescribeInternetGateways",
                     "internetGatewaySet", "internetGatewayId", "internet-gateway-id"},
    kAddress{"address", "elastic-ip", "DescribeAddresses",
             "addressesSet", "allocationId", "allocation-id", 0},
    kNatGateway{"nat-gateway", "natgateway", "DescribeNatGateways",
                "natGatewaySet", "natGatewayId", "nat-gateway-id"},
    kRouteTable{"route-table", "route-table", "DescribeRouteTables",
                "routeTableSet", "routeTableId", "route-table-id", 100},
    kNetworkInterface{"network-interface", "network-interface", "DescribeNetworkInterfaces",
                      "networkInterfaceSet", "networkInterfaceId", "network-interface-id"},
    kSecurityGroup{"security-group", "security-group", "DescribeSecurityGroups",
                   "securityGroupInfo", "groupId", "group-id"},
    kEbsVolume{"volume", "volume", "DescribeVolumes", "volumeSet", "volumeId", "volume-id", 500};
// clang-format on

Tags ec2Tags(const Xml& object);

/// Writes `tags` as `<list>.1.Key`, `<list>.1.Value` and so on.
void addTags(Params& params, std::string_view list, const Tags& tags);

/// Adds `TagSpecification.<number>`, which tags an object in the call that creates it.
void addTagSpecification(Params& params, int number, const char* resourceType, const Tags& tags);

/// An object's id and state. One of a type that has no states is ready.
Observation observe(const Ec2Type& type, const Xml& object);

/// All of a type in the region that `params` let through. Unlike `describe`, it takes wildcards.
Result<std::vector<Xml>> describeAll(Session& session, const Ec2Type& type, Params params = {});

/// The filter only saves traffic: callers check what comes back.
Result<std::vector<Xml>> describe(Session& session, const Ec2Type& type, const std::string& filter,
                                  const std::vector<std::string>& values);

/// The objects whose id, or that of `container`, is one of `ids`.
Result<std::vector<Xml>> describeIn(Session& session, const Ec2Type& type, const Ec2Type& container,
                                    const std::vector<std::string>& ids);

/// One object, or an element with no name if EC2 does not show it.
Result<Xml> describeOne(Session& session, const Ec2Type& type, const std::string& id);

struct MarkedObject {
  Xml object;
  Mark mark;
};

/// Returns those of `objects` that have this provider's mark and pass the filter.
std::vector<MarkedObject> markedAmong(const Session& session, std::vector<Xml> objects,
                                      const UidFilter& uid);

Result<std::vector<MarkedObject>> describeMarked(Session& session, const Ec2Type& type,
                                                 const UidFilter& uid);

struct Ec2Create {
  std::string action;
  Params params;
  /// The element of the reply that describes the object. Empty: the reply itself does.
  std::string element;
  /// The tags that the object gets besides its mark and a name.
  Tags tags;
};

Result<Observation> createMarked(Session& session, const Ec2Type& type, const Mark& mark,
                                 Ec2Create call);

/// Returns the writer for the object with this id. It refers to `session`.
TagWriter ec2TagWriter(Session& session, const std::string& id);

Result<Retagged> retagEc2(Session& session, const Ec2Type& type, const RetagRequest& request);

/// Deletes a volume that the caller has proved to be ours. EC2 takes a while to remove it.
Result<Removal> deleteVolume(Session& session, const std::string& id);
/// Deletes a network interface that the caller has proved to be ours.
Result<Removal> deleteInterface(Session& session, const std::string& id);

/// Returns what uses an interface: its instance if it has one, else the interface itself.
ObjectRef userOf(const Xml& interface);

/// An EC2 object that carries a mark. `Spec` has `tags`.
template <const Ec2Type& kType, class Spec>
class Ec2Kind : public sdk::Kind<Session, Spec> {
 public:
  KindInfo info() const override { return {.name = kType.kind, .retaggable = true}; }

  Result<Observation> status(Session& session, const Spec& spec,
                             const StatusRequest& request) const final {
    if (!request.id.empty()) {
      const auto object = BIVY_TRY(describeOne(session, kType, request.id));
      if (object.name.empty()) return Observation{Presence::Absent};
      return withTagDrift(observe(kType, object), spec.tags, ec2Tags(object));
    }
    for (const auto& [object, mark] : BIVY_TRY(describeMarked(session, kType, request.mark.uid))) {
      auto observation = observe(kType, object);
      if (sameAttempt(mark, request.mark) && observation.state != Presence::Absent) {
        return observation;
      }
    }
    return Observation{Presence::Absent};
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const final {
    std::vector<Found> found;
    for (const auto& [object, mark] : BIVY_TRY(describeMarked(session, kType, uid))) {
      if (observe(kType, object).state == Presence::Absent) continue;
      found.push_back({.kind = kType.kind,
                       .id = object.text(kType.idElement),
                       .mark = mark,
                       .before = holds()});
    }
    return found;
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const final {
    return retagEc2(session, kType, request);
  }

  bool canUpdate(const Spec& from, const Spec& to) const final {
    return differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<Spec>& change,
                            const UpdateRequest& request) const final {
    const auto object = BIVY_TRY(describeOne(session, kType, request.id));
    if (object.name.empty()) return absent();
    return updateTags(session, ec2Tags(object), change, request, ec2TagWriter(session, request.id));
  }

 protected:
  /// The kinds that it must be removed before.
  virtual std::vector<ObjectRef> holds() const { return {}; }
};

}  // namespace bivy::aws
