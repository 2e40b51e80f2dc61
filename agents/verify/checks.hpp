#pragma once

// Each check throws a Violation at the first rule that it finds broken.

#include "agents/verify/test_resource.hpp"

#include <string>
#include <vector>

namespace bivy::verify {

/// What a check that found no fault has to add.
struct CheckNote {
  std::string text;
  /// The check could not do all that it is meant to.
  bool incomplete = false;
};

/// A check with no injected fault. All basic checks share one resource.
struct BasicCheck {
  const char* name;
  CheckNote (*run)(TestResource& resource);
};

/// Returns the basic checks in order: they create the resource, inspect and perhaps update it, and
/// destroy it.
std::vector<BasicCheck> basicChecks(bool hasChangedFile);

/// A check that creates and removes a resource of its own, under faults.
struct FaultCheck {
  /// The checks of one family differ only in their part.
  std::string family;
  FaultPlan faults;
  bool losesState = false;

  std::string name() const { return faults.part.empty() ? family : family + ':' + faults.part; }
  void run(TestResource& resource) const;
};

/// Returns every fault check for a plan whose parts have these keys.
std::vector<FaultCheck> faultChecksFor(const std::vector<std::string>& parts);

}  // namespace bivy::verify
