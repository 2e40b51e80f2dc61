// The controller's rights to the KMS keys of the pool's volumes. They are a policy of their own, so
// that another key replaces the pool and not the controller.

#include "plugins/karpenter/kinds.hpp"

namespace bivy::karpenter {
namespace {

using aws::Session;
using eks::api::setMember;

constexpr const char* kPolicyName = "bivy-keys";

/// `key` is an id or an alias, bare or as an ARN.
JsonObject statementFor(const aws::Identity& identity, const std::string& key) {
  auto arn = key;
  if (!key.starts_with("arn:")) {
    arn = fmt::format("arn:{}:kms:{}:{}:{}{}", identity.partition, identity.region,
                      identity.account, key.starts_with("alias/") ? "" : "key/", key);
  }
  JsonObject condition;
  setMember(condition, "StringEquals.kms:ViaService",
            Json(fmt::format("ec2.{}.amazonaws.com", identity.region)));
  // A policy cannot name a key by the ARN of its alias.
  if (const auto alias = arn.find(":alias/"); alias != std::string::npos) {
    setMember(condition, "ForAnyValue:StringEquals.kms:ResourceAliases",
              Json(arn.substr(alias + 1)));
    arn = arn.substr(0, alias) + ":key/*";
  }
  const eks::Names actions{"kms:CreateGrant", "kms:Decrypt", "kms:DescribeKey",
                           "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncrypt*"};
  return {{"Effect", "Allow"},
          {"Action", toJson(actions)},
          {"Resource", arn},
          {"Condition", std::move(condition)}};
}

class KeyPolicy final : public aws::Link<KeyPolicySpec> {
  KindInfo info() const override { return {kKeyPolicy}; }

  Result<Observation> create(Session& session, const KeyPolicySpec& spec,
                             const CreateRequest& request) const override {
    JsonArray statements;
    for (const auto& key : spec.keys) {
      statements.push_back(statementFor(session.client.identity(), key));
    }
    const JsonObject document{{"Version", "2012-10-17"}, {"Statement", std::move(statements)}};
    const auto& role = aws::idOf(request, kControllerRole);
    const aws::Params params{{"RoleName", role},
                             {"PolicyName", kPolicyName},
                             {"PolicyDocument", bivy::serialize(document)}};
    return link(session, aws::kIam, "PutRolePolicy", params, aws::joinId(role, kPolicyName));
  }

  Result<Observation> status(Session& session, const KeyPolicySpec& /*spec*/,
                             const StatusRequest& request) const override {
    const auto& role = aws::idOf(request, kControllerRole);
    const auto names = BIVY_TRY(aws::ifFound(session.client.queryAll(
        aws::kIam, "ListRolePolicies", {{"RoleName", role}}, "PolicyNames")));
    const auto isOurs = [](const auto& name) { return name.value == kPolicyName; };
    return seen(names && std::ranges::any_of(*names, isOurs), aws::joinId(role, kPolicyName));
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto name = aws::splitId(request.id).first;
    const auto role = BIVY_TRY(aws::getRole(session, name));
    if (!session.markIn(aws::iamTags(role), request.uid)) return sdk::notFound();
    return aws::removalOf(session.client.query(aws::kIam, "DeleteRolePolicy",
                                               {{"RoleName", name}, {"PolicyName", kPolicyName}}));
  }
};

}  // namespace

aws::Kinds keyPolicyKinds() { return aws::makeKinds<KeyPolicy>(); }

}  // namespace bivy::karpenter
