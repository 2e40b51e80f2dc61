#pragma once

// What bivy reads of the EKS API's documents, under their own names.

#include <bivy/json.hpp>

#include <string>
#include <vector>

namespace bivy::eks::api {

struct Issue {
  std::string code;
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Issue, (), (code, message))

struct Health {
  std::vector<Issue> issues;
};
BOOST_DESCRIBE_STRUCT(Health, (), (issues))

/// A node group, or what a cluster has in common with one.
struct Object {
  std::string status;
  StringMap tags;
  Health health;
};
BOOST_DESCRIBE_STRUCT(Object, (), (status, tags, health))

struct Certificate {
  std::string data;
};
BOOST_DESCRIBE_STRUCT(Certificate, (), (data))

struct VpcConfig {
  std::string clusterSecurityGroupId;
};
BOOST_DESCRIBE_STRUCT(VpcConfig, (), (clusterSecurityGroupId))

struct NetworkConfig {
  std::string serviceIpv4Cidr;
};
BOOST_DESCRIBE_STRUCT(NetworkConfig, (), (serviceIpv4Cidr))

struct Cluster : Object {
  std::string name;
  std::string arn;
  std::string version;
  std::string endpoint;
  Certificate certificateAuthority;
  VpcConfig resourcesVpcConfig;
  NetworkConfig kubernetesNetworkConfig;
};
BOOST_DESCRIBE_STRUCT(Cluster, (Object),
                      (name, arn, version, endpoint, certificateAuthority, resourcesVpcConfig,
                       kubernetesNetworkConfig))

}  // namespace bivy::eks::api
