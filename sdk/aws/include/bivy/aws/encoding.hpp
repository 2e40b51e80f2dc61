#pragma once

#include <string>
#include <string_view>

namespace bivy::aws {

/// With padding and no line breaks.
std::string base64(std::string_view bytes);

std::string sha256Hex(std::string_view bytes);

}  // namespace bivy::aws
