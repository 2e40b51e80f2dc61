#pragma once

#include "core/lifecycle/context.hpp"

namespace bivy {

inline bool isGone(Presence seen) { return seen == Presence::Absent || seen == Presence::Foreign; }

/// Whether a part that was ready has to be made again, given what the cloud shows now.
inline bool isLost(Presence seen) { return seen != Presence::Ready && seen != Presence::Pending; }

/// Asks the cloud whether the parts that an earlier create made are still there and alive.
class HealthCheck {
 public:
  explicit HealthCheck(LifecycleContext& context) : context_(context) {}

  /// Queues the next reads. Returns true once every part has been seen.
  bool advance();

  /// Returns the error of a part that cannot be read.
  const std::optional<Error>& failure() const { return failure_; }
  /// Returns the parts that have to be made again, by key, each with the reason.
  StringMap losses() const;
  /// Records the losses, so that a comparison with the plan replaces those parts.
  void applyTo(Journal& journal) const;

 private:
  struct Progress {
    Backoff backoff;
    std::optional<Observation> seen;
  };

  void onStatus(const std::string& key, Instant began, const Result<Observation>& outcome);

  LifecycleContext& context_;
  std::map<std::string, Progress> progress_;
  std::optional<Error> failure_;
};

}  // namespace bivy
