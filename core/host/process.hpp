#pragma once

#include <bivy/error.hpp>
#include <bivy/json.hpp>

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

struct Command {
  /// No shell reads it. The program is looked for on the PATH that it gets.
  std::vector<std::string> argv;
  /// On top of our own environment.
  StringMap environment;
  /// Empty: ours.
  std::string directory;
  /// In a process group of its own, with no input, and its output on our stderr.
  bool background = false;
};

/// A started command, for the thread that started it.
class Process {
 public:
  /// If it is still running, it is killed; in the background, with its whole group.
  virtual ~Process() = default;

  /// Its exit status as a shell gives it, once it has ended.
  virtual std::optional<int> poll() = 0;
  virtual pid_t pid() const = 0;
};

/// What `waitpid` reports, as a shell's exit status.
int shellStatus(int waitStatus);

/// Our own environment with `added` on top, as `NAME=VALUE`.
std::vector<std::string> environmentWith(const StringMap& added);

/// `words` as exec takes them, with a null at the end.
std::vector<char*> pointersTo(std::vector<std::string>& words);

/// If this process dies, a background command is killed with its group, and another is asked to
/// end.
Result<std::unique_ptr<Process>> startProcess(const Command& command);

}  // namespace bivy
