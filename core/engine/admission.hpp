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
  /// For a new resource whose document names none.
  Ttl defaultTtl = kDefaultTtl;
  /// This process is a `bivy run`, which the resources must not outlive.
  bool startsRun = false;
  /// The uid of a member of the run that they join. They are refused if that run has ended.
  std::optional<std::string> joinsRunOf;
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

/// Refuses if the run that `member` belonged to has ended or died.
Result<> checkRunGoesOn(Store& store, const Record& member);

/// Stores all of the manifests as one batch, or none of them. No marker is set yet.
Admission admit(const Services& services, const std::vector<Manifest>& manifests,
                const CreateOptions& options);

}  // namespace bivy
