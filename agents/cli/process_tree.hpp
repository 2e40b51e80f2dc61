#pragma once

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// A process that has this variable set, with all below it, is no part of a command's tree.
inline constexpr const char* kDetachedVariable = "BIVY_DETACHED";

/// Starts the command of a `bivy run`, and returns its supervisor. That exits with the command's
/// status once every process that the command started has ended.
///
/// The supervisor is a `bivy supervise`, which adopts orphans and passes signals on to all. It ends
/// the tree when the command exits or this process dies, and keeps `guardianPipe` open until then.
/// Process groups stay as they are, so the terminal and job control work as they do without bivy.
Result<std::unique_ptr<Process>> startTree(Runtime& runtime, Command command, int guardianPipe);

/// Passes signals on to the tree, and calls `step` until it has ended. Returns the exit status.
int awaitTree(Process& supervisor, const std::function<void()>& step);

/// Has the supervisor send SIGTERM now, and SIGKILL ten seconds later.
void endTree(const Process& supervisor);

}  // namespace bivy::cli
