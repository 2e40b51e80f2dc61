#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace bivy {

using namespace std::chrono_literals;

using Duration = std::chrono::milliseconds;

/// Calendar time: comparable between machines, but free to jump.
using Time = std::chrono::sys_time<Duration>;

/// Reads `500ms`, `90s`, `1h30m` or `2d`: whole numbers, larger units first, at most 100 years.
std::optional<Duration> parseDuration(std::string_view text);
std::string formatDuration(Duration duration);

/// Reads RFC 3339, with any offset and any number of decimals.
std::optional<Time> parseTime(std::string_view text);

/// Writes RFC 3339 in UTC, with milliseconds only where there are any.
std::string formatTime(Time time);

}  // namespace bivy
