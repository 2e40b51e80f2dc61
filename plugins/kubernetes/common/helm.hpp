#pragma once

// Short runs of helm that change nothing, as a plan or `bivy doctor` needs them.

#include <bivy/host.hpp>
#include <bivy/messages.hpp>

namespace bivy::kubernetes {

/// What a provider needs of helm. The texts complete its errors.
struct HelmNeed {
  /// Such as `installing Karpenter`.
  std::string purpose;
  std::pair<int, int> oldestVersion;
  /// What an older helm cannot do.
  std::string feature;
  /// Who can do without helm.
  std::string exemption;
};

/// Returns what helm prints. If helm fails, the error is of class `Invalid` and has helm's
/// complaint as its message.
Result<std::string> runHelm(Host& host, const HelmNeed& need, std::vector<std::string> arguments,
                            std::string input = {}, Duration timeout = 3min);

/// Returns what a failed helm has printed, as one line.
std::string complaintIn(std::string errors);

/// Checks that the helm on the PATH is new enough. It fetches nothing.
CheckResult checkHelm(Host& host, const HelmNeed& need);

}  // namespace bivy::kubernetes
