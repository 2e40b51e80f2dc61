#pragma once

#include "plugins/aws/session.hpp"

#include <set>

namespace bivy::aws {

/// What an object's tags say about its origin.
struct OriginTags {
  explicit OriginTags(const Tags& tags);

  std::set<std::string> clusters;
  /// EKS or a controller says that it made it.
  bool made = false;
  /// The object is tagged as the cluster's to delete.
  bool owned = false;
  /// The object is shared, or is a part of some resource.
  bool untouchable = false;
  bool keep = false;
  bool ofOtherInstaller = false;
};

}  // namespace bivy::aws
