#pragma once

#include "agents/kube/controller/reconciler.hpp"
#include "agents/kube/controller/status.hpp"
#include "core/policy/neighbours.hpp"

namespace bivy::pods {

/// Reads one Resource's neighbours for core/policy. The index says who they are, and their records
/// are read anew. So if two leaders each commit and then read, one at least sees the other.
class NeighbourReader {
 public:
  NeighbourReader(const Context& context, kube::Key key)
      : context_(context), key_(std::move(key)) {}

  /// Each dependent costs a request, so these neighbours leave them out.
  Result<policy::Neighbours> dependencies(const Record& record) const;
  Result<std::vector<Record>> dependents() const;
  /// Reads the side that `policy::checkHold` looks at, and asks it.
  Result<policy::Verdict> checkHold(const Record& record) const;

  struct Obstacle {
    Cause cause;
    /// Waiting will not remove the obstacle.
    bool fatal = false;
  };
  /// Returns what keeps the create of `document` from starting.
  Result<std::optional<Obstacle>> obstacleTo(const Resource& document) const;

  /// Returns the uids of the named Resources, and of all that they depend on.
  Uids uidsOf(const std::vector<std::string>& dependsOn) const;

 private:
  Result<std::optional<StoredRecord>> liveRecordOf(const std::string& name) const;

  const Context& context_;
  kube::Key key_;
};

/// Returns the condition for a refusal. The command line's advice does not apply here.
Cause toCause(const policy::Objection& objection);

}  // namespace bivy::pods
