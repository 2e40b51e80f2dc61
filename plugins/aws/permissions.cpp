#include "plugins/aws/permissions.hpp"

namespace bivy::aws {

std::vector<CheckResult> judgeReads(const std::string& service,
                                    const std::vector<Result<>>& outcomes) {
  const auto check = "reads: " + service;
  std::vector<CheckResult> results;
  for (const auto& outcome : outcomes) {
    if (outcome || isNotFound(outcome.error())) continue;
    const bool denied = outcome.error().class_ == ErrorClass::Denied;
    results.push_back(
        {check, denied ? Severity::Problem : Severity::Warning, outcome.error().summary(),
         denied ? "allow it, as the Read statement of bivy's IAM policy does" : "try again"});
  }
  if (results.empty()) {
    results.push_back({check, Severity::Ok, fmt::format("all {} are allowed", outcomes.size())});
  }
  return results;
}

std::vector<CheckResult> checkIamReads(Session& session) {
  const auto read = [&](const char* action, const char* field) {
    return withoutValue(session.client.query(kIam, action, {{field, kUnusedName}}));
  };
  return judgeReads(
      "IAM", {read("GetRole", "RoleName"), read("ListAttachedRolePolicies", "RoleName"),
              read("ListRolePolicies", "RoleName"), read("ListInstanceProfilesForRole", "RoleName"),
              read("GetInstanceProfile", "InstanceProfileName")});
}

}  // namespace bivy::aws
