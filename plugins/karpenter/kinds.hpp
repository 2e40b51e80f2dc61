#pragma once

// The provider's own kinds. In a spec, a member that is named after a kind holds the key of a
// needed part.

#include "plugins/aws/eks/objects.hpp"

namespace bivy::karpenter {

// A plan has at most one of each of these, whose key is the kind's name too.
inline constexpr const char* kPlaceholder = "placeholder";
inline constexpr const char* kNodePool = "node-pool";
inline constexpr const char* kNodeClass = "node-class";
inline constexpr const char* kController = "controller";
inline constexpr const char* kQueue = "queue";
inline constexpr const char* kKeyPolicy = "key-policy";
/// The launch template of the node group that hosts the controller.
inline constexpr const char* kSystemTemplate = "system-template";

inline constexpr const char* kEventRule = "event-rule";
inline constexpr const char* kEventTarget = "event-target";
/// An instance profile that Karpenter made for our node role.
inline constexpr const char* kKarpentersProfile = "karpenter-profile";

// Keys.
inline constexpr const char* kNodeProfile = "node-profile";
inline constexpr const char* kControllerRole = "controller-role";
inline constexpr const char* kControllerPolicy = "controller-policy";

inline const kube::Type kNodePools{"karpenter.sh/v1", "NodePool", "nodepools", false};
inline const kube::Type kNodeClaims{"karpenter.sh/v1", "NodeClaim", "nodeclaims", false};
inline const kube::Type kNodeClasses{"karpenter.k8s.aws/v1", "EC2NodeClass", "ec2nodeclasses",
                                     false};
inline const kube::Type kDeployments{"apps/v1", "Deployment", "deployments"};
inline const kube::Type kDefinitions{"apiextensions.k8s.io/v1", "CustomResourceDefinition",
                                     "customresourcedefinitions", false};

/// Karpenter's label on claims and nodes, and its tag on what it launches.
inline constexpr const char* kPoolLabel = "karpenter.sh/nodepool";
/// Karpenter's tag on what it makes in AWS.
inline constexpr const char* kClusterTag = "eks:eks-cluster-name";
/// The Lease with which its replicas elect a leader.
inline constexpr const char* kLease = "karpenter-leader-election";

/// An annotation, so that a sweep knows it too.
inline constexpr const char* kDrainTimeout = "karpenter.bivy.dev/drain-timeout";
inline constexpr Duration kDefaultDrainTimeout = 10min;

/// Returns the name of the pool, the class and the placeholder.
inline std::string poolName(const std::string& uid) { return "bivy-" + shortUid(uid); }

inline std::string nameOfPart(const std::string& uid, const std::string& key) {
  return aws::nameOf({.uid = uid, .part = key});
}

/// A list of mappings that have one member each, as Karpenter's selectors are.
inline Json termsOf(const char* member, const eks::Names& values) {
  std::vector<StringMap> terms;
  for (const auto& value : values) terms.push_back({{member, value}});
  return toJson(terms);
}

struct EventRuleSpec {
  JsonObject pattern;
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(EventRuleSpec, (), (pattern, tags))

struct EventTargetSpec {
  std::string eventRule;
};
BOOST_DESCRIBE_STRUCT(EventTargetSpec, (), (eventRule))

struct KeyPolicySpec {
  /// The KMS keys, as `kmsKey` names them.
  eks::Names keys;
};
BOOST_DESCRIBE_STRUCT(KeyPolicySpec, (), (keys))

aws::Kinds keyPolicyKinds();

/// The queue, its rules and their targets.
aws::Kinds eventKinds();

/// The placeholder, the pool and the class.
eks::ObjectKinds poolKinds();
/// Instances, launch templates and profiles. The system group's template is among them.
aws::Kinds launchedKinds();

/// The controller's Deployment, and the rest of its chart.
eks::ObjectKinds controllerKinds();
/// Makes the controller's kind wait for its pods' AWS credentials. Returns any other as it is.
std::unique_ptr<sdk::Removable<aws::Session>> withCredentials(
    std::unique_ptr<eks::ObjectKind> kind);
/// Returns the types that a chart may hold besides its Deployment. Only these can be found again.
const std::vector<kube::Type>& chartTypes();
/// IAM's kinds, with a controller's policy that is listed, and that stays while others need it.
aws::Kinds guardedIamKinds();

/// The kinds of a cluster's members, and the OIDC provider. Those that others use are guarded.
aws::Kinds sharedGuestKinds();

/// The Deployments of Karpenter, whoever installed them.
Result<std::vector<Json>> controllersIn(const eks::ClusterConnection& connection);
inline bool isAvailable(const Json& deployment) {
  return kube::valueAt(deployment, "/status/availableReplicas").is_number() &&
         kube::valueAt(deployment, "/status/availableReplicas") != 0;
}

/// The controller and the placeholder are told apart by the key in their marks.
inline Result<std::vector<Found>> deploymentsOfKind(std::string_view kind,
                                                    Result<std::vector<Found>> all) {
  if (all) std::erase_if(*all, [&](const Found& found) { return found.mark.part != kind; });
  return all;
}

/// The pools and claims that use the EC2NodeClass `name` or, with none, any.
Result<aws::Holders> usersOfClass(const eks::ClusterConnection& connection,
                                  const std::string& name = {});

/// Fails as `InUse` if there are holders.
Result<> refuseWhileHeld(aws::Holders holders, std::string message);

}  // namespace bivy::karpenter
