#pragma once

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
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

  bool contains(const Cidr& other) const {
    return prefix <= other.prefix && std::uint64_t{first ^ other.first} >> (32 - prefix) == 0;
  }

  bool overlaps(const Cidr& other) const { return contains(other) || other.contains(*this); }

  bool liesInOneOf(std::initializer_list<const char*> ranges) const {
    return std::ranges::any_of(ranges, [this](const char* range) {
      const auto outer = parse(range);
      return outer && outer->contains(*this);
    });
  }

  /// Whether it lies in a range that is set aside for private networks or carrier-grade NAT.
  bool isPrivate() const {
    return liesInOneOf({"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"});
  }

  /// Whether it lies in a range that no network can have, such as loopback or multicast.
  bool isSpecial() const {
    return liesInOneOf({"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"});
  }

  bool isForDocumentation() const {
    return liesInOneOf({"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"});
  }

  /// Returns one of the equal parts whose prefix is longer by `bits`.
  Cidr slice(int bits, int index) const {
    return {first + (static_cast<std::uint32_t>(index) << (32 - prefix - bits)), prefix + bits};
  }
};

}  // namespace bivy::eks
