#include "core/store/compression.hpp"

#include <zlib.h>

namespace bivy {
namespace {

constexpr uLong kLargestText = 256 << 20;

const Bytef* input(std::string_view text) { return reinterpret_cast<const Bytef*>(text.data()); }
Bytef* output(std::string& text) { return reinterpret_cast<Bytef*>(text.data()); }

}  // namespace

std::string compress(std::string_view text) {
  uLong size = ::compressBound(text.size());
  std::string bytes(size, '\0');
  if (::compress2(output(bytes), &size, input(text), text.size(), Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();
  }
  bytes.resize(size);
  return bytes;
}

std::optional<std::string> decompress(std::string_view bytes) {
  for (uLong room = std::min(16 * (bytes.size() + 1), kLargestText); room <= kLargestText;
       room *= 2) {
    std::string text(room, '\0');
    uLong size = room;
    const int result = ::uncompress(output(text), &size, input(bytes), bytes.size());
    if (result == Z_BUF_ERROR) continue;
    text.resize(size);
    if (result == Z_OK) return text;
    break;
  }
  return std::nullopt;
}

}  // namespace bivy
