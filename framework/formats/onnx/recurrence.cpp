#include "framework/formats/onnx/recurrence.hpp"

#include <tarn/ir/rewriter.hpp>
#include <tarn/ops.hpp>

#include <map>

#include "autograd/capture/passes.hpp"
#include "backends/support/fail.hpp"

namespace tarn::onnx {
namespace {

constexpr size_t input_kernel = ir::Recurrence::mask + 1;
constexpr size_t input_bias = input_kernel + 1;

/// Finds what `projected` is made from.
class Projections {
 public:
  explicit Projections(const ir::Program& program) : program_(program) {
    for (const ir::Node& node : program.nodes) {
      if (node.kind.is<ir::Matmul, ir::BinaryFunction>()) producers_.emplace(node.outputs[0].value, node);
    }
  }

  /// The input, its kernel and perhaps its bias. None if ONNX's operators do not fit: they take only masks that hide
  /// the end of each sequence, and nothing says that a mask does.
  ir::Refs operands_behind(const ir::Node& node) const {
    const auto* kind = node.kind.as<ir::Recurrence>();
    if (kind == nullptr || kind->has_mask) return {};
    if (!is_constant(node.inputs[ir::Recurrence::kernel]) || !is_constant(node.inputs[ir::Recurrence::bias])) return {};
    const ir::Ref& projected = node.inputs[ir::Recurrence::projected];
    const ir::Node* source = producer_of(projected);
    ir::Refs operands;
    if (source != nullptr && source->kind == ir::Kind(ir::BinaryFunction{Binary::add})) {
      const ir::Ref& bias = source->inputs[1];
      if (!is_constant(bias) || bias.shape != Shape{projected.shape[2]}) return {};
      operands.push_back(bias);
      source = producer_of(source->inputs[0]);
    }
    if (source == nullptr || !(source->kind == ir::Kind(ir::Matmul{false, false}))) return {};
    const ir::Ref& kernel = source->inputs[ir::Matmul::b];
    if (!is_constant(kernel) || kernel.shape.rank() != 2 || kernel.shape[1] != projected.shape[2]) return {};
    operands.insert(operands.begin(),
                    {{source->inputs[ir::Matmul::a].value, projected.shape.with(2, kernel.shape[0])}, kernel});
    return operands;
  }

 private:
  bool is_constant(const ir::Ref& ref) const { return program_.values[ref.value].origin == ir::Origin::constant; }

  const ir::Node* producer_of(const ir::Ref& ref) const {
    const auto found = producers_.find(ref.value);
    return found == producers_.end() ? nullptr : &found->second;
  }

  const ir::Program& program_;
  std::map<size_t, ir::Node> producers_;
};

/// Gates go along the last axis, and ONNX has an LSTM's in the order input, output, forget, candidate.
Tensor in_onnx_order(const Tensor& weights, ir::Cell cell) {
  if (cell != ir::Cell::lstm) return weights;
  const Tensors gates = ops::split(weights, 4, -1);
  return ops::concatenate({gates[0], gates[3], gates[1], gates[2]}, -1);
}

std::vector<Attribute> activation_attributes(const ir::Recurrence& kind) {
  std::vector<ir::GateFunction> functions{kind.activation};
  if (kind.cell != ir::Cell::simple) functions.insert(functions.begin(), kind.gate_activation);
  if (kind.cell == ir::Cell::lstm) functions.push_back(kind.activation);
  std::vector<std::string> names;
  std::vector<float> slopes;
  for (const ir::GateFunction function : functions) {
    switch (function) {
      case ir::GateFunction::tanh: names.emplace_back("Tanh"); break;
      case ir::GateFunction::sigmoid: names.emplace_back("Sigmoid"); break;
      case ir::GateFunction::relu: names.emplace_back("Relu"); break;
      case ir::GateFunction::hard_sigmoid:
      case ir::GateFunction::hard_sigmoid_keras2:
        names.emplace_back("HardSigmoid");
        slopes.push_back(function == ir::GateFunction::hard_sigmoid ? 1.0F / 6 : 0.2F);
        break;
    }
  }
  if (slopes.empty()) return {{"activations", names}};
  return {{"activations", names},
          {"activation_alpha", slopes},
          {"activation_beta", std::vector<float>(slopes.size(), 0.5F)}};
}

const char* operator_name(ir::Cell cell) {
  if (cell == ir::Cell::simple) return "RNN";
  return cell == ir::Cell::lstm ? "LSTM" : "GRU";
}

}  // namespace

void expand_all_but_recurrences(capture::Recording& recording, const std::function<bool(const ir::Node&)>& stays) {
  const Projections before(recording.program);
  capture::expand_fused_ops(recording,
                            [&](const ir::Node& node) { return !before.operands_behind(node).empty() || stays(node); });
  const Projections after(recording.program);
  for (ir::Node& node : recording.program.nodes) {
    const ir::Refs operands = after.operands_behind(node);
    if (operands.empty()) continue;
    node.inputs[ir::Recurrence::projected] = operands[0];
    node.inputs.insert(node.inputs.end(), operands.begin() + 1, operands.end());
  }
  ir::remove_dead_nodes(recording.program);
}

bool is_weight_operand(size_t operand) {
  return operand == ir::Recurrence::kernel || operand == ir::Recurrence::bias || operand >= ir::Recurrence::mask;
}

Values translate_recurrence(const Call& call, const ir::Recurrence& kind) {
  using enum ir::Recurrence::Operand;
  Graph& g = call.graph;
  const Tensors& constants = call.constants;
  const bool is_lstm = kind.cell == ir::Cell::lstm;
  // ONNX's arrays have the steps first, and an axis for the direction.
  const auto matrix = [&](const Tensor& weights) {
    return g.constant(ops::expand_dims(ops::transpose(in_onnx_order(weights, kind.cell)), 0));
  };
  const Tensor first_bias = constants.size() > input_bias ? constants[input_bias] : ops::zeros_like(constants[bias]);
  const Tensor biases = ops::concatenate({in_onnx_order(first_bias, kind.cell), constants[bias]});
  const Value first_axis = g.integers({0});
  Values inputs{g.transpose(call.inputs[projected], {1, 0, 2}),
                matrix(constants.at(input_kernel)),
                matrix(constants[kernel]),
                g.constant(ops::expand_dims(biases, 0)),
                Value(),
                g.node("Unsqueeze", {call.inputs[first_hidden], first_axis})};
  if (is_lstm) inputs.push_back(g.node("Unsqueeze", {call.inputs[first_cell], first_axis}));

  std::vector<Attribute> attributes = activation_attributes(kind);
  attributes.push_back({"hidden_size", constants[kernel].shape()[0]});
  attributes.push_back({"direction", std::string(kind.is_reversed ? "reverse" : "forward")});
  if (kind.cell == ir::Cell::gru_reset_after) attributes.push_back({"linear_before_reset", int64_t{1}});
  const Values results = g.node_with_outputs(is_lstm ? 3 : 2, operator_name(kind.cell), inputs, attributes);

  Values outputs{g.transpose(g.node("Squeeze", {results[0], g.integers({1})}), {1, 0, 2})};
  for (size_t i = 1; i < results.size(); ++i) outputs.push_back(g.node("Squeeze", {results[i], first_axis}));
  return outputs;
}

}  // namespace tarn::onnx
