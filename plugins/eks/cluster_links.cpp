// What is added to a cluster once it exists, and goes with it: an identity provider, and rules of
// its security group.

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/eks/builder.hpp"
#include "plugins/eks/kinds.hpp"

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

struct ProviderConfig {
  api::Object oidc;
};
BOOST_DESCRIBE_STRUCT(ProviderConfig, (), (oidc))

/// Its id is `<cluster>/<name>`.
class IdentityProvider final : public aws::Link<IdentityProviderConfig> {
  KindInfo info() const override {
    return {.name = kIdentityProvider, .takesToken = true, .typicalTime = 10min};
  }

  static aws::RestCall callOn(const std::string& id, const char* action, const char* segment) {
    const auto [cluster, name] = aws::splitId(id);
    const JsonObject config{{"type", "oidc"}, {"name", name}};
    return {action, "POST", {"clusters", cluster, "identity-provider-configs", segment},
            {},     {},     {{"identityProviderConfig", config}}};
  }

  static Result<std::optional<ProviderConfig>> describe(Session& session, const std::string& id) {
    auto call = callOn(id, "DescribeIdentityProviderConfig", "describe");
    call.member = "identityProviderConfig";
    return aws::ifFound(api::send<ProviderConfig>(session, call));
  }

  Result<Observation> create(Session& session, const IdentityProviderConfig& spec,
                             const CreateRequest& request) const override {
    const auto id = aws::joinId(aws::idOf(request, kCluster), spec.name);
    auto oidc = settingsOf(spec);
    oidc.erase("name");
    oidc["identityProviderConfigName"] = spec.name;
    auto call = callOn(id, "AssociateIdentityProviderConfig", "associate");
    call.body = {{"oidc", oidc},
                 {"clientRequestToken", request.token},
                 {"tags", toJson(tagsOf(withoutTerms(request.mark)))}};
    BIVY_TRY(session.client.rest(aws::kEks, call));
    return Observation{Presence::Pending, id};
  }

  Result<Observation> status(Session& session, const IdentityProviderConfig& spec,
                             const StatusRequest& request) const override {
    const auto id = aws::joinId(aws::idOf(request, kCluster), spec.name);
    const auto config = BIVY_TRY(describe(session, id));
    if (!config) return Observation{Presence::Absent};
    return aws::judgeByMark(session, config->oidc.tags, request, api::observe(config->oidc, id));
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    // EKS takes many minutes to remove it alone.
    if (request.containerGoing) return sdk::notFound();
    const auto config = BIVY_TRY(describe(session, request.id));
    if (!config || !session.markIn(config->oidc.tags, request.uid)) return sdk::notFound();
    if (config->oidc.status == "DELETING") return sdk::removing();
    BIVY_TRY(session.client.rest(
        aws::kEks, callOn(request.id, "DisassociateIdentityProviderConfig", "disassociate")));
    return sdk::removing();
  }
};

/// Its id is `<group>/<range>`, with no range for the rule that lets traffic out.
class ClusterRule final : public aws::Link<ClusterRuleSpec> {
  KindInfo info() const override { return {kClusterRule}; }

  static aws::Params paramsOf(const std::string& group, const std::string& cidr) {
    return {
        {"GroupId", group},
        {"IpPermissions.1.IpProtocol", "-1"},
        {cidr.empty() ? "IpPermissions.1.Groups.1.GroupId" : "IpPermissions.1.IpRanges.1.CidrIp",
         cidr.empty() ? group : cidr}};
  }

  Result<Observation> create(Session& session, const ClusterRuleSpec& spec,
                             const CreateRequest& request) const override {
    const auto group = clusterOutput(request, "clusterSg");
    const auto cidr = spec.cidr.value_or("");
    const auto id = aws::joinId(group, cidr);
    auto rule = link(session, aws::kEc2,
                     spec.cidr ? "AuthorizeSecurityGroupIngress" : "AuthorizeSecurityGroupEgress",
                     paramsOf(group, cidr), id);
    // EKS gives the groups of newer clusters the rule for EFA itself.
    return !rule && rule.error().code == "InvalidPermission.Duplicate" ? seen(true, id) : rule;
  }

  Result<Observation> status(Session& session, const ClusterRuleSpec& spec,
                             const StatusRequest& request) const override {
    const auto id = clusterOutput(request, "clusterSg");
    const auto group = BIVY_TRY(aws::describeOne(session, aws::kSecurityGroup, id));
    const auto hasPeer = [&](const Xml& rule) {
      return std::ranges::any_of(
          rule.items(spec.cidr ? "ipRanges" : "groups"), [&](const Xml& peer) {
            return peer.text(spec.cidr ? "cidrIp" : "groupId") == spec.cidr.value_or(id);
          });
    };
    return seen(std::ranges::any_of(
                    group.items(spec.cidr ? "ipPermissions" : "ipPermissionsEgress"), hasPeer),
                aws::joinId(id, spec.cidr.value_or("")));
  }

  /// The rule that lets traffic out may be EKS's own, and stays.
  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto [group, cidr] = aws::splitId(request.id);
    if (cidr.empty()) return sdk::notFound();
    return aws::removalOf(
        session.client.query(aws::kEc2, "RevokeSecurityGroupIngress", paramsOf(group, cidr)));
  }
};

}  // namespace

aws::Kinds clusterLinkKinds() { return aws::makeKinds<IdentityProvider, ClusterRule>(); }

}  // namespace bivy::eks
