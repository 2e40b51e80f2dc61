#pragma once

// IAM's parts. In a spec, a member that is named after a kind holds the key of a needed part.

#include "plugins/aws/session.hpp"

namespace bivy::aws {

/// The id of a role or a profile is its name, and its one output is `arn`.
inline constexpr const char* kRole = "role";
inline constexpr const char* kInstanceProfile = "instance-profile";
inline constexpr const char* kPolicyAttachment = "policy-attachment";
inline constexpr const char* kProfileMembership = "profile-membership";

struct RoleSpec {
  /// The service that may assume it, such as `eks.amazonaws.com`.
  std::string principal;
};
BOOST_DESCRIBE_STRUCT(RoleSpec, (), (principal))

struct PolicyAttachmentSpec {
  std::string role;
  /// The name of a policy that AWS manages.
  std::string policy;
};
BOOST_DESCRIBE_STRUCT(PolicyAttachmentSpec, (), (role, policy))

struct ProfileMembershipSpec {
  std::string profile;
  std::string role;
};
BOOST_DESCRIBE_STRUCT(ProfileMembershipSpec, (), (profile, role))

Kinds iamKinds();

}  // namespace bivy::aws
