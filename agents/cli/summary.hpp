#pragma once

#include "core/model/text.hpp"

#include <string>
#include <vector>

namespace bivy::cli {

/// The last lines of a command that has done work. There are at most six, so that the tail of a
/// log has them all. An empty member is left out.
struct Summary {
  struct Step {
    std::string command;
    /// Such as `to keep it longer`.
    std::string purpose;
  };

  /// Such as `ready`. Without it, the exit status decides.
  std::string outcome;
  /// It follows the outcome and the time, as `it cost about $0.08` does.
  std::string remark;
  /// What may still exist after a destroy or a failure.
  std::vector<std::string> left;
  /// The command has looked at all that it could have left, so an empty `left` means nothing.
  bool leftIsKnown = false;
  std::string expires;
  /// Only the first two are printed.
  std::vector<Step> next;

  bool nothingIsLeft() const { return leftIsKnown && left.empty(); }
  std::string describeLeft() const { return nothingIsLeft() ? "nothing" : join(left, "; "); }
};

}  // namespace bivy::cli
