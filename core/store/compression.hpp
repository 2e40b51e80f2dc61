#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bivy {

/// Returns a zlib stream.
std::string compress(std::string_view text);

/// Returns nothing if the stream is damaged, or holds more than `mostBytes`.
std::optional<std::string> decompress(std::string_view bytes, std::size_t mostBytes);

}  // namespace bivy
