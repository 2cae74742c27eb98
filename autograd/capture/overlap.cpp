#include <algorithm>
#include <utility>

#include "autograd/capture/passes.hpp"

namespace tarn::capture {

void start_all_reduces_early(Recording& recording) {
  ir::Program& program = recording.program;
  struct Placed {
    size_t position;  ///< From 1. A start shares that of the last node it needs, and the stable sort puts it behind.
    ir::Node node;
  };
  std::vector<Placed> placed;
  std::vector<size_t> written_at(program.values.size());
  size_t last_start = 0;  // Starts keep their order.
  for (ir::Node& node : std::exchange(program.nodes, {})) {
    size_t position = placed.size() + 1;
    const auto* collective = node.kind.as<ir::AllReduce>();
    if (collective != nullptr && collective->phase == ir::AllReduce::Phase::start) {
      for (const ir::Ref& input : node.inputs) last_start = std::max(last_start, written_at[input.value]);
      position = last_start;
    }
    for (const ir::Ref& output : node.outputs) written_at[output.value] = position;
    placed.push_back({position, std::move(node)});
  }
  std::stable_sort(placed.begin(), placed.end(),
                   [](const Placed& a, const Placed& b) { return a.position < b.position; });
  for (Placed& entry : placed) program.nodes.push_back(std::move(entry.node));
}

}  // namespace tarn::capture
