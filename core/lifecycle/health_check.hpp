#pragma once

#include "core/lifecycle/context.hpp"

namespace bivy {

inline bool isGone(Presence seen) { return seen == Presence::Absent || seen == Presence::Foreign; }

/// True for what a part that was ready shows when it has to be made again.
inline bool isLost(Presence seen) { return seen != Presence::Ready && seen != Presence::Pending; }

/// Asks the cloud whether the parts that an earlier create made are still there and alive.
class HealthCheck {
 public:
  explicit HealthCheck(LifecycleContext& context) : context_(context) {}

  /// Asks for whatever can be read now. True once every part has been seen.
  bool advance();

  /// Set if a part cannot be read.
  const std::optional<Error>& failure() const { return failure_; }
  /// By key: why each part that has to be made again is lost.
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
