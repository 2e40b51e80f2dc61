#pragma once

#include "core/lifecycle/context.hpp"
#include "core/model/record.hpp"

namespace bivy {

/// Runs a resource's `preDestroy` hooks in turn.
class HookRunner {
 public:
  /// `done` names the hooks that need not run again. The arguments must outlive the runner.
  HookRunner(LifecycleContext& context, const Record& record, std::vector<std::string>& done)
      : context_(context), record_(record), done_(done) {}

  /// Starts the next hook, if none is running. Returns true once all are done.
  bool advance();

  /// Returns the hook with `onError: block` that has failed, if any.
  const std::optional<Blocker>& blocker() const { return blocker_; }

 private:
  bool skip(const Hook& hook);
  void onEnd(const Hook& hook, const Result<HookRequest::Reply>& outcome);

  LifecycleContext& context_;
  const Record& record_;
  std::vector<std::string>& done_;
  bool running_ = false;
  std::optional<Blocker> blocker_;
};

/// Runs a resource's `postCreate` hooks in turn, and records each that has succeeded.
class PostCreateRunner {
 public:
  /// The arguments must outlive the runner.
  PostCreateRunner(LifecycleContext& context, Record& record)
      : context_(context), record_(record) {}

  /// Whether a hook has yet to succeed on the parts that the journal has now.
  bool pending() const;

  /// Starts the next hook, if none is running. Call it only while all parts are ready.
  void advance();

  /// The name of the hook that is running, if one is.
  const std::optional<std::string>& running() const { return running_; }
  /// The code is `kProgramsRefused` if the hooks may not run here.
  std::optional<Error> failure() const;

 private:
  LifecycleContext& context_;
  Record& record_;
  std::optional<std::string> running_;
  std::optional<Error> failure_;
};

}  // namespace bivy
