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
  std::optional<bool> portSecurity;

  bool turnsOffPortSecurity() const { return !portSecurity.value_or(true); }

  std::optional<BorrowedNetwork> borrowed() const {
    return id ? std::optional(BorrowedNetwork{*id, subnet}) : std::nullopt;
  }
};
BOOST_DESCRIBE_STRUCT(NetworkConfig, (),
                      (cidr, dnsServers, externalNetwork, id, subnet, portSecurity))

struct VolumeConfig {
  std::string name;
  int size = 0;
  std::optional<std::string> type;
  std::optional<std::string> zone;
};
BOOST_DESCRIBE_STRUCT(VolumeConfig, (), (name, size, type, zone))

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
  std::optional<std::string> provider;
};
BOOST_DESCRIBE_STRUCT(BalancerConfig, (), (floatingIp, listeners, provider))

enum class DataPolicy { Keep, Delete };
BOOST_DESCRIBE_ENUM(DataPolicy, Keep, Delete)

}  // namespace bivy::openstack

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::openstack::DataPolicy> = true;

namespace bivy::openstack {

struct Config {
  NetworkConfig network;
  std::vector<RuleSpec> ingress;
  std::vector<std::string> securityGroups;
  std::vector<ServerConfig> servers;
  std::optional<BalancerConfig> loadBalancer;
  DataPolicy backupsAndShares = DataPolicy::Keep;

  /// The first field that only security groups can enforce; null if there is none.
  const char* fieldForSecurityGroups() const {
    if (!ingress.empty()) return "ingress";
    return securityGroups.empty() ? nullptr : "securityGroups";
  }
};
BOOST_DESCRIBE_STRUCT(Config, (),
                      (network, ingress, securityGroups, servers, loadBalancer, backupsAndShares))

/// `server-worker-2`, for the second of the servers named worker.
inline std::string keyOf(std::string_view prefix, const ServerConfig& server, int number) {
  return fmt::format("{}-{}-{}", prefix, server.name, number);
}

/// Refuses the mistakes that the schema lets through. It asks OpenStack nothing.
Result<> checkConfig(const Config& config);

/// What planning has learnt from the cloud.
struct CloudFacts {
  /// The balancer is to be made by the provider OVN.
  bool balancerUsesOvn = false;
  std::vector<std::string> warnings;
};

/// Refuses a config that the cloud is certain to refuse: one that needs a service which the cloud
/// lacks, has a name which stands for nothing there or for several things, or does not fit
/// together.
Result<CloudFacts> checkAgainstCloud(Session& session, const Config& config,
                                     const PlanRequest& request);

/// The parts for a config that passed `checkConfig`. It asks OpenStack nothing, so the outputs
/// about a borrowed network are empty.
Plan makePlan(const Config& config, const PlanRequest& request, const CloudFacts& facts = {});

}  // namespace bivy::openstack
