// The controller's rights to the KMS keys of the pool's volumes. They are a policy of their own, so
// that another key replaces the pool and not the controller.

#include "plugins/karpenter/kinds.hpp"

namespace bivy::karpenter {
namespace {

using aws::Session;
using eks::api::setMember;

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

class KeyPolicy final : public aws::InlinePolicyKind<KeyPolicySpec> {
 public:
  KeyPolicy() : InlinePolicyKind(kKeyPolicy, "bivy-keys") {}

 private:
  std::string roleOf(const KeyPolicySpec& /*spec*/) const override { return kControllerRole; }

  JsonObject documentOf(const Session& session, const KeyPolicySpec& spec) const override {
    JsonArray statements;
    for (const auto& key : spec.keys) {
      statements.push_back(statementFor(session.client.identity(), key));
    }
    return {{"Version", "2012-10-17"}, {"Statement", std::move(statements)}};
  }
};

}  // namespace

aws::Kinds keyPolicyKinds() { return aws::makeKinds<KeyPolicy>(); }

}  // namespace bivy::karpenter
