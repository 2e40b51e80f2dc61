#include "core/host/log.hpp"

#include "core/model/text.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <unistd.h>
#include <boost/algorithm/string/trim.hpp>
#include <mutex>
#include <ranges>
#include <set>

namespace bivy {
namespace {

constexpr std::size_t kShortestSecretLine = 20;

/// The hashes of the secrets, indexed by first characters and then by length, longest first. A
/// server has thousands of secrets, so a line's cost must not grow with their size or number.
using Lengths = std::map<std::size_t, std::set<std::size_t>, std::greater<>>;
std::map<std::string, Lengths, std::less<>> secrets;
std::mutex secretsMutex;

void remember(std::string_view secret) {
  if (secret.size() < kShortestSecret) return;
  secrets[std::string(secret.substr(0, kShortestSecret))][secret.size()].insert(
      std::hash<std::string_view>()(secret));
}

/// Returns the length of the secret that `text` starts with, or 0.
std::size_t secretLength(std::string_view text) {
  const auto alike = secrets.find(text.substr(0, kShortestSecret));
  if (alike == secrets.end()) return 0;
  for (const auto& [length, hashes] : alike->second) {
    if (hashes.contains(std::hash<std::string_view>()(text.substr(0, length)))) return length;
  }
  return 0;
}

LogSettings current;

spdlog::logger& logger() {
  static auto instance = [] {
    spdlog::logger made("bivy", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_level(spdlog::level::debug);
    made.set_pattern(current.format == LogFormat::JsonLines ? "%v" : "%H:%M:%S.%e %l %v");
    return made;
  }();
  return instance;
}

}  // namespace

void configureLog(LogSettings settings) {
  current = settings;
  // Programs that bivy starts inherit the environment, and what they print may be quoted.
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (namesSecret(text.substr(0, equals))) keepSecret(text.substr(equals + 1));
  }
}

void log(LogLevel level, std::string_view message, JsonObject fields) {
  if (level < current.level) return;
  const auto severity = level == LogLevel::Debug  ? spdlog::level::debug
                        : level == LogLevel::Info ? spdlog::level::info
                                                  : spdlog::level::warn;
  const auto text = redact(std::string(message));
  if (current.format == LogFormat::Text) {
    logger().log(severity, printable(text));
    return;
  }
  fields["time"] = formatTime(std::chrono::floor<Duration>(std::chrono::system_clock::now()));
  fields.emplace("level", spdlog::level::to_string_view(severity).data());
  fields["message"] = text;
  logger().log(severity, serialize(fields));
}

void keepSecret(std::string_view value) {
  const std::lock_guard lock(secretsMutex);
  remember(boost::trim_copy(std::string(value)));
  // The end of a log may show only some lines of a key.
  for (const auto line : std::views::split(value, '\n')) {
    const auto text = boost::trim_copy(std::string(line.begin(), line.end()));
    if (text.size() >= kShortestSecretLine) remember(text);
  }
}

std::string redact(std::string text) {
  const std::lock_guard lock(secretsMutex);
  if (secrets.empty()) return text;
  std::string shown;
  std::size_t hiddenUntil = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    // One secret may begin inside another.
    const auto length = secretLength(std::string_view(text).substr(at));
    if (at >= hiddenUntil) shown += length > 0 ? "[secret]" : std::string_view(&text[at], 1);
    hiddenUntil = std::max(hiddenUntil, at + length);
  }
  return shown;
}

}  // namespace bivy
