#pragma once

#include "core/lifecycle/context.hpp"

#include <optional>

namespace bivy {

/// Returns text such as `account 123456789012, partition aws, region us-west-2`.
std::string describeIdentity(const StringMap& identity);

/// Refuses a scope that is not the recorded one, where silence would prove nothing.
Result<> checkIdentity(const Scope& recorded, const Scope& reached);

/// Finds where the credentials lead, and makes that the context's scope if it is the one recorded.
class ScopeCheck {
 public:
  explicit ScopeCheck(LifecycleContext& context) : context_(context) {}

  /// Returns true once the context has its scope. `access` adds to the recorded access.
  bool advance(const std::optional<Scope>& recorded, StringMap access = {});

  const std::optional<Error>& failure() const { return failure_; }

 private:
  LifecycleContext& context_;
  Backoff backoff_;
  bool confirmed_ = false;
  std::optional<Error> failure_;
};

}  // namespace bivy
