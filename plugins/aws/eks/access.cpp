// What ties identities to a cluster, beside its members: access policies and the OIDC provider.

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/eks/objects.hpp"
#include "plugins/aws/scan.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;

struct AssociatedPolicy {
  std::string policyArn;
};
BOOST_DESCRIBE_STRUCT(AssociatedPolicy, (), (policyArn))

/// A policy's id is that of its entry, a space, and the policy's ARN.
class AccessPolicy final : public aws::Link<AccessPolicySpec> {
  KindInfo info() const override { return {kAccessPolicy}; }

  static std::string arnOf(const Session& session, const AccessPolicySpec& spec) {
    if (spec.policy.starts_with("arn:")) return spec.policy;
    return fmt::format("arn:{}:eks::aws:cluster-access-policy/{}",
                       session.client.identity().partition, spec.policy);
  }

  static std::string entryOf(const AccessPolicySpec& spec, const PartRequest& request) {
    return spec.role ? aws::joinId(aws::idOf(request, kCluster), spec.role->arn(request))
                     : aws::idOf(request, spec.accessEntry);
  }

  static Names pathOf(const std::string& entry, const Names& below = {"access-policies"}) {
    const auto [cluster, principal] = aws::splitId(entry);
    Names path{"clusters", cluster, "access-entries", principal};
    path.insert(path.end(), below.begin(), below.end());
    return path;
  }

  Result<Observation> create(Session& session, const AccessPolicySpec& spec,
                             const CreateRequest& request) const override {
    const auto entry = entryOf(spec, request);
    const auto arn = arnOf(session, spec);
    JsonObject scope{{"type", spec.namespaces.empty() ? "cluster" : "namespace"}};
    if (!spec.namespaces.empty()) scope["namespaces"] = toJson(spec.namespaces);
    const JsonObject body{{"policyArn", arn}, {"accessScope", scope}};
    auto reply = session.client.rest(
        aws::kEks, {"AssociateAccessPolicy", "POST", pathOf(entry), {}, {}, body});
    if (reply) return seen(true, entry + ' ' + arn);
    // Waiting helps for an entry that was just made, but not for a policy that EKS lacks.
    if (aws::isNotFound(reply.error()) &&
        reply.error().message.find("policyArn") != std::string::npos) {
      reply.error().class_ = ErrorClass::Invalid;
    }
    return Failure(reply.error());
  }

  Result<Observation> status(Session& session, const AccessPolicySpec& spec,
                             const StatusRequest& request) const override {
    const auto entry = entryOf(spec, request);
    const auto arn = arnOf(session, spec);
    const auto policies = BIVY_TRY(api::listIn<AssociatedPolicy>(
        session,
        {"ListAssociatedAccessPolicies", "GET", pathOf(entry), "associatedAccessPolicies"}));
    return seen(std::ranges::count(policies, arn, &AssociatedPolicy::policyArn) > 0,
                entry + ' ' + arn);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto space = request.id.rfind(' ');
    const auto id = request.id.substr(0, space);
    const auto entry = BIVY_TRY(aws::ifFound(api::send<api::Object>(
        session, {"DescribeAccessEntry", "GET", pathOf(id, {}), "accessEntry"})));
    if (!entry) return sdk::notFound();
    // An entry that EKS has made has no mark, and belongs to its cluster.
    const auto cluster = entry->tags.contains(aws::kUidTag)
                             ? std::nullopt
                             : BIVY_TRY(api::describeCluster(session, aws::splitId(id).first));
    const bool wasPlannedSo = request.spec && request.spec->contains("role");
    if (!session.markIn(cluster && wasPlannedSo ? cluster->tags : entry->tags, request.uid)) {
      return sdk::notFound();
    }
    const auto path = pathOf(id, {"access-policies", request.id.substr(space + 1)});
    const auto accepted = BIVY_TRY(
        aws::ifFound(session.client.rest(aws::kEks, {"DisassociateAccessPolicy", "DELETE", path})));
    return accepted ? sdk::removed() : sdk::notFound();
  }
};

/// The karpenter resources whose controllers depend on an OIDC provider.
Result<std::vector<Mark>> heirsOf(Session& session, const std::string& arn) {
  const auto path = fmt::format("{}{}/", aws::kIamFolder, session.client.identity().region);
  std::vector<Mark> heirs;
  for (const auto& name : BIVY_TRY(rolesTrusting(session, arn, path))) {
    const auto mark = aws::anyMarkIn(aws::iamTags(BIVY_TRY(aws::getRole(session, name))));
    if (!mark || mark->provider != kKarpenterProvider) continue;
    heirs.push_back({mark->uid, mark->name, mark->provider, "oidc"});
  }
  return heirs;
}

