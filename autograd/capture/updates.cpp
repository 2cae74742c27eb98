#include <utility>

#include "autograd/capture/passes.hpp"

namespace tarn::capture {

void separate_updates(Program& program) {
  const std::vector<int> uses = program.use_counts();
  std::vector<std::optional<size_t>> sources(program.values.size());
  for (const Assignment& assignment : program.assignments) sources[assignment.variable] = assignment.source.value;

  std::vector<bool> is_updated(program.values.size());
  for (Node& node : std::exchange(program.nodes, {})) {
    // Each output must go to the variable that it came from and nowhere else, and no gradient may be overwritten.
    bool is_in_place = node.as<form::Update>() != nullptr;
    for (size_t i = 0; is_in_place && i < node.inputs.size(); ++i) {
      const std::optional<size_t>& source = sources[node.inputs[i].value];
      is_in_place = i < node.outputs.size() ? source == node.outputs[i].value && uses[*source] == 1 : !source;
    }
    for (size_t i = 0; is_in_place && i < node.outputs.size(); ++i) is_updated[node.inputs[i].value] = true;
    (is_in_place ? program.updates : program.nodes).push_back(std::move(node));
  }
  std::erase_if(program.assignments, [&](const Assignment& assignment) { return is_updated[assignment.variable]; });
}

}  // namespace tarn::capture
