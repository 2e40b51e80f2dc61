#pragma once

#include "core/lifecycle/agenda.hpp"
#include "core/model/journal.hpp"
#include "core/model/text.hpp"

#include <string>
#include <vector>

namespace bivy {

/// The `Unlisted::kind` of a listing that failed as a whole.
inline constexpr const char* kEverything = "everything";

/// The state that the stages of one resource's lifecycle, or of one sweep, share.
struct LifecycleContext {
  Agenda agenda;
  Journal journal;
  Scope scope;
  std::vector<KindInfo> kinds;
  Duration settle{};
  Random random;
  /// The record is in a copy of the store that made it.
  bool copied = false;
  bool mayRunHooks = true;
  /// See `Description::handsOutMark`.
  bool handsOutMark = false;
  /// The folder that relative paths in the config start from.
  std::string directory;
  /// When the resource began, once it has a scope.
  std::optional<Time> startedAt;
  /// See `DestroyRequest::fieldsGoing`.
  std::vector<std::string> fieldsGoing;
  /// What the marks are to say of the resource's origin, once it has a scope.
  std::optional<Origin> origin;

  /// A kind that the provider did not describe gets the cautious defaults.
  KindInfo kindOf(const Part& part) const;

  /// Returns the request that `create`, `status` and `update` share.
  PartRequest requestFor(const Part& part) const;

  /// Returns the request that lists the resource whose journal this is.
  DiscoverRequest listingOf(const std::string& uid, Time since) const;
};

/// Decides when the next call about one thing may be sent, with polling and exponential backoff.
class Backoff {
 public:
  /// Returns true if no call is in flight, the agenda has room, and the wait is over.
  bool ready(LifecycleContext& context) const;
  bool started() const { return since_.has_value(); }
  int failures() const { return failures_; }

  void begin(const LifecycleContext& context);
  /// Allows the next call at `at`.
  void resume(Instant at = {}) {
    busy_ = false;
    notBefore_ = at;
  }
  /// Looks again after a share of the time waited so far, so that little is lost when the wait
  /// ends, however long it was; but no later than `latest`.
  void poll(const LifecycleContext& context, Duration typicalTime, Instant latest = Instant::max());
  /// Waits twice as long after each failure in a row, with jitter.
  void backOff(const LifecycleContext& context, const Error& error);

 private:
  bool busy_ = false;
  int failures_ = 0;
  std::optional<Instant> since_;
  Instant notBefore_;
};

}  // namespace bivy
