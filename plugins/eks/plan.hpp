#pragma once

#include <bivy/messages.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::eks {

enum class NatMode { None, Single, PerZone };
BOOST_DESCRIBE_ENUM(NatMode, None, Single, PerZone)

/// The schema gives these no defaults, so that one set beside `subnetIds` can be refused.
struct NetworkConfig {
  std::optional<std::string> cidr;
  std::optional<int> zones;
  std::optional<NatMode> nat;
  std::vector<std::string> subnetIds;
};
BOOST_DESCRIBE_STRUCT(NetworkConfig, (), (cidr, zones, nat, subnetIds))

struct NodeGroupConfig {
  std::string name;
  std::vector<std::string> instanceTypes;
  std::optional<int> desired;
  std::optional<int> min;
  std::optional<int> max;
};
BOOST_DESCRIBE_STRUCT(NodeGroupConfig, (), (name, instanceTypes, desired, min, max))

struct Config {
  std::optional<std::string> version;
  std::optional<std::string> clusterName;
  NetworkConfig network;
  std::vector<NodeGroupConfig> nodeGroups;
};
BOOST_DESCRIBE_STRUCT(Config, (), (version, clusterName, network, nodeGroups))

/// The parts of the resource with this name and uid. It asks AWS nothing.
Result<Plan> makePlan(const Config& config, const std::string& name, const std::string& uid);

}  // namespace bivy::eks

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::eks::NatMode> = true;
