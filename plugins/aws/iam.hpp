#pragma once

// IAM's parts. In a spec, a member that is named after a kind holds the key of a needed part.

#include "plugins/aws/ec2.hpp"

namespace bivy::aws {

/// The id of a role or a profile is its name, and its one output is `arn`.
inline constexpr const char* kRole = "role";
inline constexpr const char* kInstanceProfile = "instance-profile";
inline constexpr const char* kPolicyAttachment = "policy-attachment";
inline constexpr const char* kInlinePolicy = "inline-policy";
inline constexpr const char* kProfileMembership = "profile-membership";

/// Lets one Kubernetes service account assume a role.
struct WebIdentity {
  /// The key of a part whose id is the ARN of an OIDC provider.
  std::string provider;
  std::string subject;
  /// If set, this ARN replaces `provider`.
  std::optional<std::string> borrowedArn;
};
BOOST_DESCRIBE_STRUCT(WebIdentity, (), (provider, subject, borrowedArn))

struct RoleSpec {
  /// The service that may assume it, such as `eks.amazonaws.com`.
  std::string principal;
  /// If set, this replaces `principal`.
  std::optional<WebIdentity> webIdentity;
  std::optional<std::string> permissionsBoundary;
  Tags tags;
  /// A role with a name of the user's has no path, so that its ARN can be foreseen. A profile with
  /// `kNamedRoleTag` must then be made first.
  std::optional<std::string> name;
  /// The principal passes session tags.
  std::optional<bool> tagsSession;
};
BOOST_DESCRIBE_STRUCT(RoleSpec, (),
                      (principal, webIdentity, permissionsBoundary, tags, name, tagsSession))

/// IAM cannot list by tag. So a role outside bivy's path is found by this tag, which names it, on
/// an instance profile of the same resource.
inline constexpr const char* kNamedRoleTag = "eks.bivy.dev/role";
/// The key of a profile that only points to a part is the key of that part, and this.
inline constexpr const char* kPointerSuffix = ".pointer";

/// A role of the plan, by its key, or one that is only borrowed.
struct RoleRef {
  std::string part;
  std::string borrowedArn;

  std::string arn(const PartRequest& request) const;
};
BOOST_DESCRIBE_STRUCT(RoleRef, (), (part, borrowedArn))

struct InstanceProfileSpec {
  Tags tags;
};
BOOST_DESCRIBE_STRUCT(InstanceProfileSpec, (), (tags))

struct PolicyAttachmentSpec {
  std::string role;
  /// An ARN, or the name of a policy that AWS manages.
  std::string policy;
};
BOOST_DESCRIBE_STRUCT(PolicyAttachmentSpec, (), (role, policy))

struct InlinePolicySpec {
  std::string role;
  JsonObject document;
};
BOOST_DESCRIBE_STRUCT(InlinePolicySpec, (), (role, document))

struct ProfileMembershipSpec {
  std::string profile;
  RoleRef role;
};
BOOST_DESCRIBE_STRUCT(ProfileMembershipSpec, (), (profile, role))

inline constexpr const char* kPodIdentityPrincipal = "pods.eks.amazonaws.com";

/// The name at the end of a role's or a policy's ARN.
inline std::string nameInArn(const std::string& arn) { return arn.substr(arn.rfind('/') + 1); }

/// Returns the ARN of `policy`, which is an ARN already or the name of a policy that AWS manages.
std::string policyArn(const Session& session, const std::string& policy);

/// Returns `<name>/<IAM's id>`, which a later instance profile of the same name does not share.
std::string profileId(const Xml& profile);

/// Writes `values` as `<name>.member.1` and so on, as IAM and Auto Scaling take a list.
Params memberList(std::string_view name, const std::vector<std::string>& values);

/// The `Tags` of an object of IAM or ELB.
Tags iamTags(const Xml& object);

Result<std::vector<MarkedObject>> markedRoles(Session& session, const UidFilter& uid);
Result<std::vector<MarkedObject>> markedProfiles(Session& session, const UidFilter& uid);

/// Returns the values of a tag on the marked profiles. A profile outlives what it points to, and is
/// listed anyway, so a listing can skip a kind that no profile points to.
Result<std::set<std::string>> pointersIn(Session& session, const UidFilter& uid, const char* tag);

/// These two return an element with no name if IAM does not know it.
Result<Xml> getRole(Session& session, const std::string& name);
Result<Xml> getProfile(Session& session, const std::string& name);
Result<std::vector<Xml>> profilesOfRole(Session& session, const std::string& role);
/// IAM is global, so the path places an object in a region: `<this><region>/<uid>/`.
inline constexpr const char* kIamFolder = "/bivy/";
/// The roles or profiles of the account whose path begins with `path`, without their tags.
Result<std::vector<Xml>> rolesUnder(Session& session, const std::string& path);
Result<std::vector<Xml>> profilesUnder(Session& session, const std::string& path);
/// Takes its role out, and deletes it. The caller has proved whose it is.
Result<Removal> deleteProfile(Session& session, const Xml& profile);

/// Whether `role` was made after an access entry whose `createdAt` this is. EKS ties an entry to
/// the role's id, so the entry does not serve a later role with the same ARN.
bool postdatesEntry(const Xml& role, const Json& createdAt);

/// The name in IAM of the policy that an `InlinePolicySpec` part makes.
inline constexpr const char* kInlinePolicyName = "bivy";

/// Returns the id of a role's inline policy of that name, if the role has one.
Result<std::optional<std::string>> inlinePolicyOf(Session& session, const std::string& role,
                                                  const std::string& name = kInlinePolicyName);

/// Takes the link whose id is `<role>/<value>` off its role, if that role is still ours.
Result<Removal> stripIfOurs(Session& session, const DestroyRequest& request,
                            const std::string& action, const std::string& field);

/// A kind of inline policy on a role of the plan. Its id is `<role>/<policy name>`.
template <class Spec>
class InlinePolicyKind : public Link<Spec> {
 protected:
  InlinePolicyKind(const char* kind, const char* policyName)
      : kind_(kind), policyName_(policyName) {}

  /// Returns the key of the role's part.
  virtual std::string roleOf(const Spec& spec) const = 0;
  virtual JsonObject documentOf(const Session& session, const Spec& spec) const = 0;

 private:
  KindInfo info() const final { return {kind_}; }

  Result<Observation> create(Session& session, const Spec& spec,
                             const CreateRequest& request) const final {
    const auto key = roleOf(spec);
    const auto& role = idOf(request, key);
    const Params params{{"RoleName", role},
                        {"PolicyName", policyName_},
                        {"PolicyDocument", bivy::serialize(documentOf(session, spec))}};
    return this->link(session, kIam, "PutRolePolicy", params, joinId(role, policyName_));
  }

  Result<Observation> status(Session& session, const Spec& spec,
                             const StatusRequest& request) const final {
    const auto id = BIVY_TRY(inlinePolicyOf(session, idOf(request, roleOf(spec)), policyName_));
    return this->seen(id.has_value(), id.value_or(""));
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    return stripIfOurs(session, request, "DeleteRolePolicy", "PolicyName");
  }

  const char* kind_;
  const char* policyName_;
};

Kinds iamKinds();

}  // namespace bivy::aws
