#include <unordered_map>

#include "autograd/capture/program.hpp"
#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {
namespace {

/// Gives placeholders for whatever depends on an input or a variable. Ops on other tensors run at once.
class Tracer final : public Interpreter {
 public:
  explicit Tracer(Program& recorded) : program(recorded) {}

  Tensor tensor_of(const Ref& ref) {
    const Tensor& constant = program.values[ref.value].constant;
    if (constant.defined())
      return TensorData::make({{ref.shape, constant.dtype()}, program.device, TensorData::of(constant).buffer});
    Tensor tensor = TensorData::placeholder({ref.shape, program.values[ref.value].spec.dtype}, program.device);
    if (tensor.size() == 0) fail("a tensor of shape {} is empty", ref.shape);
    traced_.emplace(&TensorData::of(tensor), std::pair(tensor, ref.value));
    return tensor;
  }

  Ref ref_of(const Tensor& tensor) {
    const auto known = traced_.find(&TensorData::of(tensor));
    if (known != traced_.end()) return {known->second.second, tensor.shape()};
    expect_own(tensor.device());
    if (tensor.size() == 0) fail("a tensor of shape {} is empty", tensor.shape());
    const auto [constant, is_new] = constants_.try_emplace(&TensorData::of(tensor).values(), program.values.size());
    if (is_new) program.add_value({tensor.spec(), tensor});
    return {constant->second, tensor.shape()};
  }

  Refs call(const TensorFunction& function, const Refs& inputs) {
    Tensors tensors;
    for (const Ref& input : inputs) tensors.push_back(tensor_of(input));
    Refs outputs;
    for (const Tensor& output : function(tensors)) outputs.push_back(ref_of(output));
    return outputs;
  }

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    const auto is_traced = [&](const Tensor& input) { return traced_.contains(&TensorData::of(input)); };
    if (std::none_of(inputs.begin(), inputs.end(), is_traced) && form_of<Ordered>(*op) == nullptr)
      return tarn::apply(op, inputs);
    const Specs specs = infer_outputs(*op, inputs);
    if (op->is_view()) return {tensor_of({ref_of(inputs[0]).value, specs[0].shape})};
    expect_own(op->output_device(program.device));
    Node node{op, {}, {}};
    Tensors outputs;
    for (const Tensor& input : inputs) node.inputs.push_back(ref_of(input));
    for (const TensorSpec& spec : specs) {
      checked_bytes(spec);
      outputs.push_back(tensor_of(node.outputs.emplace_back(program.add_value({spec}))));
    }
    program.nodes.push_back(std::move(node));
    return outputs;
  }

  Tensor read(const Variable& variable) override { return slot(variable).current; }

  void assign(const Variable& variable, const Tensor& value) override {
    if (value.spec() != variable.spec())
      fail("variable '{}' is given a value of another type or shape", variable.name());
    Slot& own = slot(variable);
    if (!own.assignment) {
      own.assignment = program.assignments.size();
      program.assignments.push_back({own.value, {}});
    }
    own.current = tensor_of(program.assignments[*own.assignment].source = ref_of(value));
  }

  void guard_with(const Tensor& condition, const Variable& verdict) {
    if (program.guard) fail("it holds more than one training step");
    program.guard = ref_of(condition);
    program.assignments[slot(verdict).assignment.value()].is_guarded = false;
  }

  Program& program;

 private:
  struct Slot {
    size_t value = 0;
    Tensor current;
    std::optional<size_t> assignment;
  };

  void expect_own(Device device) const {
    if (device != program.device) fail("it uses two devices, '{}' and '{}'", program.device.name(), device.name());
  }

  Slot& slot(const Variable& variable) {
    Slot& own = slots_[&VariableData::of(variable)];
    if (own.current.defined()) return own;
    expect_own(variable.device());
    own.value = program.values.size();
    own.current = tensor_of(program.add_value({variable.spec(), {}, variable}));
    return own;
  }

  std::unordered_map<const TensorData*, std::pair<Tensor, size_t>> traced_;
  std::unordered_map<const Buffer*, size_t> constants_;
  std::unordered_map<const VariableData*, Slot> slots_;
};

}  // namespace

Program trace(const TensorFunction& step, const Tensors& inputs) {
  Program program{inputs.empty() ? Device() : inputs[0].device()};
  for (const Tensor& input : inputs) {
    if (input.device() != program.device) fail("its inputs are on two devices");
    program.inputs.push_back(program.add_value({input.spec()}));
  }
  const int64_t seeds_before = seeds_drawn_by_thread();
  program.outputs = trace_into(program, step, program.inputs);
  if (seeds_drawn_by_thread() != seeds_before)
    fail("it draws a fresh seed, which a replay would repeat; use a SeedGenerator");
  return program;
}

Refs trace_into(Program& program, const TensorFunction& function, const Refs& inputs) {
  return Tracer(program).call(function, inputs);
}

bool proceeds_if(const Tensor& condition, const Variable& verdict) {
  for (Interpreter* level = Interpreter::top(); level != nullptr; level = level->below()) {
    auto* tracer = dynamic_cast<Tracer*>(level);
    if (tracer == nullptr) continue;
    tracer->guard_with(condition, verdict);
    return true;
  }
  return condition.item<bool>();
}

}  // namespace tarn::capture
