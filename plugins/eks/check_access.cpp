#include "plugins/aws/eks/api.hpp"
#include "plugins/eks/check.hpp"

namespace bivy::eks {
namespace {

using aws::objection;

struct AccessPolicyInfo {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(AccessPolicyInfo, (), (name))

/// `policy` is an ARN, or the name of a policy that AWS manages.
Result<> requirePolicy(const Review& review, const std::string& policy) {
  auto& client = review.session().client;
  const auto arn = policy.starts_with("arn:") ? policy
                                              : fmt::format("arn:{}:iam::aws:policy/{}",
                                                            client.identity().partition, policy);
  if (BIVY_TRY(aws::ifFound(client.query(aws::kIam, "GetPolicy", {{"PolicyArn", arn}})))) return {};
  return objection("there is no policy {}; a name needs its path, such as service-role/", arn);
}

/// `principal` is the service that has to assume the role. It may be empty.
Result<> checkBorrowedRole(const Review& review, const std::string& arn,
                           const std::string& principal) {
  if (const auto account = aws::Arn(arn).account; account != review.account()) {
    return objection("is in the account {}, and EKS takes only this account's roles", account);
  }
  const auto role = BIVY_TRY(aws::getRole(review.session(), aws::nameInArn(arn)));
  if (role.name.empty()) return objection("there is no role {}", arn);
  // The document is URL-encoded, which leaves the name of a service as it is.
  const auto& trust = role.text("AssumeRolePolicyDocument");
  const auto has = [&](const std::string& text) { return trust.find(text) != std::string::npos; };
  if (has(principal) || has("*") || has("%2A")) return {};
  return objection("its trust policy does not let {} assume it; add that principal", principal);
}

/// `user` is the part that uses the role.
void checkRole(const Review& review, const RoleConfig& role, const std::string& principal,
               const std::string& user, const std::string& field) {
  auto& checks = review.checks;
  if (role.arn) {
    checks.run(user, field + ".arn",
               [&] { return checkBorrowedRole(review, *role.arn, principal); });
  }
  for (int index = 0; const auto& policy : role.policies) {
    // A policy that was added to a role that exists has a part of its own.
    const auto part = std::ranges::find_if(review.plan.parts, [&](const PlannedPart& each) {
      return each.kind == aws::kPolicyAttachment && each.spec.at("policy").as_string() == policy;
    });
    checks.run(part == review.plan.parts.end() ? user : part->key,
               fmt::format("{}.policies[{}]", field, index++),
               [&] { return requirePolicy(review, policy); });
  }
  if (role.permissionsBoundary) {
    checks.run(user, field + ".permissionsBoundary",
               [&] { return requirePolicy(review, *role.permissionsBoundary); });
  }
}

void checkRoles(const Review& review) {
  const auto& config = review.config;
  checkRole(review, config.clusterRole, kClusterPrincipal, kCluster, "clusterRole");
  const auto nodePrincipal = nodePurpose("").trust.principal;
  const bool isUsed =
      std::ranges::any_of(config.nodeGroups, [](const auto& group) { return !group.role; });
  checkRole(review, config.nodeRole, isUsed ? nodePrincipal : "", kCluster, "nodeRole");
  if (!config.fargateProfiles.empty()) {
    checkRole(review, config.fargateRole, kFargatePrincipal,
              fargateKey(config.fargateProfiles.front()), "fargateRole");
  }
  for (int index = 0; const auto& group : config.nodeGroups) {
    const auto field = fmt::format("nodeGroups[{}].role", index++);
    if (group.role) checkRole(review, *group.role, nodePrincipal, groupKey(group), field);
  }
  for (int index = 0; const auto& addon : config.addons) {
    const auto field = fmt::format("addons[{}].role", index++);
    if (addon.role) checkRole(review, *addon.role, "", addonKey(addon), field);
  }
  for (int index = 0; const auto& identity : config.podIdentities) {
    checkRole(review, identity.role, aws::kPodIdentityPrincipal, identityKey(identity),
              fmt::format("podIdentities[{}].role", index++));
  }
}

/// A session's ARN is `assumed-role/<role>/<session>`, with no path.
Result<bool> isCaller(const Review& review, const std::string& principalArn) {
  const auto reply = BIVY_TRY(review.session().client.query(aws::kSts, "GetCallerIdentity", {}));
  const auto [type, rest] = aws::splitId(aws::Arn(reply.text("Arn")).resource);
  if (type != "assumed-role") return reply.text("Arn") == principalArn;
  return aws::Arn(principalArn).resource.starts_with("role/") &&
         aws::splitId(rest).first == aws::nameInArn(principalArn);
}

Result<> checkPrincipal(const Review& review, const AccessEntryConfig& entry) {
  const aws::Arn arn(entry.principalArn);
  if (arn.account != review.account()) {
    if (entry.type == "STANDARD") return {};
    return objection("is in the account {}; only a STANDARD entry may name another account",
                     arn.account);
  }
  if (!review.checks.knows(kCluster) && review.config.access.creatorAdmin != false &&
      BIVY_TRY(isCaller(review, entry.principalArn))) {
    return objection(
        "is the cluster's creator, for which EKS makes an entry itself; take this one "
        "out, or set access.creatorAdmin to false");
  }
  if (!arn.resource.starts_with("role/")) return {};
  return checkBorrowedRole(review, entry.principalArn, "");
}

Result<> requireAccessPolicy(const Review& review, const std::string& policy) {
  const auto all = BIVY_TRY(api::listIn<AccessPolicyInfo>(
      review.session(), {"ListAccessPolicies", "GET", {"access-policies"}, "accessPolicies"}));
  if (std::ranges::count(all, aws::nameInArn(policy), &AccessPolicyInfo::name) > 0) return {};
  return objection("EKS has no access policy {}; `aws eks list-access-policies` shows them",
                   policy);
}

}  // namespace

void checkAccess(const Review& review) {
  auto& checks = review.checks;
  const auto& config = review.config;
  checkRoles(review);
  if (config.permissionsBoundary) {
    checks.run(kCluster, "permissionsBoundary",
               [&] { return requirePolicy(review, *config.permissionsBoundary); });
  }
  checks.run(kCluster, "secretsKeyArn", [&] {
    return aws::requireLocalKey(review.session(), config.secretsKeyArn.value_or(""));
  });
  for (int index = 0; const auto& entry : config.access.entries) {
    const auto field = fmt::format("access.entries[{}]", index++);
    checks.run(entryKey(entry), field + ".principalArn",
               [&] { return checkPrincipal(review, entry); });
    for (int number = 0; const auto& policy : entry.policies) {
      checks.run(accessPolicyKey(entry, policy),
                 fmt::format("{}.policies[{}].policy", field, number++),
                 [&] { return requireAccessPolicy(review, policy.policy); });
    }
  }
}

}  // namespace bivy::eks
