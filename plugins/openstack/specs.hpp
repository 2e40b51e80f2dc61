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
inline constexpr const char* kDataPolicy = "data-policy";

inline constexpr const char* kRule = "rule";
inline constexpr const char* kPort = "port";
inline constexpr const char* kFloatingIp = "floating-ip";
inline constexpr const char* kServerGroup = "server-group";
inline constexpr const char* kServer = "server";
inline constexpr const char* kVolume = "volume";
inline constexpr const char* kAttachment = "attachment";

// Only a cluster makes these.
inline constexpr const char* kSnapshot = "snapshot";
inline constexpr const char* kBackup = "backup";
inline constexpr const char* kShare = "share";
inline constexpr const char* kListener = "listener";
inline constexpr const char* kSecret = "secret";

}  // namespace kind

/// `server-web-2`, for the data volume `volume-web-2.data`.
inline std::string serverKeyOf(const std::string& volumeKey) {
  const auto start = volumeKey.find('-');
  return kind::kServer + volumeKey.substr(start, volumeKey.find('.') - start);
}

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
  /// The rule covers any protocol if this is absent.
  std::optional<std::string> protocol;
  std::optional<int> port;
  std::optional<int> lastPort;
  /// A range, or `kFromSelf`.
  std::string from;
  /// If set, the range of this network's subnet replaces `from`.
  std::optional<BorrowedNetwork> fromSubnet;
};
BOOST_DESCRIBE_STRUCT(RuleSpec, (), (protocol, port, lastPort, from, fromSubnet))

struct PortSpec {
  std::optional<BorrowedNetwork> borrowed;
  /// The port gets these groups besides the resource's own.
  std::vector<std::string> securityGroups;
  /// False, or absent.
  std::optional<bool> portSecurity;
};
BOOST_DESCRIBE_STRUCT(PortSpec, (), (borrowed, securityGroups, portSecurity))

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
  /// The image is absent if the server has a boot volume.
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
  /// The size in GiB.
  int size = 0;
  std::optional<std::string> type;
  /// Only a boot volume has an image.
  std::optional<std::string> image;
  /// The zone of Cinder that the config names.
  std::optional<std::string> zone;
  /// The zone of Nova that a boot volume's server is to be in.
  std::optional<std::string> serverZone;
};
BOOST_DESCRIBE_STRUCT(VolumeSpec, (), (size, type, image, zone, serverZone))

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
  std::optional<std::string> provider;
};
BOOST_DESCRIBE_STRUCT(BalancerSpec, (), (borrowed, listeners, provider))

}  // namespace bivy::openstack
