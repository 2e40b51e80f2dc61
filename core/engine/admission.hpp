#pragma once

#include "core/engine/preview.hpp"
#include "core/engine/services.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy {

struct CreateOptions {
  bool keepOnFailure = false;
  bool replace = false;
  /// Where hooks are to run.
  std::string directory;
  /// The `bivy run` that the resources must not outlive.
  std::optional<WorkerId> run;
  /// They expire this soon unless `beat` is called.
  std::optional<Duration> heartbeat;
  /// Whether this process is creating that uid already, so that others may depend on it.
  std::function<bool(const std::string&)> underWay;
};

/// At most one of these is filled.
struct Admission {
  /// Stored, leased to this process, and in dependency order.
  std::vector<std::string> uids;
  Problems problems;
  /// Another process is at work on these. Ask again later.
  std::vector<Record> busy;
  /// Earlier lives of these names, expired or half rolled back. Destroy them, and ask again.
  std::vector<Record> leftovers;
};

/// Stores all of the manifests as one batch, or none of them. No marker is set yet.
Admission admit(const Services& services, const std::vector<Manifest>& manifests,
                const CreateOptions& options);

}  // namespace bivy
