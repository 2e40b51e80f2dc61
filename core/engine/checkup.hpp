#pragma once

#include "core/host/provider.hpp"
#include "core/host/runtime.hpp"

#include <vector>

namespace bivy {

struct Checkup {
  /// The credentials lead somewhere. Otherwise the only result is the one that says why not.
  bool reached = false;
  /// It is a cloud, as opposed to this machine.
  bool remote = false;
  std::vector<CheckResult> results;
};

/// Checks what a first run with `provider` needs: credentials, clock, listings, and whatever the
/// provider checks itself. No call may change anything.
Checkup checkProvider(Provider& provider, const StringMap& access, Runtime& runtime);

}  // namespace bivy
