#include "agents/cli/console.hpp"

#include "core/host/installation.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace bivy::cli {
namespace {

constexpr int kRed = 31;
constexpr int kGreen = 32;
constexpr int kYellow = 33;
constexpr int kCyan = 36;
constexpr Duration kFrameTime = 100ms;
constexpr std::array kFrames{"⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"};

/// A reader that has gone away must not stop a teardown, so write errors are ignored.
void put(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

std::string subjectOf(const Event& event) {
  return event.part.empty() ? event.resource : fmt::format("{}/{}", event.resource, event.part);
}

std::string verbOf(EventType type) { return boost::to_lower_copy(enumName(type)); }

bool isFailure(EventType type) { return type == EventType::Failed || type == EventType::Blocked; }

bool isSuccess(EventType type) {
  return type == EventType::Ready || type == EventType::Destroyed || type == EventType::Released;
}

}  // namespace

std::string describe(const Event& event) {
  const auto word = event.type == EventType::Notice ? "" : verbOf(event.type);
  return fmt::format("{}: {}{}{}", subjectOf(event), word,
                     word.empty() || event.message.empty() ? "" : ": ", event.message);
}

Console::Console(const Clock& clock, LogSettings settings)
    : clock_(clock), json_(settings.format == LogFormat::JsonLines) {
  const bool terminal = !json_ && ::isatty(STDERR_FILENO) == 1 && variable("TERM") != "dumb";
  // Log lines come from other threads, and would tear the live lines.
  live_ = terminal && settings.level != LogLevel::Debug;
  colour_ = terminal && variable("NO_COLOR").empty();
}

std::string Console::paint(std::string_view text, int colour) const {
  return colour_ ? fmt::format("\x1b[{}m{}\x1b[0m", colour, text) : std::string(text);
}

void Console::event(const Event& event) {
  if (json_) {
    log(isFailure(event.type) ? LogLevel::Warning : LogLevel::Info, event.message,
        {{"event", enumName(event.type)}, {"resource", event.resource}, {"part", event.part}});
    return;
  }
  auto line = printable(redact(describe(event)));
  if (!live_) return print(line);

  const auto subject = subjectOf(event);
  auto spinner = std::ranges::find(spinners_, subject, &Spinner::subject);
  const bool ends = isSuccess(event.type) || event.type == EventType::Failed;
  if (event.part.empty() && event.type != EventType::Notice && event.type != EventType::Waiting) {
    std::erase_if(spinners_, [&](auto& each) { return each.resource == event.resource; });
  } else if (!event.part.empty() && !ends) {
    if (spinner == spinners_.end()) {
      spinner = spinners_.insert(
          spinner, {event.resource, subject, verbOf(event.type), "", clock_.now().boot});
    }
    spinner->detail = redact(event.message);
    if (event.type != EventType::Blocked) return;
  } else if (spinner != spinners_.end()) {
    const auto took = std::chrono::floor<std::chrono::seconds>(clock_.now().boot - spinner->since);
    if (took >= 1s) line += fmt::format(" ({})", formatDuration(took));
    spinners_.erase(spinner);
  }
  const auto symbol = isSuccess(event.type)   ? paint("✓", kGreen)
                      : isFailure(event.type) ? paint("✗", kRed)
                                              : paint("•", kYellow);
  print(fmt::format("{} {}", symbol, line));
}

void Console::notice(std::string_view message) {
  if (json_) return log(LogLevel::Info, message);
  print(printable(redact(std::string(message))));
}

void Console::warning(std::string_view message) {
  if (json_) return log(LogLevel::Warning, message);
  print(fmt::format("{} {}", paint("warning:", kYellow), printable(redact(std::string(message)))));
}

void Console::error(std::string_view message) {
  if (json_) return log(LogLevel::Warning, message, {{"level", "error"}});
  print(fmt::format("{} {}", paint("error:", kRed), printable(redact(std::string(message)))));
}

void Console::print(const std::string& line) {
  const auto lines = std::exchange(drawnLines_, 0);
  const auto erase = lines == 0 ? "" : fmt::format("\x1b[{}F\x1b[J", lines);
  put(stderr, erase + line + (line.empty() ? "" : "\n"));
}

void Console::tick() {
  if (!live_ || (drawnLines_ > 0 && clock_.now().boot < drawnAt_ + kFrameTime)) return;
  print("");
  winsize size{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  // A line that wraps or scrolls away could not be erased again.
  const int width = size.ws_col > 8 ? size.ws_col - 3 : 77;
  const std::size_t height = size.ws_row > 2 ? size.ws_row - 2 : 22;

  drawnAt_ = clock_.now().boot;
  const auto* glyph = kFrames[drawnAt_.time_since_epoch() / kFrameTime % kFrames.size()];
  std::string frame;
  for (const auto& [resource, subject, verb, detail, since] : spinners_) {
    if (drawnLines_ == height) break;
    const auto elapsed = formatDuration(std::chrono::floor<std::chrono::seconds>(drawnAt_ - since));
    const auto text = printable(fmt::format("{}: {} {}  {}", subject, verb, elapsed, detail));
    frame += fmt::format("{} {:.{}}\n", paint(glyph, kCyan), text, width);
    ++drawnLines_;
  }
  put(stderr, frame);
}

void Console::finish() {
  spinners_.clear();
  print("");
}

void printText(std::string_view text) { put(stdout, text); }

void printLine(std::string_view line) { put(stdout, fmt::format("{}\n", line)); }

void printJson(const Json& value) { printLine(serialize(value)); }

void printTable(const std::vector<Row>& rows, std::string_view indent) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], printable(row[i]).size());
    }
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += fmt::format("{:{}}  ", printable(row[i]), widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    printLine(line);
  }
}

}  // namespace bivy::cli
