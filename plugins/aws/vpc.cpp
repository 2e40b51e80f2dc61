#include "plugins/aws/network.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

namespace bivy::aws {
namespace {

/// EKS refuses subnets in these zones.
constexpr std::array<std::string_view, 4> kZonesWithoutEks{"use1-az3", "usw1-az2", "cac1-az3",
                                                           "cnn1-az4"};

Result<std::string> zoneOf(Session& session, const SubnetSpec& spec) {
  if (spec.zoneName) return *spec.zoneName;
  const auto names = BIVY_TRY(usableZones(session));
  if (spec.zone < std::ssize(names)) return names[spec.zone];
  return refuse(ErrorClass::Invalid, "{} has only {} usable zones; ask for fewer",
                session.client.identity().region, names.size());
}

/// Returns one /64 of the VPC's /56.
Result<std::string> ipv6RangeIn(Session& session, const std::string& vpcId, int index) {
  const auto vpc = BIVY_TRY(describeOne(session, kVpc, vpcId));
  const auto& block = vpc.at("ipv6CidrBlockAssociationSet/item");
  const auto& range = block.text("ipv6CidrBlock");
  std::array<unsigned char, sizeof(in6_addr)> address{};
  if (block.text("ipv6CidrBlockState/state") != "associated" ||
      ::inet_pton(AF_INET6, range.substr(0, range.find('/')).c_str(), address.data()) != 1) {
    return refuse(ErrorClass::Transient, "{} has no IPv6 addresses yet", vpcId);
  }
  address[7] = static_cast<unsigned char>(index);
  std::array<char, INET6_ADDRSTRLEN> text{};
  return fmt::format("{}/64", ::inet_ntop(AF_INET6, address.data(), text.data(), text.size()));
}

Result<Holders> interfaceUsers(Session& session, const Ec2Type& container, const std::string& id) {
  Holders holders;
  for (const auto& interface : BIVY_TRY(describeIn(session, kNetworkInterface, container, {id}))) {
    holders.push_back(userOf(interface));
  }
  return holders;
}

/// A listing that fails is left out, so that it does not hide what the others show.
Holders contentsOfVpc(Session& session, const std::string& id) {
  auto holders = interfaceUsers(session, kVpc, id).value_or(Holders{});
  const auto add = [&](const Ec2Type& type, const Result<std::vector<Xml>>& listing) {
    for (const auto& object : listing.value_or(std::vector<Xml>{})) {
      if (vpcOf(object) != id || comesWithVpc(object) || object.text("state") == "deleted")
        continue;
      holders.push_back({type.kind, object.text(type.idElement)});
    }
  };
  for (const auto& type : {kSubnet, kSecurityGroup, kRouteTable, kNetworkAcl, kVpcEndpoint}) {
    add(type, describeIn(session, type, kVpc, {id}));
  }
  add(kInternetGateway, describe(session, kInternetGateway, "attachment.vpc-id", {id}));
  add(kEgressOnlyGateway, describeAll(session, kEgressOnlyGateway));
  return holders;
}

class Vpc final : public Ec2Kind<kVpc, VpcSpec> {
  Result<Observation> create(Session& session, const VpcSpec& spec,
                             const CreateRequest& request) const override {
    Params params{{"CidrBlock", spec.cidr}};
    if (spec.ipv6) params.emplace("AmazonProvidedIpv6CidrBlock", "true");
    return createMarked(session, kVpc, request.mark, {"CreateVpc", params, "vpc", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return namingHolders(
        removalOf(session.client.query(kEc2, "DeleteVpc", {{"VpcId", request.id}})),
        [&] { return contentsOfVpc(session, request.id); });
  }
};

class DnsHostnames final : public Link<DnsHostnamesSpec> {
  KindInfo info() const override { return {kDnsHostnames}; }

  Result<Observation> create(Session& session, const DnsHostnamesSpec& spec,
                             const CreateRequest& request) const override {
    const auto& vpc = idOf(request, spec.vpc);
    return link(session, kEc2, "ModifyVpcAttribute",
                {{"VpcId", vpc}, {"EnableDnsHostnames.Value", "true"}}, vpc);
  }

  Result<Observation> status(Session& session, const DnsHostnamesSpec& spec,
                             const StatusRequest& request) const override {
    const auto& vpc = idOf(request, spec.vpc);
    const auto reply = BIVY_TRY(ifFound(session.client.query(
        kEc2, "DescribeVpcAttribute", {{"VpcId", vpc}, {"Attribute", "enableDnsHostnames"}})));
    return seen(reply && reply->text("enableDnsHostnames/value") == "true", vpc);
  }
};

class Subnet final : public Ec2Kind<kSubnet, SubnetSpec> {
  std::vector<ObjectRef> holds() const override { return allOf({kVpc.kind}); }

  Result<Observation> create(Session& session, const SubnetSpec& spec,
                             const CreateRequest& request) const override {
    const auto zone = BIVY_TRY(zoneOf(session, spec));
    const auto& vpc = idOf(request, spec.vpc);
    Params params{{"VpcId", vpc}, {"CidrBlock", spec.cidr}, {"AvailabilityZone", zone}};
    if (spec.ipv6Index)
      params.emplace("Ipv6CidrBlock", BIVY_TRY(ipv6RangeIn(session, vpc, *spec.ipv6Index)));
    return createMarked(session, kSubnet, request.mark,
                        {"CreateSubnet", params, "subnet", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return namingHolders(
        removalOf(session.client.query(kEc2, "DeleteSubnet", {{"SubnetId", request.id}})),
        [&] { return interfaceUsers(session, kSubnet, request.id); });
  }
};

class PublicIps final : public Link<PublicIpsSpec> {
  KindInfo info() const override { return {kPublicIps}; }

  Result<Observation> create(Session& session, const PublicIpsSpec& spec,
                             const CreateRequest& request) const override {
    const auto& subnet = idOf(request, spec.subnet);
    return link(session, kEc2, "ModifySubnetAttribute",
                {{"SubnetId", subnet}, {"MapPublicIpOnLaunch.Value", "true"}}, subnet);
  }

  Result<Observation> status(Session& session, const PublicIpsSpec& spec,
                             const StatusRequest& request) const override {
    const auto& id = idOf(request, spec.subnet);
    const auto subnet = BIVY_TRY(describeOne(session, kSubnet, id));
    return seen(subnet.text("mapPublicIpOnLaunch") == "true", id);
  }
};

class Setting final : public Link<SubnetSettingSpec> {
  struct Attribute {
    const char* parameter;
    const char* element;
    const char* value;
  };

  static Attribute attributeOf(SubnetSetting setting) {
    if (setting == SubnetSetting::Ipv6Addresses) {
      return {"AssignIpv6AddressOnCreation.Value", "assignIpv6AddressOnCreation", "true"};
    }
    return {"PrivateDnsHostnameTypeOnLaunch", "privateDnsNameOptionsOnLaunch/hostnameType",
            "resource-name"};
  }

  KindInfo info() const override { return {kSubnetSetting}; }

  Result<Observation> create(Session& session, const SubnetSettingSpec& spec,
                             const CreateRequest& request) const override {
    const auto& subnet = idOf(request, spec.subnet);
    const auto [parameter, element, value] = attributeOf(spec.setting);
    return link(session, kEc2, "ModifySubnetAttribute", {{"SubnetId", subnet}, {parameter, value}},
                joinId(subnet, enumName(spec.setting)));
  }

  Result<Observation> status(Session& session, const SubnetSettingSpec& spec,
                             const StatusRequest& request) const override {
    const auto& id = idOf(request, spec.subnet);
    const auto [parameter, element, value] = attributeOf(spec.setting);
    return seen(BIVY_TRY(describeOne(session, kSubnet, id)).text(element) == value,
                joinId(id, enumName(spec.setting)));
  }

  /// An IPv6 setting goes only with its subnet, but that of host names can be dropped alone.
  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto [subnet, setting] = splitId(request.id);
    if (setting != enumName(SubnetSetting::ResourceHostnames)) return sdk::notFound();
    const auto* parameter = attributeOf(SubnetSetting::ResourceHostnames).parameter;
    return removalOf(session.client.query(kEc2, "ModifySubnetAttribute",
                                          {{"SubnetId", subnet}, {parameter, "ip-name"}}));
  }
};

}  // namespace

Result<std::vector<std::string>> usableZones(Session& session) {
  std::vector<std::string> names;
  // A zone's state is left out of the choice, so that every call makes the same one.
  for (const auto& zone : BIVY_TRY(session.client.queryAll(kEc2, "DescribeAvailabilityZones", {},
                                                           "availabilityZoneInfo"))) {
    if (zone.text("zoneType") == "availability-zone" &&
        std::ranges::count(kZonesWithoutEks, zone.text("zoneId")) == 0) {
      names.push_back(zone.text("zoneName"));
    }
  }
  std::ranges::sort(names);
  return names;
}

std::string vpcOf(const Xml& object) {
  const auto& id = object.text("vpcId");
  return id.empty() ? object.text("attachmentSet/item/vpcId") : id;
}

bool comesWithVpc(const Xml& object) {
  return object.text("groupName") == "default" || object.text("default") == "true" ||
         std::ranges::any_of(object.items("associationSet"),
                             [](const Xml& link) { return link.text("main") == "true"; });
}

Kinds vpcKinds() { return makeKinds<Vpc, DnsHostnames, Subnet, PublicIps, Setting>(); }

}  // namespace bivy::aws
