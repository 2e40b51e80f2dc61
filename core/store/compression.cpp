#include "core/store/compression.hpp"

#include <zlib.h>

#include <algorithm>

namespace bivy {
namespace {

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

std::optional<std::string> decompress(std::string_view bytes, std::size_t mostBytes) {
  for (auto room = 16 * (bytes.size() + 1);; room *= 2) {
    std::string text(std::min(room, mostBytes), '\0');
    uLong size = text.size();
    const int result = ::uncompress(output(text), &size, input(bytes), bytes.size());
    if (result == Z_BUF_ERROR && room < mostBytes) continue;
    if (result != Z_OK) return std::nullopt;
    text.resize(size);
    return text;
  }
}

}  // namespace bivy
