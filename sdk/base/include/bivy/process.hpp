#pragma once

#include <bivy/error.hpp>
#include <bivy/file.hpp>
#include <bivy/json.hpp>

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// In `Command::descriptors`, this stands for /dev/null.
inline constexpr int kNullDevice = -1;

/// A program to start. It gets default signal handling. Unless it is `background` or `detached`,
/// it gets SIGTERM when the thread that started it dies.
struct Command {
  /// No shell reads these words. The first is looked for on the PATH of `environment`.
  std::vector<std::string> argv;
  /// These variables are added to our own.
  StringMap environment;
  /// The working directory; ours if empty.
  std::string directory;
  /// The program runs in a process group of its own, with no input, and its output on our stderr.
  /// The whole group is killed if we die.
  bool background = false;
  /// The program runs in a session of its own, outlives us, and has only `descriptors` open.
  bool detached = false;
  /// Our descriptors that become the program's 0, 1, 2 and so on.
  std::vector<int> descriptors;
  /// If set, this file runs in place of `argv[0]`, and is looked for on our own PATH.
  std::string program;
  /// What errors call the program; `argv[0]` if empty.
  std::string name;
  /// For a background program: its group is killed at this time on the boot clock, even if we are
  /// stalled. `Process::postponeKill` moves it.
  std::optional<Duration> killAt;
  /// For a background program: what is left of its group is killed once it has ended.
  bool killsGroupAtEnd = false;
};

/// A started command. Only the thread that started it may use it.
class Process {
 public:
  /// Kills the process if it still runs; a background one with its whole group.
  virtual ~Process() = default;

  /// Returns the exit status as a shell gives it, once the process has ended.
  virtual std::optional<int> poll() = 0;
  virtual pid_t pid() const = 0;

  /// Asks the process to end, with SIGTERM.
  virtual void terminate() {}
  /// Moves `Command::killAt`.
  virtual void postponeKill(Duration /*killAt*/) {}
};

/// Turns what `waitpid` reports into a shell's exit status.
int shellStatus(int waitStatus);

/// Fails as `Transient` if the machine lacks room for a process, and otherwise as `Invalid`.
Result<std::unique_ptr<Process>> startProcess(const Command& command);

/// Starts the command, waits for its end, and returns its exit status.
Result<int> runProcess(const Command& command);

struct CaptureOptions {
  std::string input;
  Duration timeout = 1min;
  std::size_t maxOutputBytes = kMaxFileBytes;
  /// Whether stderr is collected too. Otherwise it goes to ours.
  bool errors = false;
  /// If this returns true, the process is killed as if its time were up.
  std::function<bool()> cancelled;
};

struct Captured {
  int status = 0;
  std::string output;
  std::string errors;
};

/// Runs the command to its end and collects what it prints. A process that exceeds a limit is
/// killed, and the error is `Transient`.
Result<Captured> captureOutput(Command command, const CaptureOptions& options);

}  // namespace bivy