/// The ARNs that the journal or the clusters of `uid` give for its provider.
Result<std::set<std::string>> possibleProviders(Session& session, const std::string& uid,
                                                const std::vector<KnownPart>& journal) {
  std::set<std::string> arns;
  const auto addIssuer = [&](const Json* issuer) {
    if (issuer == nullptr || !issuer->is_string()) return;
    arns.insert(oidcProviderArn(session.client.identity(), std::string(issuer->get_string())));
  };
  for (const auto& part : journal) {
    if (part.kind == kCluster) addIssuer(part.outputs.if_contains("oidcIssuer"));
    if (part.kind == aws::kRole) {
      // A provider that a role only trusts may have been handed over to its resource since.
      const auto trust = fromJson<aws::RoleSpec>(part.spec).value_or(aws::RoleSpec{}).webIdentity;
      if (trust && trust->borrowedArn) arns.insert(*trust->borrowedArn);
    }
    if (part.kind != kOidcProvider) continue;
    addIssuer(part.spec.if_contains("issuer"));
    arns.insert(part.id);
  }
  // The journal may be a copy, whose original has gone further.
  if (session.provider == kProvider) {
    BIVY_TRY(api::markedClusters(session, uid));
    arns.merge(aws::provenNames(session, aws::NameKind::OidcProvider, uid));
    return arns;
  }
  for (const auto& name : BIVY_TRY(borrowedClusters(session, uid))) {
    const auto cluster = BIVY_TRY(api::describeCluster(session, name));
    if (!cluster) continue;
    arns.insert(oidcProviderArn(session.client.identity(), cluster->identity.oidc.issuer));
  }
  return arns;
}

/// The tags of the providers that may be those of `uid`, by ARN.
Result<std::map<std::string, aws::Tags>> readProviders(Session& session,
                                                       const aws::UidFilter& uid) {
  // IAM is global, so the issuer's host name is what places a provider in a region.
  const auto region = '.' + session.client.identity().region + '.';
  std::vector<aws::ListedObject> listed;
  for (const auto& entry : BIVY_TRY(session.client.queryAll(aws::kIam, "ListOpenIDConnectProviders",
                                                            {}, "OpenIDConnectProviderList"))) {
    const auto& arn = entry.text("Arn");
    if (arn.find(region) != std::string::npos) listed.push_back({arn});
  }
  const auto read = [&](const std::string& arn) { return oidcProviderTags(session, arn); };
  // A provider outlives a cluster that is deleted by hand, so without a journal any may be ours.
  if (!uid || !session.hints.journal) {
    return aws::scan(session, {kOidcProvider, aws::NameKind::OidcProvider}, listed, uid, read);
  }
  std::map<std::string, aws::Tags> all;
  if (listed.empty()) return all;
  for (const auto& arn : BIVY_TRY(possibleProviders(session, *uid, *session.hints.journal))) {
    if (std::ranges::count(listed, arn, &aws::ListedObject::name) == 0) continue;
    if (auto tags = BIVY_TRY(read(arn))) all[arn] = *std::move(tags);
  }
  return all;
}

/// An OIDC provider's id is its ARN, which follows from the cluster's issuer.
class OidcProvider final : public sdk::Kind<Session, OidcProviderSpec> {
  KindInfo info() const override { return {kOidcProvider}; }

  static std::string issuerOf(const OidcProviderSpec& spec, const PartRequest& request) {
    return spec.issuer ? *spec.issuer : clusterOutput(request, "oidcIssuer");
  }

  Result<Observation> create(Session& session, const OidcProviderSpec& spec,
                             const CreateRequest& request) const override {
    aws::Params params{{"Url", issuerOf(spec, request)},
                       {"ClientIDList.member.1", "sts.amazonaws.com"}};
    aws::addTags(params, "Tags.member", tagsOf(withoutTerms(request.mark), spec.tags));
    const auto reply = session.client.query(aws::kIam, "CreateOpenIDConnectProvider", params);
    if (reply) return Observation{Presence::Ready, reply->text("OpenIDConnectProviderArn")};
    if (reply.error().class_ != ErrorClass::Conflict) return Failure(reply.error());
    // A replacement looks like a removal at first, so the earlier one may have been handed over.
    const auto arn = oidcProviderArn(session.client.identity(), issuerOf(spec, request));
    const auto earlier = BIVY_TRY(oidcProviderTags(session, arn));
    if (earlier && aws::wasHandedOverBy(*earlier, request.mark.uid)) {
      BIVY_TRY(remove(session, arn));
      return refuse(ErrorClass::Transient, "the earlier OIDC provider was in the way");
    }
    return aws::resolveNameClash(reply.error(), status(session, spec, {request}),
                                 "delete it, or take oidcProvider out");
  }

