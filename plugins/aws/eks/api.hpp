#pragma once

// The EKS API: what bivy reads of its documents, under their own names, and the common calls.

#include "plugins/aws/eks/members.hpp"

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

/// What a cluster and its members have in common.
struct Object {
  std::string status;
  StringMap tags;
  Health health;
};
BOOST_DESCRIBE_STRUCT(Object, (), (status, tags, health))

/// What can be updated of a node group. A create request has these under the same names.
struct GroupFields {
  Scaling scalingConfig;
  StringMap labels;
  std::vector<Taint> taints;
  std::optional<std::string> releaseVersion;
  std::optional<TemplateRef> launchTemplate;
};
BOOST_DESCRIBE_STRUCT(GroupFields, (),
                      (scalingConfig, labels, taints, releaseVersion, launchTemplate))

/// The same for an add-on.
struct AddonFields {
  std::string addonVersion;
  std::string configurationValues;
};
BOOST_DESCRIBE_STRUCT(AddonFields, (), (addonVersion, configurationValues))

/// A member of any type. The fields of the other types stay empty.
struct Member : Object, GroupFields, AddonFields {
  Json createdAt;
  std::string associationId;
  std::string version;
  std::string amiType;
  Names instanceTypes;
  std::string nodeRole;
  std::string podExecutionRoleArn;
  std::string roleArn;
  std::string principalArn;

  std::string nodegroupArn;
  std::string fargateProfileArn;
  std::string addonArn;
  std::string accessEntryArn;
  std::string associationArn;
  std::string arn;

  std::string ownArn() const {
    return nodegroupArn + fargateProfileArn + addonArn + accessEntryArn + associationArn + arn;
  }
};
BOOST_DESCRIBE_STRUCT(Member, (Object, GroupFields, AddonFields),
                      (createdAt, associationId, version, amiType, instanceTypes, nodeRole,
                       podExecutionRoleArn, roleArn, principalArn, nodegroupArn, fargateProfileArn,
                       addonArn, accessEntryArn, associationArn, arn))

struct Certificate {
  std::string data;
};
BOOST_DESCRIBE_STRUCT(Certificate, (), (data))

struct VpcConfig {
  std::string vpcId;
  Names subnetIds;
  std::string clusterSecurityGroupId;
};
BOOST_DESCRIBE_STRUCT(VpcConfig, (), (vpcId, subnetIds, clusterSecurityGroupId))

struct NetworkConfig {
  std::string serviceIpv4Cidr;
  std::string serviceIpv6Cidr;
};
BOOST_DESCRIBE_STRUCT(NetworkConfig, (), (serviceIpv4Cidr, serviceIpv6Cidr))

struct Compute {
  std::string nodeRoleArn;
};
BOOST_DESCRIBE_STRUCT(Compute, (), (nodeRoleArn))

struct Oidc {
  std::string issuer;
};
BOOST_DESCRIBE_STRUCT(Oidc, (), (issuer))

struct Identity {
  Oidc oidc;
};
BOOST_DESCRIBE_STRUCT(Identity, (), (oidc))

struct Access {
  std::string authenticationMode;
};
BOOST_DESCRIBE_STRUCT(Access, (), (authenticationMode))

struct Cluster : Object {
  std::string name;
  std::string arn;
  std::string version;
  std::string endpoint;
  std::string roleArn;
  Json createdAt;
  Certificate certificateAuthority;
  VpcConfig resourcesVpcConfig;
  NetworkConfig kubernetesNetworkConfig;
  Identity identity;
  Access accessConfig;
  Compute computeConfig;
  bool deletionProtection = false;

  std::optional<Time> created() const;
};
BOOST_DESCRIBE_STRUCT(Cluster, (Object),
                      (name, arn, version, endpoint, roleArn, createdAt, certificateAuthority,
                       resourcesVpcConfig, kubernetesNetworkConfig, identity, accessConfig,
                       computeConfig, deletionProtection))

struct Compatibility {
  std::string clusterVersion;
  bool defaultVersion = false;
};
BOOST_DESCRIBE_STRUCT(Compatibility, (), (clusterVersion, defaultVersion))

struct AddonVersion {
  std::string addonVersion;
  std::vector<Compatibility> compatibilities;
};
BOOST_DESCRIBE_STRUCT(AddonVersion, (), (addonVersion, compatibilities))

