#pragma once

#include "core/lifecycle/context.hpp"

#include <map>
#include <optional>
#include <string>

namespace bivy {

/// Makes the journal's parts ready, or updates them: each after those it needs, and the rest at
/// once.
class Build {
 public:
  explicit Build(LifecycleContext& context) : context_(context) {}

  /// Queues the next calls. New parts get `terms`. Returns true once all are ready.
  bool advance(const Terms& terms);

  /// Returns the error of the first part that has failed for good.
  const std::optional<Error>& failure() const { return failure_; }

  /// Whether a program has left a part half made. The build then starts nothing until `restart`.
  bool interrupted() const { return interrupted_; }
  /// Forgets all progress. No call may be out.
  void restart() {
    progress_.clear();
    interrupted_ = false;
  }

  /// Names the parts under way, with the latest message of each, for a time-out error.
  std::string waitingFor() const;
  /// Returns when the cloud last began an operation of an update.
  Instant latestStep() const { return latestStep_; }

 private:
  struct Progress {
    Backoff backoff;
    /// Rule 4: the unanswered create was looked for, and may be sent again.
    bool mayRepeat = false;
    /// A repeated create has met a conflict, perhaps with the earlier one.
    bool conflicted = false;
    std::string lastMessage;
  };

  void create(const std::string& key, const Terms& terms);
  void onCreate(const std::string& key, const Result<Observation>& outcome);
  void onProgramFailure(const std::string& key, const Error& error);
  void observe(const std::string& key);
  void onAbsent(const std::string& key, Instant readBegan, const std::string& reason);
  void onObserved(const std::string& key, const Observation& seen);
  void update(const std::string& key);
  void onUpdate(const std::string& key, Instant began, const Result<UpdateStep>& outcome);
  void failUpdate(const std::string& key, Error error);
  void takeOutputs(const std::string& key, const Observation& seen);
  void onError(const std::string& key, const Error& error);
  void report(const std::string& key, const std::string& message);
  void failPart(const std::string& key, Error error);

  LifecycleContext& context_;
  std::map<std::string, Progress> progress_;
  std::optional<Error> failure_;
  bool interrupted_ = false;
  Instant latestStep_ = Instant::min();
};

}  // namespace bivy
