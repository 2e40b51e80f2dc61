#pragma once

#include "agents/cli/timeline/timeline.hpp"

namespace bivy::timeline {

// In both pictures each stage has a scale of its own, since hours may lie between two.

/// Returns lines for a terminal that has so many columns.
std::string drawText(const std::vector<Stage>& stages, std::size_t columns);
std::string drawSvg(const std::vector<Stage>& stages);

}  // namespace bivy::timeline
