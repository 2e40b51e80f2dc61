#pragma once

#include "plugins/openstack/session.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy::openstack {

inline constexpr const char* kDefaultCidr = "10.0.0.0/24";

/// The schema gives these no defaults, so that one set beside `id` can be refused.
struct NetworkConfig {
  std::optional<std::string> cidr;
  std::vector<std::string> dnsServers;
  std::optional<std::string> externalNetwork;
  std::optional<std::string> id;
  std::optional<std::string> subnet;

  std::optional<BorrowedNetwork> borrowed() const {
    return id ? std::optional(BorrowedNetwork{*id, subnet}) : std::nullopt;
  }
};
BOOST_DESCRIBE_STRUCT(NetworkConfig, (), (cidr, dnsServers, externalNetwork, id, subnet))

struct VolumeConfig {
  std::string name;
  int size = 0;
  std::optional<std::string> type;
};
BOOST_DESCRIBE_STRUCT(VolumeConfig, (), (name, size, type))

struct ServerConfig {
  std::string name;
  std::string image;
  std::string flavor;
  int count = 1;
  bool floatingIp = false;
  std::optional<std::string> zone;
  std::optional<std::string> userData;
  std::optional<std::string> serverGroup;
  std::optional<VolumeConfig> bootVolume;
  std::vector<VolumeConfig> volumes;
};
BOOST_DESCRIBE_STRUCT(ServerConfig, (),
                      (name, image, flavor, count, floatingIp, zone, userData, serverGroup,
                       bootVolume, volumes))

struct ListenerConfig {
  int port = 0;
  std::optional<int> targetPort;
  std::string servers;
};
BOOST_DESCRIBE_STRUCT(ListenerConfig, (), (port, targetPort, servers))

struct BalancerConfig {
  bool floatingIp = false;
  std::vector<ListenerConfig> listeners;
};
BOOST_DESCRIBE_STRUCT(BalancerConfig, (), (floatingIp, listeners))

struct Config {
  NetworkConfig network;
  std::vector<RuleSpec> ingress;
  std::vector<std::string> securityGroups;
  std::vector<ServerConfig> servers;
  std::optional<BalancerConfig> loadBalancer;
};
BOOST_DESCRIBE_STRUCT(Config, (), (network, ingress, securityGroups, servers, loadBalancer))

/// Refuses the mistakes that the schema lets through. It asks OpenStack nothing.
Result<> checkConfig(const Config& config);

/// Refuses a config that needs a service which the cloud lacks, or has a name which stands for
/// nothing there, or for several things.
Result<> checkAgainstCloud(Session& session, const Config& config);

/// The parts for a config that passed `checkConfig`. It asks OpenStack nothing, so the outputs
/// about a borrowed network are empty.
Plan makePlan(const Config& config, const std::string& uid);

}  // namespace bivy::openstack
