#pragma once

#include "agents/kube/controller/reconciler.hpp"
#include "agents/kube/controller/status.hpp"
#include "core/lifecycle/lifecycle.hpp"

namespace bivy::pods {

/// How the Resources of one namespace bear on one of them. The index says who they are, and their
/// dossiers are read anew. So if two leaders each commit and then ask, one at least sees the other.
class Neighbours {
 public:
  Neighbours(const Context& context, kube::Key key) : context_(context), key_(std::move(key)) {}

  struct Obstacle {
    Remark remark;
    /// Waiting will not help.
    bool fatal = false;
  };
  /// What keeps a create from starting.
  Result<std::optional<Obstacle>> obstacleTo(const Revision& revision) const;

  /// The live ones that depend on it.
  Result<std::vector<Dossier>> dependents() const;

  /// Why it may not be held, or with `hold` false, why it must stay so.
  Result<std::optional<Remark>> objectionTo(bool hold,
                                            const std::vector<std::string>& dependsOn) const;

  /// The expiry, hold and labels that its agent would put on the marks.
  Result<Terms> termsFor(const Record& record, Time now) const;

  /// Of these, and of all that they depend on.
  std::vector<std::string> uidsOf(const std::vector<std::string>& dependsOn) const;

 private:
  Result<std::optional<Dossier>> liveDossierOf(const std::string& name) const;

  const Context& context_;
  kube::Key key_;
};

}  // namespace bivy::pods
