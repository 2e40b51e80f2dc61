// IAM's roles, instance profiles, policies and OIDC providers, under any path.

#include "plugins/aws/eks/members.hpp"
#include "plugins/aws/marked/kinds.hpp"
#include "plugins/aws/marked/services/denials.hpp"

namespace bivy::aws::marked {
namespace {

/// How IAM spells one type of object.
struct IamType {
  const char* kind;
  const char* listAction;
  const char* setElement;
  /// The elements of the listing that have the id, and that tell it from an earlier object.
  const char* idElement;
  const char* versionElement;
  const char* getAction;
  const char* idParameter;
  /// The element of the reply that describes the object. Empty: the reply itself does.
  std::string_view objectElement;
};

// clang-format off
constexpr IamType
    kRoles{kRole, "ListRoles", "Roles", "RoleName", "RoleId", "GetRole", "RoleName", "Role"},
    kProfiles{kInstanceProfile, "ListInstanceProfiles", "InstanceProfiles", "InstanceProfileName",
              "InstanceProfileId", "GetInstanceProfile", "InstanceProfileName", "InstanceProfile"},
    kPolicies{kPolicy, "ListPolicies", "Policies", "Arn", "PolicyId",
              "GetPolicy", "PolicyArn", "Policy"},
    kOidcProviders{eks::kOidcProvider, "ListOpenIDConnectProviders", "OpenIDConnectProviderList",
                   "Arn", "Arn", "GetOpenIDConnectProvider", "OpenIDConnectProviderArn", ""};
// clang-format on

class IamKind : public MarkedKind {
 public:
  IamKind(const IamType& type, Params listParams)
      : MarkedKind({.name = type.kind, .userNamed = true, .reach = Reach::Global}),
        type_(type),
        listParams_(std::move(listParams)) {}

 private:
  Result<Objects> candidates(Session& session, const UidFilter& uid) const final {
    std::vector<Listed> listed;
    for (const auto& entry :
         BIVY_TRY(session.client.queryAll(kIam, type_.listAction, listParams_, type_.setElement))) {
      // A service-linked role serves the whole account, and only its service can delete it.
      if (entry.text("Path").starts_with("/aws-service-role/")) continue;
      listed.push_back({entry.text(type_.idElement), parseTime(entry.text("CreateDate")),
                        entry.text(type_.versionElement)});
    }
    return readEach(
        session, type_.kind, listed, uid, [&](const std::string& id) { return read(session, id); },
        unusedId(session));
  }

  std::string unusedId(const Session& session) const {
    if (std::string_view(type_.idElement) != "Arn") return services::Denials::kNoSuchName;
    const auto& identity = session.client.identity();
    return fmt::format("arn:{}:iam::{}:{}/{}", identity.partition, identity.account,
                       &type_ == &kPolicies ? "policy" : "oidc-provider",
                       services::Denials::kNoSuchName);
  }

  Result<std::optional<Object>> read(Session& session, const std::string& id) const final {
    const auto reply =
        BIVY_TRY(ifFound(session.client.query(kIam, type_.getAction, {{type_.idParameter, id}})));
    if (!reply) return std::nullopt;
    const auto& shown = type_.objectElement.empty() ? *reply : reply->at(type_.objectElement);
    if (shown.name.empty()) {
      return refuse(ErrorClass::Transient, "iam:{}: the reply is empty", type_.getAction);
    }
    return Object{id, iamTags(shown), parseTime(shown.text("CreateDate"))};
  }

  const IamType& type_;
  Params listParams_;
};

class Policy final : public IamKind {
 public:
  Policy() : IamKind(kPolicies, {{"Scope", "Local"}, {"MaxItems", "1000"}}) {}

 private:
  /// Detaches the policy from each `Role`, `User` or `Group`. A boundary stays, and IAM then
  /// refuses the delete: to take one off would give a stranger more rights.
  static Result<> detach(Session& session, const std::string& arn, const std::string& entity,
                         const char* action) {
    const Params params{
        {"PolicyArn", arn}, {"EntityFilter", entity}, {"PolicyUsageFilter", "PermissionsPolicy"}};
    const auto field = entity + "Name";
    for (const auto& each : BIVY_TRY(session.client.queryAll(kIam, "ListEntitiesForPolicy", params,
                                                             "Policy" + entity + 's'))) {
      BIVY_TRY(removalOf(
          session.client.query(kIam, action, {{"PolicyArn", arn}, {field, each.text(field)}})));
    }
    return {};
  }

  Result<Removal> remove(Session& session, const Object& policy,
                         const DestroyRequest& /*request*/) const override {
    BIVY_TRY(detach(session, policy.id, "Role", "DetachRolePolicy"));
    BIVY_TRY(detach(session, policy.id, "User", "DetachUserPolicy"));
    BIVY_TRY(detach(session, policy.id, "Group", "DetachGroupPolicy"));
    const Params byArn{{"PolicyArn", policy.id}};
    for (const auto& version :
         BIVY_TRY(session.client.queryAll(kIam, "ListPolicyVersions", byArn, "Versions"))) {
      if (version.text("IsDefaultVersion") == "true") continue;
      BIVY_TRY(removalOf(session.client.query(
          kIam, "DeletePolicyVersion",
          {{"PolicyArn", policy.id}, {"VersionId", version.text("VersionId")}})));
    }
    return removalOf(session.client.query(kIam, "DeletePolicy", byArn));
  }
};

}  // namespace

Kinds identityKinds() {
  const Params anyPath{{"PathPrefix", "/"}, {"MaxItems", "1000"}};
  auto kinds = makeKinds<Policy>();
  kinds.push_back(std::make_unique<IamKind>(kRoles, anyPath));
  kinds.push_back(std::make_unique<IamKind>(kProfiles, anyPath));
  kinds.push_back(std::make_unique<IamKind>(kOidcProviders, Params{}));
  return kinds;
}

}  // namespace bivy::aws::marked
