#pragma once

#include "agents/cli/summary.hpp"
#include "core/host/log.hpp"
#include "core/model/clock.hpp"
#include "core/model/event.hpp"

#include <string>
#include <vector>

namespace bivy::cli {

/// Prints progress and errors on stderr. On a terminal, each part under way has a spinner. In a
/// pipe, each event has the time since the start, and a silence is broken within a minute.
class Console {
 public:
  Console(const Clock& clock, LogSettings settings);

  void event(const Event& event);
  void notice(std::string_view message);
  void warning(std::string_view message);
  void error(std::string_view message);

  /// Offers a cause for the summary. The first one counts, and a failed resource and an error offer
  /// themselves.
  void noteCause(std::string_view cause);
  const std::string& cause() const { return cause_; }
  void forgetCause() { cause_.clear(); }
  /// `headline` names the command, its outcome and its time. The cause is printed if it `failed`.
  void summary(const std::string& headline, const Summary& summary, bool failed);

  /// Redraws the spinners or breaks a silence, if it is time to. Every wait calls it.
  void tick();
  /// Takes the spinners off the screen for good.
  void finish();

 private:
  /// The create or destroy of a part or a resource, while it is under way.
  struct Task {
    std::string resource;
    std::string part;
    std::string verb;
    std::string detail;
    Instant since;
  };

  /// Starts, updates or ends the event's task. Returns its time if it has ended.
  std::optional<Duration> track(const Event& event);
  void breakSilence();
  void drawSpinners();
  void print(const std::string& line);
  std::string paint(std::string_view text, int colour) const;
  std::string stamp() const;

  const Clock& clock_;
  bool json_;
  bool live_;
  bool colour_;
  std::vector<Task> tasks_;
  std::string cause_;
  Instant began_ = clock_.now().boot;
  Instant spokeAt_ = began_;
  std::size_t drawnLines_ = 0;
  Instant drawnAt_;
};

/// Returns an event as one line of plain text.
std::string describe(const Event& event);

// These functions print results on stdout.

/// Returns the width of stdout, if that is a terminal.
std::optional<std::size_t> terminalColumns();

using Row = std::vector<std::string>;
void printTable(const std::vector<Row>& rows, std::string_view indent = "");
/// Prints names and values. On a terminal, a value that does not fit its line is cut; this returns
/// true if one was.
bool printValues(std::vector<Row> rows);
void printText(std::string_view text);
void printLine(std::string_view line);
void printJson(const Json& value);

}  // namespace bivy::cli
