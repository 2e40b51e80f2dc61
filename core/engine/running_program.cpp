#include "core/engine/running_program.hpp"

#include "core/host/log.hpp"

#include <bivy/system.hpp>

#include <boost/locale/encoding_utf.hpp>

#include <fcntl.h>

#include <array>
#include <csignal>
#include <fstream>
#include <sstream>

namespace bivy {
namespace {

/// Each report is a commit, which in a bucket is a request.
constexpr Duration kReportInterval = 1s;
/// A program has this long between SIGTERM and SIGKILL.
constexpr Duration kGrace = 10s;

constexpr std::size_t kPipeBytes = 1 << 20;
constexpr std::size_t kMostCapturedBytes = 256 << 20;
constexpr std::size_t kMostUnreportedBytes = 64 << 10;
constexpr std::size_t kErrorTailBytes = 16 << 10;
constexpr std::size_t kLongestLine = 500;
/// Lines become stored events. Past this many, a report has only its last line.
constexpr std::size_t kMostLines = 1000;

/// Keeps the end for reading in `reader`, and returns the other.
Result<Fd> connect(Fd& reader) {
  auto pipe = BIVY_TRY(openPipe());
  reader = std::move(pipe.reader);
  ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  ::fcntl(reader.get(), F_SETPIPE_SZ, kPipeBytes);
  return std::move(pipe.writer);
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
  if (program.timeout) running.timeoutAt_ = now + *program.timeout;
  const auto output = BIVY_TRY(connect(running.outputPipe_));
  const auto errors = BIVY_TRY(connect(running.errorPipe_));
  for (const auto& [name, value] : program.environment) environment[name] = value;

  Command command{.argv = program.argv,
                  .environment = std::move(environment),
                  .directory = program.directory,
                  .background = true,
                  .descriptors = {kNullDevice, output.get(), errors.get()},
                  .killsGroupAtEnd = true};
  running.process_ = BIVY_TRY(LeasedProcess::start(runtime, std::move(command), leaseEnd));
  return running;
}

void RunningProgram::interrupt(Instant now) {
  stop(now, {ErrorClass::Transient, program_.name + " was interrupted"});
}

void RunningProgram::stop(Instant now, Error why) {
  if (stopped_) return;
  stopped_ = std::move(why);
  killAt_ = now + kGrace;
  process_.value().terminate();
}

RunningProgram::News RunningProgram::poll(Instant now, std::optional<Instant> leaseEnd) {
  if (timeoutAt_ && program_.timeout && now >= *timeoutAt_) {
    stop(now, {ErrorClass::Fatal, fmt::format("{} has not ended within {}", program_.name,
                                              formatDuration(*program_.timeout))});
  }
  auto exit = process_.value().poll(leaseEnd);
  if (!exit && stopped_ && now >= killAt_) exit = LeasedProcess::Exit{128 + SIGKILL};
  readPipes(now);
  if (!exit && now < nextReport_) return {};
  nextReport_ = now + kReportInterval;

  News news;
  if (exit) {
    process_.reset();
    news.result = resultOf(*exit);
  }
  if (!program_.capture) takeLines(output_, exit.has_value(), news.lines);
  takeLines(errors_, exit.has_value(), news.lines);
  news.state = readState(exit.has_value());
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

Result<ProgramResult> RunningProgram::resultOf(LeasedProcess::Exit exit) {
  if (stopped_) return Failure(*stopped_);
  if (exit.leaseLapsed) {
    return fail(ErrorClass::Transient, "{} was killed, as the lease had lapsed", program_.name);
  }
  return ProgramResult{exit.status, program_.capture ? std::move(output_) : "",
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
