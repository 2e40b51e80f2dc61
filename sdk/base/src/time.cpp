#include <bivy/time.hpp>

#include <fmt/chrono.h>

#include <array>
#include <charconv>
#include <ctime>

namespace bivy {
namespace {

struct Unit {
  std::string_view suffix;
  Duration length;
};

constexpr std::array<Unit, 5> kUnits{{{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};
constexpr Duration kLongest = 100 * 365 * 24h;
constexpr std::string_view kDigits = "0123456789";

std::string_view take(std::string_view& text, std::size_t count) {
  const auto taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

std::optional<Duration> parseDuration(std::string_view text) {
  if (text.empty()) return std::nullopt;
  Duration total{};
  const auto* unit = kUnits.begin();
  while (!text.empty()) {
    const auto digits = take(text, text.find_first_not_of(kDigits));
    const auto suffix = take(text, text.find_first_of(kDigits));
    std::int64_t count = 0;
    if (std::from_chars(digits.begin(), digits.end(), count).ec != std::errc{}) return std::nullopt;
    while (unit != kUnits.end() && unit->suffix != suffix) ++unit;
    if (unit == kUnits.end() || count > (kLongest - total) / unit->length) return std::nullopt;
    total += count * unit->length;
    ++unit;
  }
  return total;
}

std::string formatDuration(Duration duration) {
  std::string text;
  for (const auto& [suffix, length] : kUnits) {
    if (duration < length) continue;
    text += fmt::format("{}{}", duration / length, suffix);
    duration %= length;
  }
  return text.empty() ? "0s" : text;
}

std::optional<Time> parseTime(std::string_view text) {
  const std::string terminated(text);
  std::tm fields{};
  const char* end = ::strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (end == nullptr) return std::nullopt;
  text = std::string_view(terminated).substr(end - terminated.c_str());

  Duration fraction{};
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    std::string digits(take(text, text.find_first_not_of(kDigits)));
    if (digits.empty()) return std::nullopt;
    digits.resize(3, '0');
    fraction = Duration(std::stoi(digits));
  }

  std::tm zone{};
  if (::strptime(text.begin(), "%z", &zone) != text.end()) return std::nullopt;
  return Time(std::chrono::seconds(::timegm(&fields) - zone.tm_gmtoff)) + fraction;
}

std::string formatTime(Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  auto text = fmt::format("{:%Y-%m-%dT%H:%M:%S}", fmt::gmtime(seconds.time_since_epoch().count()));
  if (time != seconds) text += fmt::format(".{:03}", (time - seconds).count());
  return text + 'Z';
}

}  // namespace bivy