/// Compares the numbers in versions such as `v1.19.2-eksbuild.10` as numbers.
bool isOlder(const std::string& left, const std::string& right);

/// Returns the versions of an add-on that EKS offers for that version of Kubernetes, oldest first.
Result<std::vector<AddonVersion>> addonVersions(aws::Session& session, const std::string& addon,
                                                const std::string& kubernetes);

/// Whether an add-on's `version` is one that `wanted` stands for: `latest` stands for any, and
/// `1.19` or `v1.19.2` for all that begin so.
bool fitsVersion(std::string_view version, std::string_view wanted);

/// Returns the newest version of an add-on that fits `wanted`, or EKS's default if that is empty.
Result<std::string> chooseAddonVersion(aws::Session& session, const std::string& addon,
                                       const std::string& wanted, const std::string& kubernetes);

/// Sets the member at a path such as `accessConfig.authenticationMode`, unless `value` is null.
void setMember(JsonObject& object, std::string_view path, Json value);

/// Reads the reply to `operation`. One that does not fit says nothing of what the call did.
template <class T>
Result<T> decode(std::string_view operation, const Json& reply) {
  auto value = fromJson<T>(reply);
  if (value) return value;
  return fail(ErrorClass::Transient, "{}: in the reply, {}", operation, value.error().text());
}

template <class T>
Result<T> send(aws::Session& session, const aws::RestCall& call) {
  auto value = decode<T>("eks:" + call.action, BIVY_TRY(session.client.rest(aws::kEks, call)));
  if (!value) value.error().refused = call.method == "GET";
  return value;
}

/// Reads a listing, which is empty if its container does not exist.
template <class T>
Result<std::vector<T>> listIn(aws::Session& session, const aws::RestCall& call) {
  const auto items = BIVY_TRY(aws::ifFound(session.client.restAll(aws::kEks, call)));
  auto value = decode<std::vector<T>>("eks:" + call.action, items.value_or(JsonArray{}));
  if (!value) value.error().refused = true;
  return value;
}

Result<std::optional<Cluster>> describeCluster(aws::Session& session, const std::string& name);

/// The add-on, access entry or other member of that kind with this id.
Result<std::optional<Member>> describeMember(aws::Session& session, std::string_view kind,
                                             const std::string& id);

/// The ids of a cluster's members of that kind. Empty if the cluster is gone.
Result<Names> memberIds(aws::Session& session, std::string_view kind, const std::string& cluster);

/// Reads a timestamp of AWS's JSON protocols: seconds since the epoch, or RFC 3339.
std::optional<Time> timeOf(const Json& timestamp);

struct MarkedCluster {
  Cluster cluster;
  Mark mark;
};

/// Lists the marked clusters. For one uid, it reads others only if that one's name is unknown.
Result<std::vector<MarkedCluster>> markedClusters(aws::Session& session, const aws::UidFilter& uid);

/// The names that the cluster of `uid` has or had. No value if it could have had any.
std::optional<std::set<std::string>> possibleClusterNames(aws::Session& session,
                                                          const std::string& uid);

/// The node groups, Fargate profiles and capabilities, which keep a cluster from being deleted.
Result<aws::Holders> holdersOfCluster(aws::Session& session, const std::string& name);

/// AWS's own words for what is wrong, or else the status.
std::string reasonOf(const Object& object);

Observation observe(const Object& object, const std::string& id);

/// Returns the outcome of a create that failed. `look` reads whatever has the name.
Result<Observation> afterFailedCreate(Error error, const std::optional<aws::RoleRef>& role,
                                      const std::function<Result<Observation>()>& look,
                                      std::string_view advice);

/// Descriptions of the chosen subnets, in a fixed order.
Result<std::vector<aws::Xml>> describeSubnets(aws::Session& session, const Subnets& subnets,
                                              const PartRequest& request);

/// Returns the subnets' ids. Those of the plan cost no call, unless they are chosen by zone.
Result<Json> subnetIds(aws::Session& session, const Subnets& subnets, const PartRequest& request);

/// Whether a borrowed subnet is named by its range, and not by its id.
inline bool isRange(const std::string& subnet) { return subnet.find('/') != std::string::npos; }

inline bool isPublic(const aws::Xml& subnet) {
  return subnet.text("mapPublicIpOnLaunch") == "true";
}

}  // namespace bivy::eks::api
