#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>

namespace bivy::import::eksctl {
namespace {

/// The service account of an add-on, and the policy that AWS recommends for it.
struct Recommendation {
  std::string_view addon;
  std::string_view space;
  std::string_view account;
  std::string_view policy;
};

constexpr std::array<Recommendation, 6> kRecommendations{{
    {"vpc-cni", "kube-system", "aws-node", "AmazonEKS_CNI_Policy"},
    {"aws-ebs-csi-driver", "kube-system", "ebs-csi-controller-sa", kEbsPolicy},
    {"aws-efs-csi-driver", "kube-system", "efs-csi-controller-sa", kEfsPolicy},
    {"aws-fsx-csi-driver", "kube-system", "fsx-csi-controller-sa", "AmazonFSxFullAccess"},
    {"amazon-cloudwatch-observability", "amazon-cloudwatch", "cloudwatch-agent",
     "CloudWatchAgentServerPolicy"},
    {"external-dns", "external-dns", "external-dns", "AmazonRoute53FullAccess"},
}};

bool needsNoRole(const std::string& addon) {
  return contains({"coredns", "kube-proxy", "metrics-server", "eks-pod-identity-agent",
                   "snapshot-controller", "eks-node-monitoring-agent", "kube-state-metrics",
                   "prometheus-node-exporter", "cert-manager"},
                  addon);
}

/// Gives an add-on that names no permissions the ones that eksctl would.
void recommendRole(const Field& addon, const Field& cluster, const Target& out,
                   const Target& config) {
  const auto name = boost::to_lower_copy(addon["name"].text());
  const auto* known = std::ranges::find(kRecommendations, name, &Recommendation::addon);
  const bool usesPodIdentity =
      addon["useDefaultPodIdentityAssociations"].flag() == true ||
      cluster["addonsConfig"]["autoApplyPodIdentityAssociations"].flag() == true;
  if (known == kRecommendations.end()) {
    if (usesPodIdentity && !needsNoRole(name)) {
      addon["name"].reject(
          "bivy does not know the permissions of this add-on; list its podIdentityAssociations");
    }
  } else if (usesPodIdentity) {
    const auto identity = config["podIdentities"].append(addon);
    identity["namespace"].set(Json(known->space), addon);
    identity["serviceAccount"].set(Json(known->account), addon);
    identity["role"]["policies"].append(addon).set(Json(known->policy), addon);
  } else if (cluster["iam"]["withOIDC"].flag() == true &&
             contains({kEbsPolicy, kEfsPolicy}, std::string(known->policy))) {
    out["role"]["policies"].append(addon).set(Json(known->policy), addon);
  }
}

void translateAddon(const Field& addon, const Field& cluster, const Target& config) {
  const auto out = config["addons"].append(addon);
  copyInLowerCase(addon["name"], out["name"]);
  if (const auto version = addon["version"]) out["version"].set(Json(version.text()), version);
  out["configuration"].copy(addon["configurationValues"]);
  copyInLowerCase(addon["resolveConflicts"], out["resolveConflicts"]);
  out["tags"].copy(addon["tags"]);

  const auto associations = addon["podIdentityAssociations"];
  translatePodIdentities(associations, config);
  const bool hasOidc = cluster["iam"]["withOIDC"].flag() == true;
  Document unused;
  const bool hasRole = translateRole(
      {addon["serviceAccountRoleARN"], addon["attachPolicyARNs"], addon["attachPolicy"],
       addon["permissionsBoundary"], addon["wellKnownPolicies"]},
      Principal::ServiceAccount, hasOidc ? out["role"] : Target(unused));
  if (hasRole && !hasOidc) addon.warn("its role has no effect without iam.withOIDC, as in eksctl");
  addon["useDefaultPodIdentityAssociations"].flag();
  if (!hasRole && isBlank(associations.peek())) recommendRole(addon, cluster, out, config);
  addon.unsupportedIfSet({"namespaceConfig"});
  for (const auto* key : {"owners", "publishers", "types"}) {
    addon.ignorableIfSet(key, "bivy finds an add-on by its name alone");
  }
}

void translateCapability(const Field& capability, const Target& out) {
  for (const auto* key : {"name", "type", "tags"}) out[key].copy(capability[key]);
  translateRole({capability["roleArn"], capability["attachPolicyARNs"], capability["attachPolicy"],
                 capability["permissionsBoundary"]},
                Principal::ServiceAccount, out["role"]);
  translateAccessPolicies(capability["accessPolicies"], out["policies"]);
  out["argoCd"].copy(capability["configuration"]["argocd"]);
  capability["deletePropagationPolicy"].acceptOnly("RETAIN", "EKS has no other");
}

}  // namespace

void translateAddons(const Field& cluster, const Target& config) {
  for (const auto& addon : cluster["addons"].items()) translateAddon(addon, cluster, config);
  const auto settings = cluster["addonsConfig"];
  settings["autoApplyPodIdentityAssociations"].flag();
  if (const auto disabled = settings["disableDefaultAddons"]; disabled.flag() == true) {
    config["defaultAddons"].set(false, disabled);
  }
  for (const auto& capability : cluster["capabilities"].items()) {
    translateCapability(capability, config["capabilities"].append(capability));
  }
}

}  // namespace bivy::import::eksctl
