#pragma once

#include "plugins/aws/marked/marked.hpp"

namespace bivy::aws::marked {

/// One read of a resource's anchor.
struct Anchor {
  /// The parameter's name.
  std::string id;
  Tags tags;
  /// It has the terms that are in force.
  Mark mark;
  /// Absent: never.
  std::optional<Time> firstExpiry;
  /// When the resource began, or shortly before.
  std::optional<Time> since;
};

std::string anchorName(const Session& session, const std::string& uid);

/// Returns no value only if AWS has said that the session's region has no such anchor.
Result<std::optional<Anchor>> readAnchor(Session& session, const std::string& uid);

Found foundOf(const Anchor& anchor);

std::unique_ptr<sdk::Removable<Session>> anchorKind();

/// The regions that the marks of `uid` have named to `claim`.
std::set<std::string> anchorRegions(const Session& session, const std::string& uid);

}  // namespace bivy::aws::marked
