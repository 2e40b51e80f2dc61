#pragma once

// The kinds and their specs. Images, flavors and the like are there as the user named them, so a
// plan is the same with and without the cloud.

#include <bivy/json.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::openstack {

namespace kind {

// A resource has at most one part of each of these kinds, and the kind is its key.
inline constexpr const char* kGroup = "security-group";
inline constexpr const char* kNetwork = "network";
inline constexpr const char* kSubnet = "subnet";
inline constexpr const char* kRouter = "router";
inline constexpr const char* kInterface = "router-interface";
inline constexpr const char* kKeyPair = "key-pair";
inline constexpr const char* kBalancer = "load-balancer";

inline constexpr const char* kRule = "rule";
inline constexpr const char* kPort = "port";
inline constexpr const char* kFloatingIp = "floating-ip";
inline constexpr const char* kServerGroup = "server-group";
inline constexpr const char* kServer = "server";
inline constexpr const char* kVolume = "volume";
inline constexpr const char* kAttachment = "attachment";
inline constexpr const char* kSnapshot = "snapshot";

}  // namespace kind

/// A network that is used and never changed. In a spec, absent means the resource's own.
struct BorrowedNetwork {
  std::string network;
  std::optional<std::string> subnet;
};
BOOST_DESCRIBE_STRUCT(BorrowedNetwork, (), (network, subnet))

struct SubnetSpec {
  std::string cidr;
  std::vector<std::string> dnsServers;
};
BOOST_DESCRIBE_STRUCT(SubnetSpec, (), (cidr, dnsServers))

struct RouterSpec {
  std::string externalNetwork;
};
BOOST_DESCRIBE_STRUCT(RouterSpec, (), (externalNetwork))

inline constexpr const char* kFromSelf = "self";

struct RuleSpec {
  /// Absent: any.
  std::optional<std::string> protocol;
  std::optional<int> port;
  std::optional<int> lastPort;
  /// A range, or `kFromSelf`.
  std::string from;
  /// In place of `from`: the range of this network's subnet.
  std::optional<BorrowedNetwork> fromSubnet;
};
BOOST_DESCRIBE_STRUCT(RuleSpec, (), (protocol, port, lastPort, from, fromSubnet))

struct PortSpec {
  std::optional<BorrowedNetwork> borrowed;
  /// Beside the resource's own.
  std::vector<std::string> securityGroups;
};
BOOST_DESCRIBE_STRUCT(PortSpec, (), (borrowed, securityGroups))

struct FloatingIpSpec {
  std::string externalNetwork;
  /// The key of a part that has the output `portId`.
  std::string target;
};
BOOST_DESCRIBE_STRUCT(FloatingIpSpec, (), (externalNetwork, target))

struct ServerGroupSpec {
  std::string policy;
};
BOOST_DESCRIBE_STRUCT(ServerGroupSpec, (), (policy))

struct ServerSpec {
  std::string flavor;
  /// Absent with a boot volume.
  std::optional<std::string> image;
  std::optional<std::string> zone;
  std::optional<std::string> userData;
  /// The keys of parts.
  std::string port;
  std::optional<std::string> bootVolume;
  std::optional<std::string> serverGroup;
};
BOOST_DESCRIBE_STRUCT(ServerSpec, (),
                      (flavor, image, zone, userData, port, bootVolume, serverGroup))

struct VolumeSpec {
  /// In GiB.
  int size = 0;
  std::optional<std::string> type;
  std::optional<std::string> image;
};
BOOST_DESCRIBE_STRUCT(VolumeSpec, (), (size, type, image))

/// The keys of parts.
struct AttachmentSpec {
  std::string server;
  std::string volume;
};
BOOST_DESCRIBE_STRUCT(AttachmentSpec, (), (server, volume))

struct ListenerSpec {
  int port = 0;
  int targetPort = 0;
  /// The keys of ports.
  std::vector<std::string> members;
};
BOOST_DESCRIBE_STRUCT(ListenerSpec, (), (port, targetPort, members))

struct BalancerSpec {
  std::optional<BorrowedNetwork> borrowed;
  std::vector<ListenerSpec> listeners;
};
BOOST_DESCRIBE_STRUCT(BalancerSpec, (), (borrowed, listeners))

}  // namespace bivy::openstack
