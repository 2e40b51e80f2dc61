#include "core/model/graph.hpp"

#include <algorithm>
#include <map>

namespace bivy {

tl::expected<std::vector<std::size_t>, Cycle> dependencyOrder(const std::vector<GraphNode>& nodes) {
  std::map<std::string_view, std::size_t> indexOf;
  for (std::size_t i = 0; i < nodes.size(); ++i) indexOf.emplace(nodes[i].name, i);

  enum class Visit { No, Open, Done };
  struct Frame {
    std::size_t node;
    std::size_t nextNeed = 0;
  };
  std::vector<Visit> visits(nodes.size(), Visit::No);
  std::vector<std::size_t> order;
  std::vector<Frame> path;  // The stack is explicit, as a chain may be as long as the user's file.

  const auto open = [&](std::size_t node) {
    visits[node] = Visit::Open;
    path.push_back({node});
  };
  for (std::size_t root = 0; root < nodes.size(); ++root) {
    if (visits[root] == Visit::No) open(root);
    while (!path.empty()) {
      auto& [node, nextNeed] = path.back();
      if (nextNeed == nodes[node].needs.size()) {
        visits[node] = Visit::Done;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const auto need = indexOf.find(nodes[node].needs[nextNeed++]);
      if (need == indexOf.end() || visits[need->second] == Visit::Done) continue;
      if (visits[need->second] == Visit::No) {
        open(need->second);
        continue;
      }
      Cycle cycle;
      for (auto frame = std::ranges::find(path, need->second, &Frame::node); frame != path.end();
           ++frame) {
        cycle.push_back(nodes[frame->node].name);
      }
      cycle.emplace_back(need->first);
      return tl::unexpected(std::move(cycle));
    }
  }
  return order;
}

}  // namespace bivy
