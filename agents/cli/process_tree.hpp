#pragma once

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// A process that has this variable set, with all below it, is no part of a command's tree.
inline constexpr const char* kDetachedVariable = "BIVY_DETACHED";

/// The command of a `bivy run`, and every process that it starts.
///
/// A `bivy supervise` between the two adopts orphans and passes signals on to all. It ends the tree
/// when the command exits or this process dies. Process groups stay as they are, so the terminal
/// and job control work as they do without bivy.
class ProcessTree {
 public:
  /// The descriptor `guardianPipe` stays open until the tree has ended, even if this process dies.
  static Result<ProcessTree> start(Runtime& runtime, Command command, int guardianPipe);

  /// Returns the command's exit status, once its whole tree has ended.
  std::optional<int> poll() { return supervisor_->poll(); }
  /// Returns the supervisor's pid, for `signals::forwardTo`.
  pid_t pid() const { return supervisor_->pid(); }
  /// Sends SIGTERM now, and SIGKILL ten seconds later.
  void end() const;

 private:
  explicit ProcessTree(std::unique_ptr<Process> supervisor) : supervisor_(std::move(supervisor)) {}

  std::unique_ptr<Process> supervisor_;
};

}  // namespace bivy::cli
