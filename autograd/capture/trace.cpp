#include <algorithm>
#include <unordered_map>

#include "autograd/capture/recording.hpp"
#include "autograd/core/dispatch.hpp"
#include "autograd/core/op_kernel.hpp"
#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {
namespace {

/// Gives placeholders for whatever depends on an input or a variable. Ops on other tensors run at once, which is
/// constant folding.
class Tracer final : public Interpreter {
 public:
  explicit Tracer(Recording& recording) : recording_(recording), program_(recording.program) {}

  /// The innermost one on this thread's stack, or null.
  static Tracer* find() {
    for (Interpreter* level = top(); level != nullptr; level = level->below()) {
      if (auto* tracer = dynamic_cast<Tracer*>(level)) return tracer;
    }
    return nullptr;
  }

  ir::Refs call(const TensorFunction& function, const ir::Refs& inputs) {
    Tensors tensors;
    for (const ir::Ref& input : inputs) tensors.push_back(tensor_of(input));
    return refs_of(function(tensors));
  }

  Tensors handle(const OpPtr& op, const Tensors& inputs) override {
    const auto* builtin = dynamic_cast<const BuiltinOp*>(op.get());
    Communicator* ranks = builtin != nullptr ? builtin->ranks() : nullptr;
    const auto is_traced = [&](const Tensor& input) { return traced_.contains(&TensorData::of(input)); };
    if (ranks == nullptr && std::ranges::none_of(inputs, is_traced)) return tarn::apply(op, inputs);

    const Specs specs = infer_outputs(*op, inputs);
    if (op->is_view()) return {tensor_of({ref_of(inputs[0]).value, specs[0].shape})};
    expect_own(op->output_device(recording_.device));
    if (ranks != nullptr) recording_.ranks = ranks;
    ir::Node node{
        builtin != nullptr ? builtin->kind() : ir::Custom{}, std::make_shared<OpKernel>(op), refs_of(inputs), {}};
    Tensors outputs;
    for (const TensorSpec& spec : specs) {
      checked_bytes(spec, recording_.device);
      node.outputs.push_back(program_.add_value({spec}));
      outputs.push_back(tensor_of(node.outputs.back()));
    }
    program_.nodes.push_back(std::move(node));
    return outputs;
  }

  Tensor read(const Variable& variable) override { return slot_of(variable).current; }

  void assign(const Variable& variable, const Tensor& value) override {
    if (value.shape() != variable.shape())
      fail("variable '{}' has shape {}, but was given a value of shape {}", variable.name(), variable.shape(),
           value.shape());
    Slot& slot = slot_of(variable);
    if (!slot.assignment) {
      slot.assignment = program_.assignments.size();
      program_.assignments.push_back({slot.value, {}});
    }
    const ir::Ref source = ref_of(in_type(value, variable.dtype()));
    program_.assignments[*slot.assignment].source = source;
    slot.current = tensor_of(source);
    if (is_in_users_code_) recording_.user_calls.reset();
  }

  void guard_with(const Tensor& condition, const Variable& verdict) {
    if (program_.guard) refuse_capture("the step holds more than one training step");
    program_.guard = ref_of(condition);
    program_.assignments[slot_of(verdict).assignment.value()].is_guarded = false;
  }

  Tensors call_users_code(const TensorFunction& function, const Tensors& inputs, bool stands_alone) {
    if (is_in_users_code_) return function(inputs);
    recording_.runs_users_code = true;
    // An interpreter above this one, such as a tape, adds ops that lie outside the call.
    if (!stands_alone || top() != this) recording_.user_calls.reset();
    if (!recording_.user_calls) return function(inputs);

    UserCall made{.repeat = function, .inputs = refs_of(inputs), .first_node = program_.nodes.size()};
    is_in_users_code_ = true;
    Tensors outputs;
    try {
      outputs = function(inputs);
    } catch (...) {
      recording_.user_calls.reset();
      throw;
    }
    is_in_users_code_ = false;
    made.outputs = refs_of(outputs);
    made.end_node = program_.nodes.size();
    if (recording_.user_calls) recording_.user_calls->push_back(std::move(made));
    return outputs;
  }

 private:
  /// A variable within the step.
  struct Slot {
    size_t value = 0;  ///< What it holds at the start.
    Tensor current;
    std::optional<size_t> assignment;
  };

  /// A placeholder, kept so that no other tensor gets its address.
  struct Traced {
    Tensor tensor;
    size_t value;
  };

  static void expect_elements(const Shape& shape) {
    if (shape.size() == 0) refuse_capture(fmt::format("a tensor of shape {} is empty", shape));
  }

  void expect_own(Device device) const {
    if (device != recording_.device)
      refuse_capture(fmt::format("the step uses two devices, '{}' and '{}'", recording_.device.name(), device.name()));
  }

  /// A handler's own ops go to the levels below it, so this one must record the cast itself.
  Tensor in_type(const Tensor& value, DType dtype) {
    return value.dtype() == dtype ? value : handle(make_op(ir::Cast{}, dtype), {value})[0];
  }

