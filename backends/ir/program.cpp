#include <tarn/ir/program.hpp>

#include <algorithm>

namespace tarn::ir {
namespace {

template <class RefType, class ProgramType>
std::vector<RefType*> results_of(ProgramType& program) {
  std::vector<RefType*> results;
  for (RefType& output : program.outputs) results.push_back(&output);
  for (auto& assignment : program.assignments) results.push_back(&assignment.source);
  for (auto& update : program.updates) {
    for (RefType& input : update.inputs) results.push_back(&input);
  }
  if (program.guard) results.push_back(&*program.guard);
  return results;
}

}  // namespace

double Kernel::flops(std::span<const In> inputs, std::span<const Out> outputs) const {
  return static_cast<double>(std::max(inputs[0].size(), outputs[0].size()));
}

Ref Program::add_value(Value value) {
  values.push_back(std::move(value));
  return {values.size() - 1, values.back().spec.shape};
}

std::vector<TensorSpec> Program::specs_of(const Refs& refs) const {
  std::vector<TensorSpec> specs;
  for (const Ref& ref : refs) specs.push_back(spec_of(ref));
  return specs;
}

std::vector<Ref*> Program::results() { return results_of<Ref>(*this); }
std::vector<const Ref*> Program::results() const { return results_of<const Ref>(*this); }

std::vector<int> Program::use_counts() const {
  std::vector<int> counts(values.size());
  for (const Node& node : nodes) {
    for (const Ref& input : node.inputs) ++counts[input.value];
  }
  for (const Ref* result : results()) ++counts[result->value];
  return counts;
}

std::vector<size_t> Program::changed_variables() const {
  std::vector<size_t> changed;
  for (const Assignment& assignment : assignments) changed.push_back(assignment.variable);
  for (const Node& update : updates) {
    for (size_t i = 0; i < update.outputs.size(); ++i) changed.push_back(update.inputs[i].value);
  }
  return changed;
}

}  // namespace tarn::ir
