#pragma once

// What users see of a record: the status, Events, and the Secret with the outputs.

#include "agents/kube/controller/resource_object.hpp"
#include "agents/kube/stored_record.hpp"

namespace bivy::pods {

/// The findings of one reconciliation that are not in the record.
struct Conditions {
  std::optional<Cause> waiting;
  /// Why a Resource that has no record yet cannot start.
  std::optional<Cause> failed;
  std::optional<Cause> blocked;
  /// Why a part of the spec is not being applied.
  std::optional<Cause> refused;
  bool outputsBlocked = false;
  /// No work for the current spec is outstanding.
  bool settled = true;
  /// A failure is about to be tried again.
  bool resuming = false;
  std::optional<std::string> job;
};

/// `stored` is null until the Resource is admitted.
ResourceStatus statusOf(const ResourceObject& resource, const StoredRecord* stored,
                        Conditions conditions, Time now);

std::string describe(const std::vector<Blocker>& blockers);

/// Fails as `Conflict` if a Secret without the annotations of `metadata` has the name.
Result<> writeOutputs(const kube::Client& client, const kube::Metadata& metadata,
                      const JsonObject& outputs);

/// Posts Events about one resource, each id once. Nothing depends on them, so failures are logged.
class Recorder {
 public:
  /// If the Resource's namespace takes no more Events, they are about the record's Secret instead.
  Recorder(const kube::Client& client, kube::Metadata resource, kube::Key recordKey)
      : client_(client), resource_(std::move(resource)), recordKey_(std::move(recordKey)) {}

  void warn(const Cause& cause, Time now) const;
  /// Posts the record's events that come after the first `posted`.
  void forward(const StoredRecord& stored, std::int64_t posted) const;

 private:
  void post(const std::string& id, bool warning, const Cause& cause, Time time) const;

  const kube::Client& client_;
  kube::Metadata resource_;
  kube::Key recordKey_;
};

}  // namespace bivy::pods
