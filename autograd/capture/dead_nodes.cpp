#include "autograd/capture/passes.hpp"

namespace tarn::capture {

void remove_dead_nodes(Program& program) {
  std::vector<bool> is_needed(program.values.size());
  const auto need = [&](const Ref& ref) { is_needed[ref.value] = true; };
  program.for_each_result(need);
  Nodes kept;
  for (Nodes& nodes = program.nodes; !nodes.empty(); nodes.pop_back()) {
    Node& node = nodes.back();
    const bool is_used = std::any_of(node.outputs.begin(), node.outputs.end(),
                                     [&](const Ref& output) { return is_needed[output.value]; });
    if (!is_used && node.as<Ordered>() == nullptr) continue;
    std::for_each(node.inputs.begin(), node.inputs.end(), need);
    kept.push_back(std::move(node));
  }
  program.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace tarn::capture
