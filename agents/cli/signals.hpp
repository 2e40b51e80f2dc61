#pragma once

// The first SIGINT, SIGTERM or SIGHUP asks a command to stop; the second ends the process.

#include <sys/types.h>

#include <string>

namespace bivy::cli::signals {

/// Starts to catch those signals. The second one prints `message` and exits with `status`.
void catchInterrupts(std::string message, int status);

bool interrupted();

/// While `pid` is not 0, the signals are passed on to it instead, however many come. Each goes as
/// the value of a SIGRTMIN, which cannot merge with a signal that its whole process group has got.
void forwardTo(pid_t pid);
void forward(pid_t pid, int number);

}  // namespace bivy::cli::signals
