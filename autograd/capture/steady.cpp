#include <utility>

#include "autograd/capture/passes.hpp"

namespace tarn::capture {

void separate_steady(Program& program) {
  std::vector<bool> is_steady;
  for (const Value& value : program.values) is_steady.push_back(value.constant.defined() || value.variable.defined());
  for (const Assignment& assignment : program.assignments) is_steady[assignment.variable] = false;
  for (Node& node : std::exchange(program.nodes, {})) {
    const bool stays =
        node.as<Ordered>() != nullptr ||
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](const Ref& input) { return !is_steady[input.value]; });
    for (const Ref& output : node.outputs) is_steady[output.value] = !stays;
    (stays ? program.nodes : program.steady).push_back(std::move(node));
  }
}

}  // namespace tarn::capture
