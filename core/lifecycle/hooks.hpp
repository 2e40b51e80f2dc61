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

}  // namespace bivy
