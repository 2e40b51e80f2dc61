#include "agents/cli/console.hpp"

#include "agents/cli/amounts.hpp"
#include "core/host/installation.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <ranges>

namespace bivy::cli {
namespace {

constexpr int kRed = 31;
constexpr int kGreen = 32;
constexpr int kYellow = 33;
constexpr int kCyan = 36;
constexpr Duration kFrameTime = 100ms;
/// This leaves time for a step that blocks, so that no minute is silent.
constexpr Duration kLongestSilence = 45s;
constexpr std::size_t kMostTasksNamed = 3;
constexpr std::size_t kMostNextSteps = 2;
constexpr std::array kFrames{"⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"};

/// A reader that has gone away must not stop a teardown, so write errors are ignored.
void put(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

template <class EventOrTask>
std::string subjectOf(const EventOrTask& each) {
  return each.part.empty() ? each.resource : fmt::format("{}/{}", each.resource, each.part);
}

winsize sizeOfTerminal(int descriptor) {
  winsize size{};
  ::ioctl(descriptor, TIOCGWINSZ, &size);
  return {size.ws_row > 2 ? size.ws_row : std::uint16_t{24},
          size.ws_col > 8 ? size.ws_col : std::uint16_t{80}};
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

std::string Console::stamp() const {
  const std::chrono::hh_mm_ss time(clock_.now().boot - began_);
  const auto hours = time.hours() == 0h ? "" : fmt::format("{}:", time.hours().count());
  return fmt::format("[{}{:02}:{:02}]", hours, time.minutes().count(), time.seconds().count());
}

std::optional<Duration> Console::track(const Event& event) {
  const auto now = clock_.now().boot;
  const auto task = std::ranges::find(tasks_, subjectOf(event), subjectOf<Task>);
  const bool starts = startsWork(event.type);
  const bool ends = isSuccess(event.type) || event.type == EventType::Failed ||
                    (event.part.empty() && event.type == EventType::Blocked);
  if (!starts && !ends) {
    if (task != tasks_.end()) task->detail = redact(event.message);
    return std::nullopt;
  }
  const auto took = ends && task != tasks_.end() ? std::optional(now - task->since) : std::nullopt;
  std::erase_if(tasks_, [&](const Task& each) {
    return each.resource == event.resource && (event.part.empty() || each.part == event.part);
  });
  if (starts) {
    tasks_.push_back({event.resource, event.part, verbOf(event.type), redact(event.message), now});
  }
  return took;
}

void Console::event(const Event& event) {
  const auto took = track(event);
  if (event.type == EventType::Failed && event.part.empty()) {
    noteCause(fmt::format("{}: {}", event.resource, event.message));
  }
  if (json_) {
    spokeAt_ = clock_.now().boot;
    JsonObject fields{
        {"event", enumName(event.type)}, {"resource", event.resource}, {"part", event.part}};
    if (took) fields["took"] = formatDuration(*took);
    return log(isFailure(event.type) ? LogLevel::Warning : LogLevel::Info, event.message,
               std::move(fields));
  }
  auto line = printable(redact(describe(event)));
  if (took && (!live_ || *took >= 1s)) line += fmt::format(" ({})", describeTime(*took));
  if (!live_) return print(fmt::format("{} {}", stamp(), line));

  // A spinner shows the rest.
  const bool hasSpinner =
      !event.part.empty() && std::ranges::count(tasks_, subjectOf(event), subjectOf<Task>) > 0;
  if (hasSpinner && event.type != EventType::Blocked) return;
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
  noteCause(message);
  if (json_) return log(LogLevel::Warning, message, {{"level", "error"}});
  print(fmt::format("{} {}", paint("error:", kRed), printable(redact(std::string(message)))));
}

void Console::noteCause(std::string_view cause) {
  if (cause_.empty()) cause_ = redact(std::string(cause));
}

void Console::summary(const std::string& headline, const Summary& summary, bool failed) {
  std::vector<std::pair<std::string, std::string>> facts{{"cause", failed ? cause_ : ""},
                                                         {"left", summary.describeLeft()},
                                                         {"expires", summary.expires}};
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  const auto steps = std::views::take(summary.next, kMostNextSteps);
  if (json_) {
    JsonObject fields{{"event", "Summary"}};
    if (failed) fields["level"] = "error";
    for (const auto& [name, text] : facts) fields[name] = redact(text);
    auto& next = fields["next"].emplace_array();
    for (const auto& step : steps) next.emplace_back(redact(step.command));
    return log(failed ? LogLevel::Warning : LogLevel::Info, headline, std::move(fields));
  }
  for (const auto& [command, purpose] : steps) {
    facts.emplace_back("next", fmt::format("{}  # {}", command, purpose));
  }
  print(paint(printable(redact(headline)), failed ? kRed : kGreen));
  for (const auto& [name, text] : facts) {
    print(fmt::format("  {:8} {}", name + ':', printable(redact(text))));
  }
}

void Console::print(const std::string& line) {
  if (!line.empty()) spokeAt_ = clock_.now().boot;
  const auto lines = std::exchange(drawnLines_, 0);
  const auto erase = lines == 0 ? "" : fmt::format("\x1b[{}F\x1b[J", lines);
  put(stderr, erase + line + (line.empty() ? "" : "\n"));
}

void Console::tick() { live_ ? drawSpinners() : breakSilence(); }

void Console::breakSilence() {
  const auto now = clock_.now().boot;
  if (now < spokeAt_ + kLongestSilence) return;
  spokeAt_ = now;
  // A resource is named only while none of its parts is under way.
  std::vector<std::string> named;
  for (const auto& task : tasks_) {
    if (task.part.empty() && std::ranges::count(tasks_, task.resource, &Task::resource) > 1)
      continue;
    named.push_back(
        fmt::format("{} {} for {}", task.verb, subjectOf(task), describeTime(now - task.since)));
  }
  if (named.size() > kMostTasksNamed + 1) {
    named[kMostTasksNamed] = fmt::format("and {} more", named.size() - kMostTasksNamed);
    named.resize(kMostTasksNamed + 1);
  }
  const auto text = named.empty() ? "still waiting" : "still " + join(named);
  json_ ? log(LogLevel::Info, text) : print(fmt::format("{} {}", stamp(), printable(text)));
}

void Console::drawSpinners() {
  if (drawnLines_ > 0 && clock_.now().boot < drawnAt_ + kFrameTime) return;
  print("");
  // A line that wraps or scrolls away could not be erased again.
  const auto size = sizeOfTerminal(STDERR_FILENO);
  drawnAt_ = clock_.now().boot;
  const auto* glyph = kFrames[drawnAt_.time_since_epoch() / kFrameTime % kFrames.size()];
  std::string frame;
  for (const auto& task : tasks_) {
    if (task.part.empty()) continue;
    if (drawnLines_ + 2 == size.ws_row) break;
    const auto elapsed =
        formatDuration(std::chrono::floor<std::chrono::seconds>(drawnAt_ - task.since));
    const auto text =
        printable(fmt::format("{}: {} {}  {}", subjectOf(task), task.verb, elapsed, task.detail));
    frame += fmt::format("{} {:.{}}\n", paint(glyph, kCyan), text, size.ws_col - 3);
    ++drawnLines_;
  }
  put(stderr, frame);
}

void Console::finish() {
  tasks_.clear();
  print("");
}

std::optional<std::size_t> terminalColumns() {
  if (::isatty(STDOUT_FILENO) != 1) return std::nullopt;
  return sizeOfTerminal(STDOUT_FILENO).ws_col;
}

bool printValues(std::vector<Row> rows) {
  constexpr std::size_t kLeastRoom = 20;
  bool cut = false;
  if (const auto columns = terminalColumns()) {
    std::size_t used = 0;
    for (const auto& row : rows) used = std::max(used, printable(row.front()).size() + 2);
    const auto room = std::max(*columns, used + kLeastRoom) - used;
    for (auto& row : rows) {
      auto shown = shorten(row.back(), room);
      cut |= shown != printable(row.back());
      row.back() = std::move(shown);
    }
  }
  printTable(rows);
  return cut;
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
