#pragma once

// The expiry, hold and labels that a resource should have, given its neighbours.

#include "core/policy/neighbours.hpp"

namespace bivy::policy {

/// The part of its neighbours that a resource's lifecycle needs, which is small enough to keep.
struct Peers {
  struct Expiry {
    Time time;
    /// The clock offset of the resource whose expiry it is.
    std::optional<std::int64_t> clockOffsetSeconds;

    /// Returns the time on the calendar of `status`. Clouds that tell the time agree on it.
    Time onCalendarOf(const Status& status) const;
  };

  /// The names of the dependents that have started.
  std::vector<std::string> dependents;
  /// One of those is not leaving, so waiting for it is no use.
  bool dependentStays = false;
  /// The expiries of its dependencies.
  std::vector<Expiry> expiries;
  /// The names of its dependencies that are to be destroyed.
  std::vector<std::string> dependenciesGoing;
  /// The heartbeat of its run.
  std::optional<Duration> heartbeat;
};

Peers peersOf(const Neighbours& neighbours, Time now);

/// Returns what the marks should say: a dependent never outlives what it depends on.
Terms wantedTerms(const Record& record, const Peers& peers);

/// Whether the resource has started, and its marks say something else.
bool marksOutdated(const Record& record, const Neighbours& neighbours, Time now);

/// A resource may be held only while its dependencies are. This checks both directions.
Verdict checkHold(const Record& record, const Neighbours& neighbours);

}  // namespace bivy::policy