  Tensor tensor_of(const ir::Ref& ref) {
    if (Tensor constant = recording_.constant_of(ref); constant.defined()) return constant;
    expect_elements(ref.shape);
    Tensor tensor = TensorData::placeholder(program_.spec_of(ref), recording_.device);
    traced_.emplace(&TensorData::of(tensor), Traced{tensor, ref.value});
    return tensor;
  }

  ir::Ref ref_of(const Tensor& tensor) {
    const auto known = traced_.find(&TensorData::of(tensor));
    if (known != traced_.end()) return {known->second.value, tensor.shape()};
    expect_own(tensor.device());
    expect_elements(tensor.shape());
    const Buffer& buffer = TensorData::of(tensor).values();
    const auto [constant, is_new] = constants_.try_emplace(&buffer, program_.values.size());
    if (is_new) {
      program_.add_value({tensor.spec(), ir::Origin::constant, recording_.constants.size(), buffer.data()});
      recording_.constants.push_back(tensor);
    }
    return {constant->second, tensor.shape()};
  }

  ir::Refs refs_of(const Tensors& tensors) {
    ir::Refs refs;
    for (const Tensor& tensor : tensors) refs.push_back(ref_of(tensor));
    return refs;
  }

  Slot& slot_of(const Variable& variable) {
    Slot& slot = slots_[&VariableData::of(variable)];
    if (slot.current.defined()) return slot;
    VariableData::of(variable).placement.depend();
    expect_own(variable.device());
    const ir::Ref start = program_.add_value({variable.spec(), ir::Origin::variable, recording_.variables.size()});
    recording_.variables.push_back(variable);
    slot.value = start.value;
    slot.current = tensor_of(start);
    return slot;
  }

  Recording& recording_;
  ir::Program& program_;
  std::unordered_map<const TensorData*, Traced> traced_;
  std::unordered_map<const Buffer*, size_t> constants_;
  std::unordered_map<const VariableData*, Slot> slots_;
  bool is_in_users_code_ = false;
};

Recording trace_once(const TensorFunction& step, const Specs& inputs, Device device, const RecordingNotes& notes) {
  Recording recording{device};
  ir::Program& program = recording.program;
  for (const TensorSpec& input : inputs)
    program.inputs.push_back(program.add_value({input, ir::Origin::input, program.inputs.size()}));
  try {
    program.outputs = trace_into(recording, step, program.inputs);
  } catch (const Error& error) {
    if (notes.refusal.empty()) throw;
    throw NotCapturable(error.what(), notes.dependencies());  // With the names of the layers that it came through.
  }
  if (!notes.refusal.empty()) throw NotCapturable(notes.refusal, notes.dependencies());
  recording.dependencies = notes.dependencies();
  return recording;
}

}  // namespace

Tensor Recording::constant_of(const ir::Ref& ref) const {
  const ir::Value& value = program.values[ref.value];
  if (value.origin != ir::Origin::constant) return {};
  return TensorData::make({program.spec_of(ref), device, TensorData::of(constants[value.number]).buffer});
}

Variable Recording::variable_of(size_t value) const {
  const ir::Value& entry = program.values[value];
  return entry.origin == ir::Origin::variable ? variables[entry.number] : Variable();
}

Recording trace(const TensorFunction& step, const Specs& inputs, Device device) {
  for (bool is_first_try = true;; is_first_try = false) {
    const RandomState earlier = random_state();
    const RecordingNotes notes;
    try {
      Recording recording = trace_once(step, inputs, device, notes);
      if (notes.seeds_drawn == 0) return recording;
      // Building a layer draws seeds for its weights. The second time round, it is built.
      if (is_first_try && notes.has_made_variable) continue;
      throw NotCapturable("the step draws a fresh seed, which a replay would repeat; use a SeedGenerator",
                          notes.dependencies());
    } catch (const NotCapturable&) {
      // A resumed run tries to record at another step than the first run did, and must still draw the same numbers.
      if (!notes.has_made_variable) give_back_seeds(earlier, notes.seeds_drawn);
      throw;
    }
  }
}

Recording trace(const TensorFunction& step, const Tensors& inputs) {
  const Device device = inputs.empty() ? Device() : inputs[0].device();
  Specs specs;
  for (const Tensor& input : inputs) {
    if (input.device() != device) throw NotCapturable("the step's inputs are on two devices", {});
    specs.push_back(input.spec());
  }
  return trace(step, specs, device);
}

ir::Refs trace_into(Recording& recording, const TensorFunction& function, const ir::Refs& inputs) {
  return Tracer(recording).call(function, inputs);
}

Tensors call_users_code(const TensorFunction& call, const Tensors& inputs, bool stands_alone) {
  Tracer* tracer = Tracer::find();
  return tracer != nullptr ? tracer->call_users_code(call, inputs, stands_alone) : call(inputs);
}

bool proceeds_if(const Tensor& condition, const Variable& verdict) {
  Tracer* tracer = Tracer::find();
  if (tracer == nullptr) return condition.item<bool>();
  tracer->guard_with(condition, verdict);
  return true;
}

}  // namespace tarn::capture
