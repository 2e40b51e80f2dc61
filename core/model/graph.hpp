#pragma once

#include <tl/expected.hpp>

#include <string>
#include <vector>

namespace bivy {

struct GraphNode {
  std::string name;
  std::vector<std::string> needs;
};

/// The names along a cycle, with the first again at the end.
using Cycle = std::vector<std::string>;

/// Sorts topologically, and returns indices of `nodes`: each after all that it needs, and otherwise
/// in the order given. A need that names no node is ignored.
tl::expected<std::vector<std::size_t>, Cycle> dependencyOrder(const std::vector<GraphNode>& nodes);

}  // namespace bivy
