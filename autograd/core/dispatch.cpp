#include "autograd/core/dispatch.hpp"

#include <algorithm>
#include <utility>

#include "autograd/core/op_kernel.hpp"
#include "autograd/core/tensor_data.hpp"
#include "backends/ir/profile.hpp"
#include "backends/support/fail.hpp"

namespace tarn {
namespace {

thread_local Interpreter* top_of_stack = nullptr;

template <class View>
std::vector<View> views_of(const Tensors& tensors) {
  std::vector<View> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    views.push_back({TensorData::of(tensor).values().data(), tensor.dtype(), &tensor.shape()});
  }
  return views;
}

Device common_device(const Tensors& inputs) {
  const Device device = inputs.front().device();
  for (const Tensor& input : inputs) {
    if (input.device() == device) continue;
    fail("the inputs are on different devices, '{}' and '{}'; move one with to()", device.name(),
         input.device().name());
  }
  return device;
}

/// Runs the op's kernel, or for empty tensors does what `Op::run` promises in its place.
void run_into(const OpPtr& op, const Tensors& inputs, const Tensors& outputs) {
  Backend& backend = common_device(inputs).backend();
  const auto is_empty = [](const Tensor& tensor) { return TensorData::of(tensor).values().bytes() == 0; };
  if (std::all_of(outputs.begin(), outputs.end(), is_empty)) return;
  const std::vector<Out> targets = views_of<Out>(outputs);
  if (std::none_of(inputs.begin(), inputs.end(), is_empty) || op->runs_on_empty_input()) {
    run_kernel(OpKernel(op), backend, views_of<In>(inputs), targets);
    return;
  }
  for (const Out& target : targets) {
    if (target.size() > 0) backend.fill(0, target);
  }
}

/// The bottom of the stack: checks the inputs, allocates the outputs and runs the op.
Tensors execute(const OpPtr& op, const Tensors& inputs) {
  const Specs specs = infer_outputs(*op, inputs);
  return in_context(op->name(), [&] {
    const TensorData& first = TensorData::of(inputs.front());
    first.values();  // Refuses a placeholder.
    if (op->is_view()) return Tensors{TensorData::make({specs.front(), first.device, first.buffer})};
    Tensors outputs;
    outputs.reserve(specs.size());
    for (const TensorSpec& spec : specs) outputs.push_back(TensorData::allocate(spec, op->output_device(first.device)));
    run_into(op, inputs, outputs);
    return outputs;
  });
}

}  // namespace

Interpreter::Interpreter() : below_(top_of_stack), serial_(next_serial()) { top_of_stack = this; }

void Interpreter::leave() {
  // Tapes need not end in the order they began.
  Interpreter** link = &top_of_stack;
  while (*link != nullptr && *link != this) link = &(*link)->below_;
  if (*link == this) *link = below_;
}

int64_t Interpreter::next_serial() {
  static std::atomic<int64_t> count{0};
  return ++count;
}

Interpreter* Interpreter::top() { return top_of_stack; }

Interpreter::Lowered::Lowered() : handler_(top_of_stack) { top_of_stack = handler_->below_; }
Interpreter::Lowered::~Lowered() { top_of_stack = handler_; }

Interpreter::Suspended::Suspended() : top_(std::exchange(top_of_stack, nullptr)) {}
Interpreter::Suspended::~Suspended() { top_of_stack = top_; }

bool is_recording() {
  for (const Interpreter* level = top_of_stack; level != nullptr; level = level->below()) {
    if (level->is_recording()) return true;
  }
  return false;
}

bool is_watched(const Tensor& tensor) {
  for (const Interpreter* level = top_of_stack; level != nullptr; level = level->below()) {
    if (level->watches(tensor)) return true;
  }
  return false;
}

Specs infer_outputs(const Op& op, const Tensors& inputs) {
  return in_context(op.name(), [&] {
    if (inputs.empty()) fail("an op needs at least one input");
    Specs specs;
    specs.reserve(inputs.size());
    for (const Tensor& input : inputs) specs.push_back(input.spec());
    specs = op.infer(specs);
    for (const TensorSpec& spec : specs) spec.shape.size();  // Refuses a shape that overflows.
    return specs;
  });
}

Tensors apply(const OpPtr& op, const Tensors& inputs) {
  if (!op) fail("apply: the op is null");
  if (top_of_stack == nullptr) return execute(op, inputs);
  return Interpreter::Lowered()->handle(op, inputs);
}

void apply_in_place(const OpPtr& op, const Variables& variables, const Tensors& others) {
  Tensors current;
  bool is_unshared = top_of_stack == nullptr;
  for (const Variable& variable : variables) {
    variable.value();  // Initialises it.
    is_unshared = is_unshared && TensorData::is_unshared(VariableData::of(variable).value);
    current.push_back(variable.value());
  }
  Tensors inputs = current;
  inputs.insert(inputs.end(), others.begin(), others.end());
  if (is_unshared) {
    infer_outputs(*op, inputs);
    in_context(op->name(), [&] { run_into(op, inputs, current); });
    for (const Variable& variable : variables) ++VariableData::of(variable).version;
    return;
  }
  const Tensors next = tarn::apply(op, inputs);
  for (size_t i = 0; i < variables.size(); ++i) variables[i].assign(next[i]);
}

Tensors ShapeInference::handle(const OpPtr& op, const Tensors& inputs) {
  Tensors outputs;
  for (const TensorSpec& spec : infer_outputs(*op, inputs)) outputs.push_back(TensorData::placeholder(spec));
  return outputs;
}

Tensor ShapeInference::read(const Variable& variable) { return TensorData::placeholder(variable.spec()); }

}  // namespace tarn
