#pragma once

// What config.schema.json describes, and what it comes to.

#include "plugins/ec2/access.hpp"

namespace bivy::ec2 {

enum class Family { Al2023, Bottlerocket };
BOOST_DESCRIBE_ENUM(Family, Al2023, Bottlerocket)

struct Cluster {
  std::string name;
  Family family = Family::Al2023;
  std::string endpoint;
  std::string certificate;
  std::string dnsIp;
  std::string serviceCidr;
  StringMap labels;
  bool accessEntry = true;
};
BOOST_DESCRIBE_STRUCT(Cluster, (),
                      (name, family, endpoint, certificate, dnsIp, serviceCidr, labels,
                       accessEntry))

struct Volume {
  /// The device name; the image's root device if empty.
  std::string device;
  std::optional<int> size;
  std::string type = "gp3";
  std::optional<int> iops;
  std::optional<int> throughput;
  std::optional<bool> encrypted;
};
BOOST_DESCRIBE_STRUCT(Volume, (), (device, size, type, iops, throughput, encrypted))

struct InstanceSpec {
  std::string ami;
  std::string amiParameter;
  std::vector<std::string> instanceTypes;
  std::vector<std::string> subnetIds;
  std::vector<std::string> securityGroups;
  std::string instanceProfile;
  std::string keyName;
  std::optional<bool> publicIp;
  bool spot = false;
  std::string userData;
  std::vector<Volume> volumes;
  StringMap tags;
  std::optional<Cluster> cluster;
};
BOOST_DESCRIBE_STRUCT(InstanceSpec, (),
                      (ami, amiParameter, instanceTypes, subnetIds, securityGroups, instanceProfile,
                       keyName, publicIp, spot, userData, volumes, tags, cluster))

struct Config : InstanceSpec {
  int count = 1;
};
BOOST_DESCRIBE_STRUCT(Config, (InstanceSpec), (count))

/// The key of an instance's part. They are numbered from 1.
inline std::string instanceKey(int number) { return fmt::format("instance-{}", number); }

/// One part for each instance, and one for the access of nodes that have none. With no session it
/// uses no network, and assumes that they have none.
Result<Plan> makePlan(const Config& config, const PlanRequest& request, aws::Session* session);

/// The user's text, and for a node whatever joins it to `spec.cluster`.
Result<std::string> userDataOf(const InstanceSpec& spec);

}  // namespace bivy::ec2

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::ec2::Family> = true;
