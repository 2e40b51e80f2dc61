#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

namespace bivy::import::eksctl {
namespace {

void translateAccessEntry(const Field& entry, const Target& out) {
  out["principalArn"].copy(entry["principalARN"]);
  out["type"].copy(entry["type"]);
  out["username"].copy(entry["kubernetesUsername"]);
  out["groups"].copy(entry["kubernetesGroups"]);
  translateAccessPolicies(entry["accessPolicies"], out["policies"]);
}

void translateMapping(const Field& mapping, const Target& out) {
  for (const auto* key : {"arn", "account", "username", "groups"}) out[key].copy(mapping[key]);
  // bivy writes one entry for an ARN in any case.
  mapping["noDuplicateARNs"].flag();
  const auto space = mapping["namespace"];
  const auto service = mapping["serviceName"];
  if (service.text() == "emr-containers") {
    if (!space) space.reject("missing; serviceName needs it");
    out["emrNamespace"].copy(space);
  } else if (service) {
    service.reject("expected emr-containers");
  } else if (space) {
    space.reject("needs serviceName");
  }
}

void translateIdentityProviders(const Field& providers, const Target& out) {
  for (int count = 0; const auto& provider : providers.items()) {
    if (++count > 1) return providers.reject("EKS takes only one");
    provider["type"].acceptOnly("oidc", "EKS has only oidc");
    out["issuerUrl"].copy(provider["issuerURL"]);
    out["clientId"].copy(provider["clientID"]);
    for (const auto* key : {"name", "usernameClaim", "usernamePrefix", "groupsClaim",
                            "groupsPrefix", "requiredClaims"}) {
      out[key].copy(provider[key]);
    }
    provider.ignorableIfSet("tags", "bivy writes only its mark on it");
  }
}

void translateServiceAccount(const Field& account, const Target& out) {
  const auto metadata = account["metadata"];
  out["namespace"].set("default", account);
  for (const auto* key : {"name", "namespace", "labels", "annotations"})
    out[key].copy(metadata[key]);
  if (!translateRole(
          {account["attachRoleARN"], account["attachPolicyARNs"], account["attachPolicy"],
           account["permissionsBoundary"], account["wellKnownPolicies"]},
          Principal::ServiceAccount, out["role"])) {
    account.reject("needs attachPolicyARNs, attachPolicy, wellKnownPolicies or attachRoleARN");
  }
  out["role"]["name"].copy(account["roleName"]);
  out["roleOnly"].copyFlag(account["roleOnly"]);
  out["subjectPattern"].copy(account["subjectPattern"]);
  out["tags"].copy(account["tags"]);
}

void translateIam(const Field& iam, const Target& config) {
  const auto role = config["clusterRole"];
  role["arn"].copy(iam["serviceRoleARN"]);
  role["permissionsBoundary"].copy(iam["serviceRolePermissionsBoundary"]);
  const auto controller = iam["vpcResourceControllerPolicy"];
  if (controller.flag() != false && !iam["serviceRoleARN"]) {
    role["policies"].set(JsonArray{kClusterPolicy}, controller);
  }
  config["nodeRole"]["policies"].set(JsonArray{kNodePolicy}, iam);
  config["fargateRole"]["arn"].copy(iam["fargatePodExecutionRoleARN"]);
  config["fargateRole"]["permissionsBoundary"].copy(
      iam["fargatePodExecutionRolePermissionsBoundary"]);
  config["oidcProvider"].copyFlag(iam["withOIDC"]);
  translatePodIdentities(iam["podIdentityAssociations"], config);
  const auto accounts = iam["serviceAccounts"];
  if (!isBlank(accounts.peek()) && iam["withOIDC"].flag() != true)
    return accounts.reject("needs iam.withOIDC: true");
  for (const auto& account : accounts.items()) {
    translateServiceAccount(account, config["serviceAccounts"].append(account));
  }
}

}  // namespace

void translateAccessPolicies(const Field& policies, const Target& out) {
  for (const auto& policy : policies.items()) {
    const auto item = out.append(policy);
    const auto scope = policy["accessScope"];
    item["policy"].copy(policy["policyARN"]);
    item["namespaces"].copy(scope["namespaces"]);
    // To bivy no namespaces means all of them, which must never come about by mistake.
    if (scope["type"].text() != (isBlank(scope["namespaces"].peek()) ? "cluster" : "namespace")) {
      scope["type"].reject("expected cluster with no namespaces, or namespace with some");
    }
  }
}

void translatePodIdentities(const Field& associations, const Target& config) {
  for (const auto& each : associations.items()) {
    const auto out = config["podIdentities"].append(each);
    out["namespace"].copy(each["namespace"]);
    out["serviceAccount"].copy(each["serviceAccountName"]);
    // The right to the target role may be all that the role has.
    if (each["targetRoleARN"]) out["role"].set(JsonObject{}, each);
    translateRole({each["roleARN"], each["permissionPolicyARNs"], each["permissionPolicy"],
                   each["permissionsBoundaryARN"], each["wellKnownPolicies"]},
                  Principal::ServiceAccount, out["role"]);
    out["role"]["name"].copy(each["roleName"]);
    out["targetRoleArn"].copy(each["targetRoleARN"]);
    out["disableSessionTags"].copyFlag(each["disableSessionTags"]);
    out["tags"].copy(each["tags"]);
    if (each["createServiceAccount"].flag() == true) {
      const auto account = config["serviceAccounts"].append(each);
      account["namespace"].copy(each["namespace"]);
      account["name"].copy(each["serviceAccountName"]);
    }
    each.ignorableIfSet("permissionPolicyName", "the inline policy is called bivy");
    each.unsupportedIfSet({"policy"});
  }
}

void translateAccess(const Field& cluster, const Target& config) {
  translateIam(cluster["iam"], config);
  const auto access = cluster["accessConfig"];
  const auto out = config["access"];
  out["mode"].copy(access["authenticationMode"]);
  out["creatorAdmin"].copyFlag(access["bootstrapClusterCreatorAdminPermissions"]);
  for (const auto& entry : access["accessEntries"].items()) {
    translateAccessEntry(entry, out["entries"].append(entry));
  }
  for (const auto& mapping : cluster["iamIdentityMappings"].items()) {
    translateMapping(mapping, out["mappings"].append(mapping));
  }
  translateIdentityProviders(cluster["identityProviders"], out["identityProvider"]);
}

}  // namespace bivy::import::eksctl
