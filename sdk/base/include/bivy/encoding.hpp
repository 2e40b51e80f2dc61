#pragma once

#include <bivy/time.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace bivy {

/// Writes base64 with padding and no line breaks.
std::string encodeBase64(std::string_view bytes);
/// Reads padded base64, and skips spaces and line breaks.
std::optional<std::string> decodeBase64(std::string_view text);

/// Returns the SHA-256 digest in lower-case hex.
std::string sha256Hex(std::string_view bytes);

/// Escapes every byte but letters, digits and `-._~`, as RFC 3986 asks.
std::string percentEncode(std::string_view text);

/// Reads the value of an HTTP `Date` header.
std::optional<Time> parseHttpDate(const std::string& text);

/// Makes `text` one word for a POSIX shell, always in single quotes.
std::string singleQuote(std::string_view text);
/// Makes `text` one word for a POSIX shell, in quotes only if it needs them.
std::string shellQuote(std::string_view text);

}  // namespace bivy
