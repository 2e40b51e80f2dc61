#include "core/engine/running_program.hpp"

#include "core/host/log.hpp"

#include <boost/locale/encoding_utf.hpp>

#include <fcntl.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>

namespace bivy {
namespace {

/// Each report is a commit, which in a bucket is a request.
constexpr Duration kReportInterval = 1s;
/// A program has this long between SIGTERM and SIGKILL.
constexpr Duration kGrace = 10s;
constexpr int kKilled = 128 + SIGKILL;

constexpr std::size_t kPipeBytes = 1 << 20;
constexpr std::size_t kMostCapturedBytes = 256 << 20;
constexpr std::size_t kMostUnreportedBytes = 64 << 10;
constexpr std::size_t kErrorTailBytes = 16 << 10;
constexpr std::size_t kLongestLine = 500;
/// Lines become stored events. Past this many, a report has only its last line.
constexpr std::size_t kMostLines = 1000;

/// Keeps the end for reading in `reader`, and returns the other.
Result<Fd> openPipe(Fd& reader) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    return refuse(ErrorClass::Transient, "cannot make a pipe: {}", std::strerror(errno));
  }
  reader = Fd(ends[0]);
  ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  ::fcntl(reader.get(), F_SETPIPE_SZ, kPipeBytes);
  return Fd(ends[1]);
}

std::string readAvailable(const Fd& pipe) {
  std::string text;
  std::array<char, 16384> piece{};
  while (text.size() < kPipeBytes) {
    const auto count = ::read(pipe.get(), piece.data(), piece.size());
    if (count <= 0) break;
    text.append(piece.data(), count);
  }
  return text;
}

/// Drops whole lines, since the rest of a line that is cut may be half a secret.
void keepTail(std::string& text, std::size_t size) {
  if (text.size() > size) text.erase(0, text.find('\n', text.size() - size));
}

std::string asUtf8(const std::string& bytes) {
  return boost::locale::conv::utf_to_utf<char>(bytes);
}

}  // namespace

Result<RunningProgram> RunningProgram::start(Runtime& runtime, const Program& program,
                                             StringMap environment,
                                             std::optional<Instant> leaseEnd) {
  const auto now = runtime.now().boot;
  if (leaseEnd && *leaseEnd <= now) {
    return refuse(ErrorClass::Transient, "{} was not started, as the lease has lapsed",
                  program.name);
  }
  RunningProgram running;
  running.program_ = program;
  running.leaseEnd_ = leaseEnd;
  if (program.timeout) running.timeoutAt_ = now + *program.timeout;
  const auto output = BIVY_TRY(openPipe(running.outputPipe_));
  const auto errors = BIVY_TRY(openPipe(running.errorPipe_));
  for (const auto& [name, value] : program.environment) environment[name] = value;

  Command command{.argv = program.argv,
                  .environment = std::move(environment),
                  .directory = program.directory,
                  .background = true,
                  .descriptors = {kNullDevice, output.get(), errors.get()},
                  .killsGroupAtEnd = true};
  if (leaseEnd) command.killAt = leaseEnd->time_since_epoch();
  running.process_ = BIVY_TRY(runtime.start(command));
  return running;
}

void RunningProgram::interrupt(Instant now) {
  stop(now, {ErrorClass::Transient, program_.name + " was interrupted"});
}

void RunningProgram::stop(Instant now, Error why) {
  if (stopped_) return;
  stopped_ = std::move(why);
  killAt_ = now + kGrace;
  process_->terminate();
}

RunningProgram::News RunningProgram::poll(Instant now, std::optional<Instant> leaseEnd) {
  if (timeoutAt_ && program_.timeout && now >= *timeoutAt_) {
    stop(now, {ErrorClass::Fatal, fmt::format("{} has not ended within {}", program_.name,
                                              formatDuration(*program_.timeout))});
  }
  auto status = process_->poll();
  // A lease that has been renewed too late does not save the program from its watchdog.
  if (!status && ((stopped_ && now >= killAt_) || (leaseEnd_ && now >= *leaseEnd_)))
    status = kKilled;
  readPipes(now);
  if (!status && leaseEnd) {
    process_->postponeKill(leaseEnd->time_since_epoch());
    leaseEnd_ = leaseEnd;
  }
  if (!status && now < nextReport_) return {};
  nextReport_ = now + kReportInterval;

  News news;
  if (status) {
    process_.reset();
    news.result = resultOf(*status, now);
  }
  if (!program_.capture) takeLines(output_, status.has_value(), news.lines);
  takeLines(errors_, status.has_value(), news.lines);
  news.state = readState(status.has_value());
  return news;
}

void RunningProgram::readPipes(Instant now) {
  const auto errors = readAvailable(errorPipe_);
  keepTail(errors_ += errors, kMostUnreportedBytes);
  keepTail(errorTail_ += errors, kErrorTailBytes);
  output_ += readAvailable(outputPipe_);
  if (!program_.capture) keepTail(output_, kMostUnreportedBytes);
  if (output_.size() <= kMostCapturedBytes) return;
  output_.clear();
  stop(now, {ErrorClass::Fatal,
             fmt::format("{} has printed over {} bytes", program_.name, kMostCapturedBytes)});
}

Result<ProgramResult> RunningProgram::resultOf(int status, Instant now) {
  if (stopped_) return Failure(*stopped_);
  if (status == kKilled && leaseEnd_ && *leaseEnd_ <= now) {
    return fail(ErrorClass::Transient, "{} was killed, as the lease had lapsed", program_.name);
  }
  return ProgramResult{status, program_.capture ? std::move(output_) : "",
                       asUtf8(redact(errorTail_))};
}

void RunningProgram::takeLines(std::string& text, bool ended, std::vector<std::string>& lines) {
  const auto length = ended ? text.size() : text.rfind('\n') + 1;
  // A secret may span lines.
  std::istringstream stream(redact(text.substr(0, length)));
  text.erase(0, length);
  for (std::string line; std::getline(stream, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (line.empty()) continue;
    if (++linesReported_ > kMostLines && !lines.empty()) lines.pop_back();
    lines.push_back(asUtf8(line.substr(0, kLongestLine)) + (line.size() > kLongestLine ? "…" : ""));
  }
}

std::optional<Json> RunningProgram::readState(bool ended) {
  std::error_code missing;
  const auto writtenAt = std::filesystem::last_write_time(program_.stateFile, missing);
  if (missing || (writtenAt == stateWrittenAt_ && !ended)) return std::nullopt;
  std::ostringstream text;
  text << std::ifstream(program_.stateFile).rdbuf();
  auto state = parseJson(text.view());
  // The program may be half-way through a write.
  if (!state) return std::nullopt;
  stateWrittenAt_ = writtenAt;
  return *std::move(state);
}

}  // namespace bivy
