#pragma once

#include "plugins/aws/iam.hpp"

namespace bivy::eks {

inline constexpr const char* kPathlessRole = "role-arn";

struct PathlessRoleSpec {
  aws::RoleRef role;
};
BOOST_DESCRIBE_STRUCT(PathlessRoleSpec, (), (role))

/// Gives a role's ARN without its path as the output `arn`, for a cluster that goes by aws-auth. It
/// makes no call, as a plan cannot know the ARN of its own role.
class PathlessRole final : public aws::Link<PathlessRoleSpec> {
  KindInfo info() const override { return {kPathlessRole}; }

  Result<Observation> create(aws::Session& session, const PathlessRoleSpec& spec,
                             const CreateRequest& request) const override {
    return status(session, spec, {request});
  }

  Result<Observation> status(aws::Session& /*session*/, const PathlessRoleSpec& spec,
                             const StatusRequest& request) const override {
    const auto whole = spec.role.arn(request);
    const auto arn = aws::joinId(aws::splitId(whole).first, aws::nameInArn(whole));
    return Observation{Presence::Ready, aws::joinId(request.mark.part, arn), {{"arn", arn}}};
  }

  /// Nothing was made, so nothing is in doubt.
  Result<Removal> destroy(aws::Session& /*session*/,
                          const DestroyRequest& /*request*/) const override {
    return sdk::removed();
  }
};

}  // namespace bivy::eks
