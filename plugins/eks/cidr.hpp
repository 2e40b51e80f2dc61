#pragma once

#include <arpa/inet.h>
#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>

namespace bivy::eks {

/// A range of IPv4 addresses.
struct Cidr {
  std::uint32_t first = 0;
  int prefix = 0;

  /// Reads `10.0.0.0/16`, whose address must be the first of its range.
  static std::optional<Cidr> parse(const std::string& text) {
    const auto slash = text.find('/');
    in_addr address{};
    if (slash == std::string::npos ||
        ::inet_pton(AF_INET, text.substr(0, slash).c_str(), &address) != 1) {
      return std::nullopt;
    }
    Cidr range{ntohl(address.s_addr)};
    std::from_chars(text.data() + slash + 1, text.data() + text.size(), range.prefix);
    const bool valid = range.prefix >= 0 && range.prefix <= 32 &&
                       static_cast<std::uint32_t>(std::uint64_t{range.first} << range.prefix) == 0;
    return valid && range.text() == text ? std::optional(range) : std::nullopt;
  }

  std::string address(std::uint32_t offset) const {
    const auto value = first + offset;
    return fmt::format("{}.{}.{}.{}", value >> 24, value >> 16 & 255, value >> 8 & 255,
                       value & 255);
  }

  std::string text() const { return fmt::format("{}/{}", address(0), prefix); }

  Cidr sixteenth(int index) const {
    return {first + (static_cast<std::uint32_t>(index) << (32 - prefix - 4)), prefix + 4};
  }
};

}  // namespace bivy::eks
