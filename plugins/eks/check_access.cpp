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
Result<> requirePolicy(const CheckContext& context, const std::string& policy) {
  auto& client = context.session().client;
  const auto arn = aws::policyArn(context.session(), policy);
  if (BIVY_TRY(aws::ifFound(client.query(aws::kIam, "GetPolicy", {{"PolicyArn", arn}})))) return {};
  return objection("there is no policy {}; a name needs its path, such as service-role/", arn);
}

/// `principal` is the service that has to assume the role. It may be empty.
Result<> checkBorrowedRole(const CheckContext& context, const std::string& arn,
                           const std::string& principal) {
  if (const auto account = aws::Arn(arn).account; account != context.account()) {
    return objection("is in the account {}, and EKS takes only this account's roles", account);
  }
  const auto role = BIVY_TRY(aws::getRole(context.session(), aws::nameInArn(arn)));
  if (role.name.empty()) return objection("there is no role {}", arn);
  // The document is URL-encoded, which leaves the name of a service as it is.
  const auto& trust = role.text("AssumeRolePolicyDocument");
  const auto has = [&](const std::string& text) { return trust.find(text) != std::string::npos; };
  if (has(principal) || has("*") || has("%2A")) return {};
  return objection("its trust policy does not let {} assume it; add that principal", principal);
}

Result<> requireFreeName(const CheckContext& context, const std::string& name) {
  const auto role = BIVY_TRY(aws::getRole(context.session(), name));
  if (role.name.empty() || context.session().markIn(aws::iamTags(role), context.checks.request.uid))
    return {};
  return objection("the role {} is someone else's; choose another name, or pass --unique-names",
                   name);
}

/// `user` is the part that uses the role.
void checkRole(const CheckContext& context, const RoleConfig& role, const std::string& principal,
               const std::string& user, const std::string& field) {
  auto& checks = context.checks;
  if (role.arn) {
    checks.run(user, field + ".arn",
               [&] { return checkBorrowedRole(context, *role.arn, principal); });
  }
  for (int index = 0; const auto& policy : role.policies) {
    // A policy that was added to a role that exists has a part of its own.
    const auto part = std::ranges::find_if(context.plan.parts, [&](const PlannedPart& each) {
      return each.kind == aws::kPolicyAttachment && each.spec.at("policy").as_string() == policy;
    });
    checks.run(part == context.plan.parts.end() ? user : part->key,
               fmt::format("{}.policies[{}]", field, index++),
               [&] { return requirePolicy(context, policy); });
  }
  if (role.name)
    checks.run(user, field + ".name", [&] { return requireFreeName(context, *role.name); });
  if (role.permissionsBoundary) {
    checks.run(user, field + ".permissionsBoundary",
               [&] { return requirePolicy(context, *role.permissionsBoundary); });
  }
}

void checkRoles(const CheckContext& context) {
  const auto& config = context.config;
  checkRole(context, config.clusterRole, kClusterPrincipal, kCluster, "clusterRole");
  const auto nodePrincipal = nodePurpose("").trust.principal;
  const bool isUsed =
      std::ranges::any_of(config.nodeGroups, [](const auto& group) { return !group.role; });
  checkRole(context, config.nodeRole, isUsed ? nodePrincipal : "", kCluster, "nodeRole");
  if (!config.fargateProfiles.empty()) {
    checkRole(context, config.fargateRole, kFargatePrincipal,
              fargateKey(config.fargateProfiles.front()), "fargateRole");
  }
  for (int index = 0; const auto& group : config.nodeGroups) {
    const auto field = fmt::format("nodeGroups[{}].role", index++);
    if (group.role) checkRole(context, *group.role, nodePrincipal, groupKey(group), field);
  }
  for (int index = 0; const auto& addon : config.addons) {
    const auto field = fmt::format("addons[{}].role", index++);
    if (addon.role) checkRole(context, *addon.role, "", addonKey(addon), field);
  }
  for (int index = 0; const auto& account : config.serviceAccounts) {
    const auto field = fmt::format("serviceAccounts[{}].role", index++);
    // The role of a service account may be in any account.
    if (account.role && !account.role->arn)
      checkRole(context, *account.role, "", accountKey(account), field);
  }
  if (config.autoMode)
    checkRole(context, config.autoMode->nodeRole, nodePrincipal, kCluster, "autoMode.nodeRole");
  for (int index = 0; const auto& identity : config.podIdentities) {
    checkRole(context, identity.role, aws::kPodIdentityPrincipal, identityKey(identity),
              fmt::format("podIdentities[{}].role", index++));
  }
}

/// A session's ARN is `assumed-role/<role>/<session>`, with no path.
Result<bool> isCaller(const CheckContext& context, const std::string& principalArn) {
  const auto reply = BIVY_TRY(context.session().client.query(aws::kSts, "GetCallerIdentity", {}));
  const auto [type, rest] = aws::splitId(aws::Arn(reply.text("Arn")).resource);
  if (type != "assumed-role") return reply.text("Arn") == principalArn;
  return aws::Arn(principalArn).resource.starts_with("role/") &&
         aws::splitId(rest).first == aws::nameInArn(principalArn);
}

Result<> checkPrincipal(const CheckContext& context, const AccessEntryConfig& entry) {
  const aws::Arn arn(entry.principalArn);
  if (arn.account != context.account()) {
    if (entry.type == "STANDARD") return {};
    return objection("is in the account {}; only a STANDARD entry may name another account",
                     arn.account);
  }
  if (!context.checks.request.knows(kCluster) && context.config.access.creatorAdmin != false &&
      BIVY_TRY(isCaller(context, entry.principalArn))) {
    return objection(
        "is the cluster's creator, for which EKS makes an entry itself; take this one "
        "out, or set access.creatorAdmin to false");
  }
  if (!arn.resource.starts_with("role/")) return {};
  return checkBorrowedRole(context, entry.principalArn, "");
}

Result<> requireAccessPolicy(const CheckContext& context, const std::string& policy) {
  const auto all = BIVY_TRY(api::listIn<AccessPolicyInfo>(
      context.session(), {"ListAccessPolicies", "GET", {"access-policies"}, "accessPolicies"}));
  if (std::ranges::count(all, aws::nameInArn(policy), &AccessPolicyInfo::name) > 0) return {};
  return objection("EKS has no access policy {}; `aws eks list-access-policies` shows them",
                   policy);
}

}  // namespace

void checkAccess(const CheckContext& context) {
  auto& checks = context.checks;
  const auto& config = context.config;
  checkRoles(context);
  if (config.permissionsBoundary) {
    checks.run(kCluster, "permissionsBoundary",
               [&] { return requirePolicy(context, *config.permissionsBoundary); });
  }
  checks.run(kCluster, "secretsKeyArn", [&] {
    return aws::requireLocalKey(context.session(), config.secretsKeyArn.value_or(""));
  });
  for (int index = 0; const auto& entry : config.access.entries) {
    const auto field = fmt::format("access.entries[{}]", index++);
    checks.run(entryKey(entry), field + ".principalArn",
               [&] { return checkPrincipal(context, entry); });
    for (int number = 0; const auto& policy : entry.policies) {
      checks.run(accessPolicyKey(entry, policy),
                 fmt::format("{}.policies[{}].policy", field, number++),
                 [&] { return requireAccessPolicy(context, policy.policy); });
    }
  }
}

}  // namespace bivy::eks
