#include "agents/cli/amounts.hpp"

#include "core/model/text.hpp"

namespace bivy::cli {

using std::chrono::floor;
using std::chrono::round;

std::string describeTime(Duration time) {
  if (time < 1s) return fmt::format("{}ms", time.count());
  if (time >= 9950ms) return formatDuration(round<std::chrono::seconds>(time));
  return fmt::format("{:.1f}s", std::chrono::duration<double>(time).count());
}

std::string describeAge(Duration age) {
  if (age < 2min) return formatDuration(floor<std::chrono::seconds>(std::max<Duration>(age, 0s)));
  if (age < 24h) return formatDuration(round<std::chrono::minutes>(age));
  return formatDuration(round<std::chrono::hours>(age));
}

std::string countOf(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shorten(std::string_view text, std::size_t columns) {
  auto line = printable(text);
  if (fmt::format("{:.{}}", line, columns) == line) return line;
  return fmt::format("{:.{}}…", line, columns - 1);
}

void Total::add(const std::vector<Charge>& charges, const std::string& whose, Duration time) {
  const auto leaveOut = [this](const std::string& what) {
    if (!contains(unpriced, what)) unpriced.push_back(what);
  };
  if (charges.empty()) leaveOut(whose);
  const double hours = std::chrono::duration<double, std::ratio<3600>>(time).count();
  for (const auto& charge : charges) {
    if (charge.perHour) {
      dollars = dollars.value_or(0) + *charge.perHour * hours;
    } else {
      leaveOut(charge.what);
    }
  }
}

// A small amount is never shown as zero.

std::string Total::rate() const {
  if (!hasPrice()) return "no price";
  const bool tiny = *dollars > 0 && *dollars < 0.001;
  return fmt::format("{}{}", tiny ? "<$0.001" : fmt::format("${:.3f}", *dollars),
                     unpriced.empty() ? "" : "+");
}

std::string Total::about() const {
  const auto sum = dollars.value();
  if (sum >= 0.01) return fmt::format("{} ${:.2f}", unpriced.empty() ? "about" : "at least", sum);
  return unpriced.empty() ? "less than $0.01" : "less than $0.01, and what has no price";
}

}  // namespace bivy::cli
