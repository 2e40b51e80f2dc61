#pragma once

// Asks AWS, before anything is made, whether it would refuse a plan.

#include "plugins/aws/session.hpp"

namespace bivy::aws {

/// Collects the outcome of the checks of one plan.
class Checks {
 public:
  using Check = std::function<Result<>()>;
  /// Whether a part of an earlier plan is still in the cloud as this plan has it.
  using IsUnchanged = std::function<Result<bool>(const std::string& part)>;

  /// What a first create does about a read that may work later.
  enum class OnOutage {
    Warn,
    Repeat,  ///< The check makes a choice that lasts, which a passing fault must not decide.
  };

  /// The checks get a session of their own, in which a repeated read costs no call.
  Checks(Session of, const PlanRequest& forRequest, IsUnchanged isUnchanged);

  /// Runs a check of the config at `field`, which `part` is made from. The check objects by
  /// returning an `Invalid` or `Quota` error that has no code of AWS's. That fails the plan, unless
  /// the part exists unchanged. Any other error is a failed read, and becomes a warning.
  void run(const std::string& part, const std::string& field, const Check& check,
           OnOutage onOutage = OnOutage::Warn);

  void warn(std::string_view field, std::string_view message);

  /// Returns the first refusal, or else the plan with the warnings.
  Result<Plan> finish(Plan plan) const;

  Session session;
  const PlanRequest& request;

 private:
  void addWarning(std::string warning);

  IsUnchanged isUnchanged_;
  std::optional<Error> failure_;
  std::vector<std::string> warnings_;
};

/// Returns the error with which a check says that AWS would refuse its field.
template <class... Args>
Failure objection(fmt::format_string<Args...> format, Args&&... args) {
  return refuse(ErrorClass::Invalid, format, std::forward<Args>(args)...);
}

/// The parts of `arn:partition:service:region:account:resource`. Missing ones are empty.
struct Arn {
  explicit Arn(std::string_view text);

  std::string partition;
  std::string service;
  std::string region;
  std::string account;
  std::string resource;
};

}  // namespace bivy::aws
