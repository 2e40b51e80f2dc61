#pragma once

// What follows for a resource from the time and from its neighbours, with nobody asking.

#include "core/policy/neighbours.hpp"

namespace bivy::policy {

/// What some worker has to do for a resource.
enum class Work {
  None,
  RewriteMarks,
  Create,
  Remove,  ///< A destroy, a release or an abandonment.
};

Work workFor(const Record& record, const Neighbours& neighbours, Time now);

/// Returns how the run of a resource has ended, or nothing if it goes on or may be going on.
std::optional<GroupOutcome> runOutcome(const Neighbours& neighbours);

/// Whether `other` is in the batch or the run of `neighbours`, and that group has ended.
bool endsWith(const Record& other, const Neighbours& neighbours);

struct Decision {
  /// The requests as they should be now, if that is not how they are stored.
  std::optional<Requests> requests;
  /// How soon time alone changes the decision.
  std::optional<Duration> requeueAfter;
};

/// Applies expiry, rollback and the end of a run to a live record. One decision may allow the next,
/// so after a change the caller asks again for the record's dependencies and dependents.
///
/// `cloudNow` is for a caller that has just heard the cloud's time. Without it, the record's own
/// clock offset is used.
Decision decide(const Record& record, const Neighbours& neighbours, Time now,
                std::optional<Time> cloudNow = std::nullopt);

}  // namespace bivy::policy
