#pragma once

#include "core/lifecycle/site.hpp"

#include <optional>

namespace bivy {

/// Such as `account 123456789012, partition aws, region us-west-2`.
std::string describeIdentity(const StringMap& identity);

/// Refuses a scope that is not the recorded one, where silence would prove nothing.
Result<> checkIdentity(const Scope& recorded, const Scope& reached);

/// Finds where the credentials lead, and makes that the site's scope if it is the one recorded.
class ScopeCheck {
 public:
  explicit ScopeCheck(Site& site) : site_(site) {}

  /// True once the site has its scope. `access` adds to the recorded one.
  bool advance(const std::optional<Scope>& recorded, StringMap access = {});

  const std::optional<Error>& failure() const { return failure_; }

 private:
  Site& site_;
  Pace pace_;
  bool confirmed_ = false;
  std::optional<Error> failure_;
};

}  // namespace bivy
