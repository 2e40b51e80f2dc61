#pragma once

#include <bivy/encoding.hpp>

namespace bivy::aws {

inline constexpr auto& base64 = encodeBase64;
using bivy::sha256Hex;

}  // namespace bivy::aws
