#pragma once

#include "core/host/log.hpp"
#include "core/model/clock.hpp"
#include "core/model/event.hpp"

#include <string>
#include <vector>

namespace bivy::cli {

/// Prints progress and errors on stderr. On a terminal, each part under way has a spinner.
class Console {
 public:
  Console(const Clock& clock, LogSettings settings);

  void event(const Event& event);
  void notice(std::string_view message);
  void warning(std::string_view message);
  void error(std::string_view message);

  /// Redraws the spinners, if it is time to.
  void tick();
  /// Takes the spinners off the screen for good.
  void finish();

 private:
  struct Spinner {
    std::string resource;
    std::string subject;
    std::string verb;
    std::string detail;
    Instant since;
  };

  void print(const std::string& line);
  std::string paint(std::string_view text, int colour) const;

  const Clock& clock_;
  bool json_;
  bool live_;
  bool colour_;
  std::vector<Spinner> spinners_;
  std::size_t drawnLines_ = 0;
  Instant drawnAt_;
};

/// Returns an event as one line of plain text.
std::string describe(const Event& event);

// These functions print results on stdout.

using Row = std::vector<std::string>;
void printTable(const std::vector<Row>& rows, std::string_view indent = "");
void printText(std::string_view text);
void printLine(std::string_view line);
void printJson(const Json& value);

}  // namespace bivy::cli
