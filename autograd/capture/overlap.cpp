#include <utility>

#include "autograd/capture/passes.hpp"

namespace tarn::capture {

void start_exchanges_early(Program& program) {
  // Each node's place is twice its number, and an exchange takes the odd place after the last node that it needs.
  std::vector<size_t> made_at(program.values.size());
  std::vector<std::pair<size_t, Node>> placed;
  size_t last_exchange = 0;
  for (Node& node : std::exchange(program.nodes, {})) {
    size_t place = 2 * placed.size();
    if (node.as<Ordered>() != nullptr && node.as<Ordered>()->is_in_background) {
      for (const Ref& input : node.inputs) last_exchange = std::max(last_exchange, made_at[input.value] | 1);
      place = std::min(place, last_exchange);
    }
    for (const Ref& output : node.outputs) made_at[output.value] = place;
    placed.emplace_back(place, std::move(node));
  }
  std::stable_sort(placed.begin(), placed.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  for (auto& entry : placed) program.nodes.push_back(std::move(entry.second));
}

}  // namespace tarn::capture
