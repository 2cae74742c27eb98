#include <utility>

#include "autograd/capture/passes.hpp"

namespace tarn::capture {

void update_in_place(Recording& recording) {
  ir::Program& program = recording.program;
  const std::vector<int> uses = program.use_counts();
  std::vector<std::optional<size_t>> next_value(program.values.size());  // By the value of each assigned variable.
  for (const ir::Assignment& assignment : program.assignments)
    next_value[assignment.variable] = assignment.source.value;

  const auto can_overwrite = [&](const ir::Node& step) {
    // Each output must go to the variable that it came from, and nowhere else.
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const size_t output = step.outputs[i].value;
      if (next_value[step.inputs[i].value] != output || uses[output] != 1) return false;
    }
    // No gradient may be a variable that another update overwrites first.
    for (size_t i = step.outputs.size(); i < step.inputs.size(); ++i) {
      if (next_value[step.inputs[i].value]) return false;
    }
    return true;
  };

  std::vector<bool> is_updated(program.values.size());
  for (ir::Node& node : std::exchange(program.nodes, {})) {
    if (!node.kind.is<ir::OptimizerStep>() || !can_overwrite(node)) {
      program.nodes.push_back(std::move(node));
      continue;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) is_updated[node.inputs[i].value] = true;
    program.updates.push_back(std::move(node));
  }
  std::erase_if(program.assignments,
                [&](const ir::Assignment& assignment) -> bool { return is_updated[assignment.variable]; });
}

}  // namespace tarn::capture
