#pragma once

// What users see of a dossier: the status, Events, and the Secret with the outputs.

#include "agents/kube/controller/subject.hpp"
#include "agents/kube/dossier.hpp"

namespace bivy::pods {

/// The reason and message of a condition.
struct Remark {
  std::string reason;
  std::string message;
};

/// What the controller has found out that no dossier says.
struct Remarks {
  std::optional<Remark> waiting;
  /// Before the marker: it cannot start as things are.
  std::optional<Remark> failed;
  std::optional<Remark> blocked;
  /// Some of the spec is not being applied.
  std::optional<Remark> refused;
  /// No work for the current spec is outstanding.
  bool settled = true;
  /// A failure is about to be tried again.
  bool resuming = false;
  std::optional<std::string> job;
};

/// `dossier` is null before the marker.
Shown statusOf(const Subject& subject, const Dossier* dossier, const Remarks& given, Time now);

std::string describe(const std::vector<Blocker>& blockers);

/// Fails as `Conflict` if a Secret that is not bivy's has the name.
Result<> writeOutputs(const kube::Client& client, const Subject& subject,
                      const JsonObject& outputs);

/// Posts Events about one resource. One with the same id is posted only once. They are a courtesy,
/// so a failure is only logged.
class Recorder {
 public:
  /// Where its namespace takes no more, they are about `dossier` instead.
  Recorder(const kube::Client& client, kube::Metadata resource, kube::Key dossier)
      : client_(client), resource_(std::move(resource)), dossier_(std::move(dossier)) {}

  void warn(const Remark& remark, Time now) const;
  /// The dossier's events after the first `posted`.
  void forward(const Dossier& dossier, std::int64_t posted) const;

 private:
  void post(const std::string& id, bool warning, const Remark& remark, Time time) const;

  const kube::Client& client_;
  kube::Metadata resource_;
  kube::Key dossier_;
};

}  // namespace bivy::pods
