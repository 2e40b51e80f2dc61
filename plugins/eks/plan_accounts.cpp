// Service accounts, and the roles that they assume through the cluster's OIDC provider.

#include "plugins/aws/eks/objects.hpp"
#include "plugins/aws/limits.hpp"
#include "plugins/eks/builder.hpp"

namespace bivy::eks {
namespace {

std::string accountOf(const ServiceAccountConfig& account) {
  return account.namespace_ + ':' + account.name;
}

Result<> checkMetadata(const ServiceAccountConfig& account, const std::string& field) {
  BIVY_TRY(aws::checkKubernetesLabels(account.labels, field + ".labels"));
  for (const auto& [key, value] : account.annotations) {
    BIVY_TRY(aws::checkKubernetesKey(key, field + ".annotations"));
  }
  return {};
}

/// Returns the key of the account or, with `roleOnly`, of its role.
Result<std::string> addServiceAccount(PlanBuilder& builder, const ServiceAccountConfig& account,
                                      const std::string& field) {
  BIVY_TRY(checkMetadata(account, field));
  const auto key = accountKey(account);
  AppliedSpec spec{newObject(kServiceAccounts, account.name)};
  api::setMember(spec.object, "metadata.namespace", Json(account.namespace_));
  api::setMember(spec.object, "metadata.labels", toJson(account.labels));
  api::setMember(spec.object, "metadata.annotations", toJson(account.annotations));
  if (!account.role) {
    if (account.roleOnly) return invalidField(field + ".roleOnly", "needs a role");
    return addApplied(builder, key, spec);
  }

  if (!builder.config.oidcProvider)
    return invalidField(field + ".role", "needs oidcProvider: true");
  const auto subject = fmt::format("system:serviceaccount:{}:{}", account.namespace_,
                                   account.subjectPattern.value_or(account.name));
  const auto tags = BIVY_TRY(builder.checkedTags(account.tags, field + ".tags"));
  const aws::RoleSpec trust{.webIdentity = aws::WebIdentity{kOidcKey, subject}, .tags = tags};
  const auto role = BIVY_TRY(addRole(builder, {key, trust}, *account.role, field + ".role"));
  spec.role = role.ref;
  auto& arns = builder.plan.outputs.emplace("serviceAccountRoleArns", JsonObject{}).first->value();
  arns.as_object()[aws::joinId(account.namespace_, account.name)] =
      role.ref.part.empty() ? Json(role.ref.borrowedArn) : partOutput(role.ref.part, "arn");
  if (account.roleOnly) return role.parts.empty() ? kOidcKey : role.parts.back();
  return addApplied(builder, key, spec, concat(role.parts, {kOidcKey}));
}

}  // namespace

std::string accountKey(const ServiceAccountConfig& account) {
  return "account." + keyWord(account.name + ' ' + account.namespace_);
}

std::string addApplied(PlanBuilder& builder, const std::string& key, const AppliedSpec& spec,
                       Keys needs) {
  const auto access = accessParts(builder.plan);
  const auto space = kube::metadataOf(spec.object).namespace_;
  if (space != "default" && space != kSystemNamespace) {
    const auto& part = needs.emplace_back("namespace." + keyWord(space));
    const kube::Type namespaces{"v1", "Namespace", "namespaces", false};
    if (!builder.has(part)) {
      builder.add(part, kAppliedObject, AppliedSpec{newObject(namespaces, space)}, {kCluster},
                  access);
    }
  }
  return builder.add(key, kAppliedObject, spec, {kCluster}, concat(std::move(needs), access));
}

Result<StringMap> addServiceAccounts(PlanBuilder& builder) {
  const auto& accounts = builder.config.serviceAccounts;
  BIVY_TRY(requireDistinct(accounts, "serviceAccounts", ".name", accountOf));
  StringMap keys;
  for (const auto& account : accounts) {
    const auto field = fmt::format("serviceAccounts[{}]", keys.size());
    keys[accountOf(account)] = BIVY_TRY(addServiceAccount(builder, account, field));
  }
  return keys;
}

}  // namespace bivy::eks
