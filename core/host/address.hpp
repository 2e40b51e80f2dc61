#pragma once

// The addresses that bivyd listens on, and that its client calls.

#include <arpa/inet.h>

#include <charconv>
#include <cstdint>
#include <string>

namespace bivy {

/// Returns what is wrong with HOST:PORT, or "". gRPC would take a missing port for 443, and a large
/// one modulo 65536.
inline std::string checkAddress(const std::string& address) {
  const auto colon = address.rfind(':');
  const auto* last = address.data() + address.size();
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(address.data() + (colon + 1), last, port);
  const bool valid = colon != std::string::npos && colon > 0 && error == std::errc() &&
                     end == last && address.find('/') == std::string::npos;
  return valid ? "" : "expected HOST:PORT, such as 127.0.0.1:7450";
}

/// Whether `address`, which is HOST:PORT, names this machine.
inline bool isLoopback(const std::string& address) {
  const auto host = address.substr(0, address.rfind(':'));
  in_addr numeric{};
  if (::inet_pton(AF_INET, host.c_str(), &numeric) == 1) return ntohl(numeric.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

}  // namespace bivy
