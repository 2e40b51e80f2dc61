#pragma once

#include <bivy/mark.hpp>

#include <string>
#include <string_view>

namespace bivy {

/// Returns the name as a mark has it: cut to length, with `_` for each character that some cloud
/// refuses in a tag.
std::string toOwner(std::string_view name);

/// Returns an origin that every cloud accepts. An address that would have to change is left out.
Origin makeOrigin(std::string_view owner, std::string_view job = {});

}  // namespace bivy
