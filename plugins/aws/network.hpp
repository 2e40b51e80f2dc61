#pragma once

// The parts of a VPC. In a spec, a member that is named after a kind holds the key of a needed
// part.

#include "plugins/aws/ec2.hpp"

namespace bivy::aws {

inline constexpr const char* kDnsHostnames = "dns-hostnames";
inline constexpr const char* kPublicIps = "public-ips";
inline constexpr const char* kSubnetSetting = "subnet-setting";
inline constexpr const char* kGatewayAttachment = "gateway-attachment";
inline constexpr const char* kDefaultRoute = "default-route";
inline constexpr const char* kRouteAssociation = "route-association";

// What else may be in a VPC.
// clang-format off
inline constexpr Ec2Type
    kVpcEndpoint{"vpc-endpoint", "vpc-endpoint", "DescribeVpcEndpoints",
                 "vpcEndpointSet", "vpcEndpointId", "vpc-endpoint-id"},
    kNetworkAcl{"network-acl", "network-acl", "DescribeNetworkAcls",
                "networkAclSet", "networkAclId", "network-acl-id"},
    kEgressOnlyGateway{"egress-only-gateway", "egress-only-internet-gateway",
                       "DescribeEgressOnlyInternetGateways", "egressOnlyInternetGatewaySet",
                       "egressOnlyInternetGatewayId", "", 255};
// clang-format on

struct VpcSpec {
  std::string cidr;
  Tags tags;
  /// AWS gives it a /56 of IPv6 addresses.
  std::optional<bool> ipv6;
};
BOOST_DESCRIBE_STRUCT(VpcSpec, (), (cidr, tags, ipv6))

/// The spec of an internet gateway or an address.
struct TagsSpec {
  Tags tags;
};
BOOST_DESCRIBE_STRUCT(TagsSpec, (), (tags))

struct DnsHostnamesSpec {
  std::string vpc;
};
BOOST_DESCRIBE_STRUCT(DnsHostnamesSpec, (), (vpc))

struct RouteTableSpec {
  std::string vpc;
  Tags tags;
};
BOOST_DESCRIBE_STRUCT(RouteTableSpec, (), (vpc, tags))

struct SubnetSpec {
  std::string vpc;
  std::string cidr;
  /// An index into the region's usable zones, in the order of their names.
  int zone = 0;
  Tags tags;
  /// If set, this name replaces `zone`.
  std::optional<std::string> zoneName;
  /// Which /64 of the VPC's IPv6 addresses it gets.
  std::optional<int> ipv6Index;
};
BOOST_DESCRIBE_STRUCT(SubnetSpec, (), (vpc, cidr, zone, tags, zoneName, ipv6Index))

enum class SubnetSetting { Ipv6Addresses, ResourceHostnames };
BOOST_DESCRIBE_ENUM(SubnetSetting, Ipv6Addresses, ResourceHostnames)

struct SubnetSettingSpec {
  std::string subnet;
  SubnetSetting setting = SubnetSetting::Ipv6Addresses;
};
BOOST_DESCRIBE_STRUCT(SubnetSettingSpec, (), (subnet, setting))

struct PublicIpsSpec {
  std::string subnet;
};
BOOST_DESCRIBE_STRUCT(PublicIpsSpec, (), (subnet))

struct GatewayAttachmentSpec {
  std::string gateway;
  std::string vpc;
};
BOOST_DESCRIBE_STRUCT(GatewayAttachmentSpec, (), (gateway, vpc))

struct NatGatewaySpec {
  std::string subnet;
  std::string address;
  Tags tags;
};
BOOST_DESCRIBE_STRUCT(NatGatewaySpec, (), (subnet, address, tags))

struct DefaultRouteSpec {
  std::string table;
  std::string gateway;
  /// Whether that is a NAT gateway, and not an internet gateway.
  bool nat = false;
  /// The route is for IPv6, and `nat` then stands for an egress-only gateway.
  std::optional<bool> ipv6;
};
BOOST_DESCRIBE_STRUCT(DefaultRouteSpec, (), (table, gateway, nat, ipv6))

struct RouteAssociationSpec {
  std::string table;
  std::string subnet;
};
BOOST_DESCRIBE_STRUCT(RouteAssociationSpec, (), (table, subnet))

/// The names, in order, of the region's zones that EKS can use.
Result<std::vector<std::string>> usableZones(Session& session);

/// The VPC that an object lies in or is attached to.
std::string vpcOf(const Xml& object);

/// The default security group, the default ACL and the main route table go with their VPC.
bool comesWithVpc(const Xml& object);

/// Ends the associations that `table` shows, and deletes it. The caller has proved whose it is.
Result<Removal> deleteRouteTable(Session& session, const std::string& id, const Xml& table);

/// The VPC, its subnets and their attributes.
Kinds vpcKinds();

/// Gateways, addresses, route tables and their links.
Kinds routingKinds();

}  // namespace bivy::aws
