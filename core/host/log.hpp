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

/// Sends logs to stderr, and registers the secrets of the environment with `keepSecret`. Call it
/// before any thread is started.
void configureLog(LogSettings settings);

/// Logs one line, without secrets or control characters. `fields` appear only in JSON.
void log(LogLevel level, std::string_view message, JsonObject fields = {});

/// Makes `redact` hide this value, unless it is too short to be told from other text.
void keepSecret(std::string_view value);

/// Replaces each registered secret with `[secret]`.
std::string redact(std::string text);

}  // namespace bivy
