#pragma once

// What users see of a record: the status, Events, and the Secret with the outputs.

#include "agents/kube/controller/resource_object.hpp"
#include "agents/kube/stored_record.hpp"

namespace bivy::pods {

/// The reason and message of a condition.
struct Cause {
  enum class Report { Warning, Normal, None };

  std::string reason;
  std::string message;
  /// The type of the Event that reports it.
  Report report = Report::Warning;
};

/// What the controller has found out that no record says.
struct Conditions {
  std::optional<Cause> waiting;
  /// Before the marker: it cannot start as things are.
  std::optional<Cause> failed;
  std::optional<Cause> blocked;
  /// Some of the spec is not being applied.
  std::optional<Cause> refused;
  bool outputsBlocked = false;
  /// No work for the current spec is outstanding.
  bool settled = true;
  /// A failure is about to be tried again.
  bool resuming = false;
  std::optional<std::string> job;
};

/// `record` is null before the marker.
ResourceStatus statusOf(const ResourceObject& resource, const StoredRecord* stored,
                        const Conditions& given, Time now);

std::string describe(const std::vector<Blocker>& blockers);

/// Fails as `Conflict` if a Secret that is not bivy's has the name.
Result<> writeOutputs(const kube::Client& client, const ResourceObject& resource,
                      const JsonObject& outputs);

/// Posts Events about one resource. One with the same id is posted only once. They are a courtesy,
/// so a failure is only logged.
class Recorder {
 public:
  /// Where its namespace takes no more, they are about `record` instead.
  Recorder(const kube::Client& client, kube::Metadata resource, kube::Key stored)
      : client_(client), resource_(std::move(resource)), stored_(std::move(stored)) {}

  void warn(const Cause& cause, Time now) const;
  /// The record's events after the first `posted`.
  void forward(const StoredRecord& stored, std::int64_t posted) const;

 private:
  void post(const std::string& id, bool warning, const Cause& cause, Time time) const;

  const kube::Client& client_;
  kube::Metadata resource_;
  kube::Key stored_;
};

}  // namespace bivy::pods
