#pragma once

// The parts that live in an EKS cluster or are tied to one. In a spec, a member that is named after
// a kind holds the key of a needed part.

#include "plugins/aws/ec2.hpp"
#include "plugins/aws/iam.hpp"
#include "plugins/aws/launch.hpp"
#include "plugins/aws/sharing.hpp"
#include "plugins/aws/user_data.hpp"

namespace bivy::eks {

using Names = std::vector<std::string>;

inline constexpr const char* kProvider = "eks";
/// This provider's resources use a cluster's Pod Identity agent or OIDC provider, if there is one.
inline constexpr const char* kKarpenterProvider = "karpenter";

/// A plan has at most one, whose key is the kind's name too.
inline constexpr const char* kCluster = "cluster";
inline constexpr const char* kNodeGroup = "node-group";
inline constexpr const char* kFargateProfile = "fargate-profile";
/// A controller that EKS runs for the cluster, such as Argo CD.
inline constexpr const char* kCapability = "capability";
inline constexpr const char* kAddon = "addon";
inline constexpr const char* kAccessEntry = "access-entry";
inline constexpr const char* kAccessPolicy = "access-policy";
inline constexpr const char* kPodIdentity = "pod-identity";
inline constexpr const char* kOidcProvider = "oidc-provider";
using aws::kLaunchTemplate;

inline constexpr const char* kIdentityAddon = "eks-pod-identity-agent";

/// How the key of a node group begins.
inline constexpr const char* kNodesKeyPrefix = "nodes-";

/// The VPC has this tag so that the cluster's debris can be told from a neighbour's after the
/// cluster is gone. On a role or profile, it names a borrowed cluster in which the resource has
/// parts.
inline constexpr const char* kClusterNameTag = "eks.bivy.dev/cluster";

struct RoleConfig {
  std::optional<std::string> arn;
  Names policies;
  std::optional<JsonObject> inlinePolicy;
  std::optional<std::string> permissionsBoundary;
  std::optional<std::string> name;
};
BOOST_DESCRIBE_STRUCT(RoleConfig, (), (arn, policies, inlinePolicy, permissionsBoundary, name))

using aws::Taint;

/// A node group's size, named as in the EKS API.
struct Scaling {
  int minSize = 0;
  int desiredSize = 0;
  int maxSize = 0;

  bool operator==(const Scaling&) const = default;
};
BOOST_DESCRIBE_STRUCT(Scaling, (), (minSize, desiredSize, maxSize))

struct TemplateRef {
  std::string id;
  std::optional<std::string> version;
};
BOOST_DESCRIBE_STRUCT(TemplateRef, (), (id, version))

/// Subnets of the plan, or ones that are only borrowed.
struct Subnets {
  Names parts;
  /// Ids or, beside `vpcId`, ranges.
  Names borrowed;
  /// The VPC of the borrowed ones. With none listed, all of its subnets that EKS can use.
  std::optional<std::string> vpcId;
  /// Selects only the subnets that give instances a public address, or only the others.
  std::optional<bool> isPublic;
  /// Selects only the subnets in these zones.
  Names zones;
};
BOOST_DESCRIBE_STRUCT(Subnets, (), (parts, borrowed, vpcId, isPublic, zones))

/// A node group, Fargate profile, add-on, access entry or Pod Identity association.
struct MemberSpec {
  /// The name is empty where EKS chooses it, and for the access entry of `role`.
  std::string name;
  aws::Tags tags;
  /// The remaining fields of the create request.
  JsonObject settings;
  std::optional<aws::RoleRef> role;
  std::optional<Subnets> subnets;
  std::optional<std::string> launchTemplate;
  /// The name of a cluster that is no part of the plan.
  std::optional<std::string> cluster;
  /// The cluster's version. It is here so that an upgrade of the cluster updates the member too.
  std::optional<std::string> kubernetes;
  /// What a node group's instance types were chosen by.
  std::optional<JsonObject> selector;
  /// An add-on counts as ready without its pods.
  std::optional<bool> unawaited;
};
BOOST_DESCRIBE_STRUCT(MemberSpec, (),
                      (name, tags, settings, role, subnets, launchTemplate, cluster, kubernetes,
                       selector, unawaited))

struct AccessPolicySpec {
  std::string accessEntry;
  /// An ARN or a name.
  std::string policy;
  Names namespaces;
  /// If set, the entry is the one that EKS has made for this role, and `accessEntry` is empty.
  std::optional<aws::RoleRef> role;
};
BOOST_DESCRIBE_STRUCT(AccessPolicySpec, (), (accessEntry, policy, namespaces, role))

struct OidcProviderSpec {
  aws::Tags tags;
  /// The issuer of a cluster that is not part of the plan.
  std::optional<std::string> issuer;
};
BOOST_DESCRIBE_STRUCT(OidcProviderSpec, (), (tags, issuer))

/// A name with the uid in it cannot be a stranger's next; any other can.
inline bool isUserNamed(const std::string& clusterName, const std::string& uid) {
  return clusterName.find(shortUid(uid)) == std::string::npos;
}

/// The mark of a part that is made after its cluster, goes before it and lives within its terms.
inline Mark withoutTerms(const Mark& mark) {
  return {mark.uid, mark.name, mark.provider, mark.part, mark.attempt};
}

using aws::tagsOf;

/// An output of the cluster, which `request` needs.
inline std::string clusterOutput(const PartRequest& request, std::string_view name) {
  return std::string(request.needs.at(kCluster).outputs.at(name).as_string());
}

/// Returns the plan's launch template `key`, in the version that its latest update has made.
inline TemplateRef templateOf(const PartRequest& request, const std::string& key) {
  const auto& [id, outputs] = request.needs.at(key);
  const auto* version = outputs.if_contains("version");
  return {id, version == nullptr ? "1" : std::string(version->as_string())};
}

/// The names of a cluster's node groups, and of its add-ons. Empty if the cluster is gone.
Result<Names> nodeGroupsIn(aws::Session& session, const std::string& cluster);
Result<Names> addonsIn(aws::Session& session, const std::string& cluster);

/// Node groups, Fargate profiles, capabilities, add-ons, access entries and Pod Identity
/// associations.
aws::Kinds memberKinds();
/// The same but for Fargate and capabilities, in a cluster that is not the resource's own.
/// `listGuests` lists them.
aws::Kinds guestKinds();
Result<std::vector<Found>> listGuests(aws::Session& session, const std::string& cluster,
                                      const aws::UidFilter& uid);

/// The tags of each Pod Identity association, by its id.
Result<std::map<std::string, aws::Tags>> podIdentitiesIn(aws::Session& session,
                                                         const std::string& cluster);

/// Access policies and the OIDC provider.
aws::Kinds accessKinds();
std::unique_ptr<sdk::Removable<aws::Session>> oidcProviderKind();
std::string oidcProviderArn(const aws::Identity& identity, const std::string& issuer);
/// Returns the OIDC provider's tags, or nothing if there is no such provider.
Result<std::optional<aws::Tags>> oidcProviderTags(aws::Session& session, const std::string& arn);
/// The writer only adds tags, since an OIDC provider bears no terms. It refers to `session`.
aws::TagWriter oidcTagWriter(aws::Session& session, const std::string& arn);
/// The names of the roles under `path` whose trust policy names the OIDC provider.
Result<Names> rolesTrusting(aws::Session& session, const std::string& arn, const std::string& path);

}  // namespace bivy::eks
