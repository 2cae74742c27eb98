#include <tarn/ir/rewriter.hpp>

#include <algorithm>

namespace tarn::ir {

void remove_dead_nodes(Program& program) {
  std::vector<bool> is_needed(program.values.size());
  for (const Ref* result : program.results()) is_needed[result->value] = true;
  const auto is_read = [&](const Ref& output) -> bool { return is_needed[output.value]; };

  Nodes kept;
  for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_read) && !node->kind.is<AllReduce>()) continue;
    for (const Ref& input : node->inputs) is_needed[input.value] = true;
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  program.nodes = std::move(kept);
}

}  // namespace tarn::ir
