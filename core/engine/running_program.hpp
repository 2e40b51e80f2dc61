#pragma once

#include "core/engine/leased_process.hpp"

#include <bivy/host.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// A provider's program that has started. Nothing here waits for it.
class RunningProgram {
 public:
  /// What has happened since the last `poll`.
  struct News {
    /// Lines of progress, without secrets.
    std::vector<std::string> lines;
    /// The new content of `Program::stateFile`.
    std::optional<Json> state;
    /// This is set once the program and all of its process group are dead.
    std::optional<Result<ProgramResult>> result;
  };

  /// `environment` lies under the program's own. It is killed at `leaseEnd`, if there is one.
  static Result<RunningProgram> start(Runtime& runtime, const Program& program,
                                      StringMap environment, std::optional<Instant> leaseEnd);

  /// Call this often, since the program blocks while its pipes are full.
  News poll(Instant now, std::optional<Instant> leaseEnd);

  /// Sends SIGTERM, which lets the program save its state, and later SIGKILL.
  void interrupt(Instant now);

 private:
  RunningProgram() = default;

  void readPipes(Instant now);
  void stop(Instant now, Error why);
  Result<ProgramResult> resultOf(LeasedProcess::Exit exit);
  void takeLines(std::string& text, bool ended, std::vector<std::string>& lines);
  std::optional<Json> readState(bool ended);

  Program program_;
  std::optional<LeasedProcess> process_;
  Fd outputPipe_;
  Fd errorPipe_;
  /// What it has printed, less what has been reported.
  std::string output_;
  std::string errors_;
  std::string errorTail_;
  std::size_t linesReported_ = 0;
  Instant nextReport_;
  std::filesystem::file_time_type stateWrittenAt_;

  std::optional<Instant> timeoutAt_;
  /// Why it has been told to stop, and when it is killed.
  std::optional<Error> stopped_;
  Instant killAt_;
};

}  // namespace bivy
