#include "core/host/log.hpp"

#include "core/model/text.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>
#include <set>

namespace bivy {
namespace {

constexpr std::size_t kShortestSecret = 6;

struct LongestFirst {
  bool operator()(const std::string& a, const std::string& b) const {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  }
};

std::mutex secretsMutex;
std::set<std::string, LongestFirst> secrets;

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

void configureLog(LogSettings settings) { current = settings; }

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

void keepSecret(std::string value) {
  const std::lock_guard lock(secretsMutex);
  if (value.size() >= kShortestSecret) secrets.insert(std::move(value));
}

std::string redact(std::string text) {
  constexpr std::string_view kMask = "[secret]";
  const std::lock_guard lock(secretsMutex);
  for (const auto& secret : secrets) {
    for (auto at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + kMask.size())) {
      text.replace(at, secret.size(), kMask);
    }
  }
  return text;
}

}  // namespace bivy
