#pragma once

#include <bivy/error.hpp>
#include <bivy/host.hpp>

#include <string>

namespace bivy {

enum class LogFormat { Text, JsonLines };

struct LogSettings {
  LogFormat format = LogFormat::Text;
  LogLevel level = LogLevel::Warning;
};

/// Logs go to stderr, and credentials in the environment are kept out of them. Call it before any
/// thread is started.
void configureLog(LogSettings settings);

/// One line, without secrets or control characters. `fields` appear only in JSON.
void log(LogLevel level, std::string_view message, JsonObject fields = {});

/// From now on `redact` hides this value. One too short to be told from other text is ignored.
void keepSecret(std::string_view value);

std::string redact(std::string text);

}  // namespace bivy
