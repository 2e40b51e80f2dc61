#pragma once

#include "plugins/terraform/review/configuration.hpp"
#include "plugins/terraform/review/review.hpp"

namespace bivy::terraform {

/// What one configuration of the AWS provider means for the mark.
struct ProviderBlock {
  /// As in `Declaration`.
  std::string title;
  std::vector<std::string> refusals;
  /// No value if bivy cannot work it out.
  std::optional<std::string> region;
  /// It has `ignore_tags` whose keys bivy cannot work out.
  bool mayIgnoreMark = false;
  /// Its `default_tags` are computed from a key of bivy's.
  bool mayOverrideMark = false;
  /// The plan shows the whole mark on one of its objects. `readProviderBlock` leaves this false.
  bool showsMark = false;
};

/// `allowed` must have a region.
ProviderBlock readProviderBlock(const Configuration& configuration, const Declaration& provider,
                                const Allowed& allowed);

/// Returns true if the key is one of those that only bivy may set.
inline bool isBivysKey(std::string_view key) { return key.starts_with("bivy.dev/"); }

}  // namespace bivy::terraform
