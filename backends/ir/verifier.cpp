#include <tarn/ir/program.hpp>

#include "backends/support/fail.hpp"

namespace tarn::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program), is_written_(program.values.size()) {}

  void run() {
    // Hoisted nodes come first, so at that point they can read nothing but what never changes.
    for (size_t i = 0; i < program_.values.size(); ++i) {
      const Origin origin = program_.values[i].origin;
      is_written_[i] = origin == Origin::constant || origin == Origin::variable;
    }
    for (const Node& update : program_.updates) {
      if (update.inputs.size() < update.outputs.size()) fail("an update has more outputs than inputs");
    }
    const std::vector<size_t> changed = program_.changed_variables();
    for (const size_t variable : changed) {
      if (value_at(variable).origin != Origin::variable) fail("value {} is assigned, but is no variable", variable);
      if (!is_written_[variable]) fail("the variable in value {} is assigned twice", variable);
      is_written_[variable] = false;
    }
    check_nodes("hoisted node", program_.hoisted);

    for (const size_t variable : changed) is_written_[variable] = true;
    for (const Ref& input : program_.inputs) write(input);
    check_nodes("node", program_.nodes);
    in_context("a result", [&] { check_results(); });
    check_nodes("update", program_.updates);
  }

 private:
  const Value& value_at(size_t index) const {
    if (index >= program_.values.size()) fail("there is no value {}", index);
    return program_.values[index];
  }

  void check_size(const Ref& ref) const {
    const Shape& own = value_at(ref.value).spec.shape;
    if (own.size() != ref.shape.size()) fail("value {} has shape {}, but is used as {}", ref.value, own, ref.shape);
  }

  void read(const Ref& ref) const {
    check_size(ref);
    if (!is_written_[ref.value]) fail("value {} is read before it is written", ref.value);
  }

  void write(const Ref& ref) {
    check_size(ref);
    if (is_written_[ref.value]) fail("value {} is written twice", ref.value);
    is_written_[ref.value] = true;
  }

  void check_nodes(const char* list, const Nodes& nodes) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (!nodes[i].kernel) fail("{} {} has no kernel", list, i);
      in_context([&] { return fmt::format("{} {} ({})", list, i, nodes[i].kernel->name()); },
                 [&] { check_node(nodes[i]); });
    }
  }

  void check_node(const Node& node) {
    if (node.inputs.empty() || node.outputs.empty()) fail("a node needs an input and an output");
    for (const Ref& input : node.inputs) read(input);
    for (const Ref& output : node.outputs) write(output);
    const std::vector<TensorSpec> inferred = node.kernel->infer(program_.specs_of(node.inputs));
    if (inferred.size() != node.outputs.size())
      fail("the node has {} outputs, but its kernel gives {}", node.outputs.size(), inferred.size());
    for (size_t i = 0; i < inferred.size(); ++i) {
      const TensorSpec stated = program_.spec_of(node.outputs[i]);
      if (stated == inferred[i]) continue;
      fail("output {} is {} {}, but its kernel gives {} {}", i, stated.dtype, stated.shape, inferred[i].dtype,
           inferred[i].shape);
    }
  }

  void check_results() const {
    for (const Ref* result : program_.results()) read(*result);
    for (const Assignment& assignment : program_.assignments) {
      const TensorSpec& wanted = program_.values[assignment.variable].spec;
      const TensorSpec given = program_.spec_of(assignment.source);
      if (given != wanted)
        fail("a variable of {} {} is assigned {} {}", wanted.dtype, wanted.shape, given.dtype, given.shape);
    }
    if (!program_.guard) return;
    const TensorSpec guard = program_.spec_of(*program_.guard);
    if (guard.dtype != DType::boolean || guard.shape.size() != 1)
      fail("the guard is {} {}; expected one bool", guard.dtype, guard.shape);
  }

  const Program& program_;
  std::vector<bool> is_written_;
};

}  // namespace

void verify(const Program& program) { Verifier(program).run(); }

}  // namespace tarn::ir
