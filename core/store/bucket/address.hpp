#pragma once

#include <bivy/error.hpp>

#include <string>

namespace bivy::bucket {

inline constexpr std::string_view kScheme = "s3://";

struct Address {
  std::string bucket;
  /// Empty, or ending in a slash.
  std::string prefix;

  /// Reads `s3://BUCKET` or `s3://BUCKET/PREFIX`.
  static Result<Address> parse(std::string_view text);
  /// Returns the same text for all spellings of an address.
  std::string text() const;
};

}  // namespace bivy::bucket
