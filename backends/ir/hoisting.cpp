#include <tarn/ir/rewriter.hpp>

#include <algorithm>
#include <utility>

namespace tarn::ir {
namespace {

bool must_run_at_each_step(const Node& node) {
  const auto* custom = node.kind.as<Custom>();
  return node.kind.is<AllReduce>() || (custom != nullptr && custom->is_replaceable);
}

}  // namespace

std::vector<bool> find_invariant_values(const Program& program) {
  std::vector<bool> is_invariant;
  for (const Value& value : program.values)
    is_invariant.push_back(value.origin == Origin::constant || value.origin == Origin::variable);
  for (const size_t variable : program.changed_variables()) is_invariant[variable] = false;
  for (const Node& node : program.hoisted) {
    for (const Ref& output : node.outputs) is_invariant[output.value] = true;
  }
  return is_invariant;
}

void hoist_constants(Program& program) {
  std::vector<bool> is_invariant = find_invariant_values(program);
  const auto reads_invariant = [&](const Ref& input) -> bool { return is_invariant[input.value]; };
  for (Node& node : std::exchange(program.nodes, {})) {
    if (must_run_at_each_step(node) || !std::ranges::all_of(node.inputs, reads_invariant)) {
      program.nodes.push_back(std::move(node));
      continue;
    }
    for (const Ref& output : node.outputs) is_invariant[output.value] = true;
    program.hoisted.push_back(std::move(node));
  }
}

}  // namespace tarn::ir