  Result<Observation> status(Session& session, const OidcProviderSpec& spec,
                             const StatusRequest& request) const override {
    const auto arn = request.id.empty()
                         ? oidcProviderArn(session.client.identity(), issuerOf(spec, request))
                         : request.id;
    const auto tags = BIVY_TRY(oidcProviderTags(session, arn));
    if (!tags || aws::wasHandedOverBy(*tags, request.mark.uid)) {
      return Observation{Presence::Absent};
    }
    auto seen = aws::withTagDrift(aws::judgeByMark(session, *tags, request, {Presence::Ready, arn}),
                                  spec.tags, *tags);
    if (seen.state != Presence::Ready || request.id.empty() || spec.issuer) return seen;
    // A provider outlives its cluster, and the next cluster of that name has another issuer.
    const auto cluster = BIVY_TRY(api::describeCluster(session, aws::idOf(request, kCluster)));
    if (cluster &&
        oidcProviderArn(session.client.identity(), cluster->identity.oidc.issuer) == arn) {
      return seen;
    }
    return Observation{Presence::Failed, arn, {}, "the cluster that it was made for is gone"};
  }

  bool canUpdate(const OidcProviderSpec& from, const OidcProviderSpec& to) const override {
    return aws::differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<OidcProviderSpec>& change,
                            const UpdateRequest& request) const override {
    const auto tags = BIVY_TRY(oidcProviderTags(session, request.id));
    if (!tags) return aws::absent();
    auto writer = oidcTagWriter(session, request.id);
    writer.remove = [&](const Names& keys) {
      auto params = aws::memberList("TagKeys", keys);
      params.emplace("OpenIDConnectProviderArn", request.id);
      return aws::withoutValue(
          session.client.query(aws::kIam, "UntagOpenIDConnectProvider", params));
    };
    return aws::updateTags(session, *tags, change, request, writer);
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& [arn, tags] : BIVY_TRY(readProviders(session, uid))) {
      if (const auto mark = session.markIn(tags, uid)) {
        found.push_back({.kind = kOidcProvider,
                         .id = arn,
                         .mark = withoutTerms(*mark),
                         .before = aws::allOf({kCluster})});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto tags = BIVY_TRY(oidcProviderTags(session, request.id));
    if (!tags || !aws::answersFor(session, *tags, request.uid)) return sdk::notFound();
    if (session.provider == kProvider) {
      const auto handed =
          BIVY_TRY(aws::handOver(session, {request.id, *tags, oidcTagWriter(session, request.id)},
                                 request.uid, [&] { return heirsOf(session, request.id); }));
      if (handed) return *handed;
    }
    return remove(session, request.id);
  }

  static Result<Removal> remove(Session& session, const std::string& arn) {
    return aws::removalOf(session.client.query(aws::kIam, "DeleteOpenIDConnectProvider",
                                               {{"OpenIDConnectProviderArn", arn}}));
  }
};

}  // namespace

std::unique_ptr<sdk::Removable<Session>> oidcProviderKind() {
  return std::make_unique<OidcProvider>();
}

std::string oidcProviderArn(const aws::Identity& identity, const std::string& issuer) {
  const auto slashes = issuer.find("//");
  return fmt::format("arn:{}:iam::{}:oidc-provider/{}", identity.partition, identity.account,
                     slashes == std::string::npos ? issuer : issuer.substr(slashes + 2));
}

Result<std::optional<aws::Tags>> oidcProviderTags(Session& session, const std::string& arn) {
  const auto provider = BIVY_TRY(aws::ifFound(session.client.query(
      aws::kIam, "GetOpenIDConnectProvider", {{"OpenIDConnectProviderArn", arn}})));
  if (!provider) return std::nullopt;
  auto tags = aws::iamTags(*provider);
  aws::noteName(session, aws::NameKind::OidcProvider, tags, arn);
  return tags;
}

aws::TagWriter oidcTagWriter(Session& session, const std::string& arn) {
  const auto put = [&session, arn](const aws::Tags& tags) {
    aws::Params params{{"OpenIDConnectProviderArn", arn}};
    aws::addTags(params, "Tags.member", tags);
    return aws::withoutValue(session.client.query(aws::kIam, "TagOpenIDConnectProvider", params));
  };
  return {put, [](const Names& /*keys*/) { return Result<>(); }};
}

Result<Names> rolesTrusting(Session& session, const std::string& arn, const std::string& path) {
  // The policy comes percent-encoded, which leaves the issuer's random id as it is.
  const auto issuerId = aws::nameInArn(arn);
  Names names;
  for (const auto& role : BIVY_TRY(session.client.queryAll(
           aws::kIam, "ListRoles", {{"PathPrefix", path}, {"MaxItems", "1000"}}, "Roles"))) {
    if (role.text("AssumeRolePolicyDocument").find(issuerId) == std::string::npos) continue;
    names.push_back(role.text("RoleName"));
  }
  return names;
}

aws::Kinds accessKinds() { return aws::makeKinds<AccessPolicy, OidcProvider>(); }

}  // namespace bivy::eks
