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
  /// Stands instead of `provider`.
  std::optional<std::string> borrowedArn;
};
BOOST_DESCRIBE_STRUCT(WebIdentity, (), (provider, subject, borrowedArn))

struct RoleSpec {
  /// The service that may assume it, such as `eks.amazonaws.com`.
  std::string principal;
  /// Stands instead of `principal`.
  std::optional<WebIdentity> webIdentity;
  std::optional<std::string> permissionsBoundary;
  Tags tags;
};
BOOST_DESCRIBE_STRUCT(RoleSpec, (), (principal, webIdentity, permissionsBoundary, tags))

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

/// The `Tags` of an object of IAM or ELB.
Tags iamTags(const Xml& object);

Result<std::vector<MarkedObject>> markedRoles(Session& session, const UidFilter& uid);
Result<std::vector<MarkedObject>> markedProfiles(Session& session, const UidFilter& uid);

/// These two return an element with no name if IAM does not know it.
Result<Xml> getRole(Session& session, const std::string& name);
Result<Xml> getProfile(Session& session, const std::string& name);
Result<std::vector<Xml>> profilesOfRole(Session& session, const std::string& role);
/// The profiles of the account whose path begins with `path`, without their tags.
Result<std::vector<Xml>> profilesUnder(Session& session, const std::string& path);
/// Takes its role out, and deletes it. The caller has proved whose it is.
Result<Removal> deleteProfile(Session& session, const Xml& profile);

/// Whether `role` was made after an access entry whose `createdAt` this is. EKS ties an entry to
/// the role's id, so the entry does not serve a later role with the same ARN.
bool postdatesEntry(const Xml& role, const Json& createdAt);

/// The id of a role's `InlinePolicySpec` part, if it has one.
Result<std::optional<std::string>> inlinePolicyOf(Session& session, const std::string& role);

Kinds iamKinds();

}  // namespace bivy::aws
