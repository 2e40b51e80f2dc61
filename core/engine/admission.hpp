#pragma once

#include "core/engine/apply_policy.hpp"
#include "core/engine/preview.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy {

enum class RunRole {
  None,
  Owner,    ///< This process is a `bivy run`, which the resources must not outlive.
  Command,  ///< This process is part of a run's command, and is refused once the run has ended.
};

struct CreateOptions {
  bool keepOnFailure = false;
  bool replace = false;
  /// The working directory of the hooks.
  std::string directory;
  /// The ttl of a new resource whose document names none.
  Ttl defaultTtl = kDefaultTtl;
  /// The agent may choose the batch's id and annotations. An empty id is drawn at random.
  Group batch;
  RunRole runRole = RunRole::None;
  /// For a run that starts here.
  std::optional<Duration> heartbeat;
  /// Others may depend on what this process is still creating.
  CreatesHere createsHere;
  /// A new resource gets this origin.
  std::optional<Origin> origin;
};

/// At most one of these is filled.
struct Admission {
  /// The resources are stored, leased to this process, and in dependency order.
  std::vector<Record> admitted;
  Problems problems;
  /// Another process is at work on these. Ask again later.
  std::vector<Record> busy;
  /// Earlier lives of these names have expired or are half rolled back. Destroy them, and ask
  /// again.
  std::vector<Record> leftovers;
};

/// Returns the run that owns a namespace, or refuses if there is none or it has ended or died.
Result<Group> liveRunOf(Store& store, const std::string& namespaceName);

/// Stores all of the manifests as one batch, or none of them. No marker is set yet.
Admission admit(const Services& services, const std::vector<Manifest>& manifests,
                const CreateOptions& options);

}  // namespace bivy
