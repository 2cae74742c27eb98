// RNN, GRU and LSTM. Their weights and states have a first axis for the directions.

#include <cmath>

#include "autograd/ops/common.hpp"
#include "autograd/ops/recurrence.hpp"
#include "layers/config/names.hpp"
#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

class RecurrentNode {
 public:
  RecurrentNode(NodeCall& node, ir::Cell cell) : node_(node), cell_(cell), is_batch_first_(node.flag("layout")) {
    if (cell == ir::Cell::gru_reset_before && node.flag("linear_before_reset")) cell_ = ir::Cell::gru_reset_after;
    node.attributes.unsupported("clip", nullptr);
    node.attributes.unsupported("input_forget", 0);
    node.attributes.ignore({"hidden_size", "output_sequence"});
    const int direction =
        choice_of("direction", node.text("direction", "forward"), {"forward", "reverse", "bidirectional"});
    is_reversed_ = direction == 2 ? std::vector{false, true} : std::vector{direction == 1};
    read_activations();
  }

  Tensors run() {
    const Tensor given = node_.tensor(sequence);
    expect_shape("the input", given.shape(), {unknown, unknown, unknown});
    node_.work_along(given, is_batch_first_ ? 1 : 0);
    const Tensor x = is_batch_first_ ? given : ops::transpose(given, {1, 0, 2});
    const Tensor mask = node_.has(lengths) ? ops::arange(x.shape()[1], DType::int64, x.device()) <
                                                 ops::reshape(node_.tensor(lengths), {-1, 1})
                                           : Tensor();
    std::vector<Tensors> results(is_lstm() ? 3 : 2);
    for (int64_t direction = 0; direction < std::ssize(is_reversed_); ++direction) {
      const SequenceResult own = run_direction(direction, x, mask);
      results[0].push_back(mask.defined() ? ops::where(ops::expand_dims(mask, -1), own.outputs, 0) : own.outputs);
      for (size_t i = 0; i < own.states.size(); ++i) results[i + 1].push_back(own.states[i]);
    }
    const Tensor outputs = ops::stack(results[0], 2);  // (batch, steps, directions, units)
    Tensors all{is_batch_first_ ? outputs : ops::transpose(outputs, {1, 2, 0, 3})};
    for (size_t i = 1; i < results.size(); ++i) all.push_back(ops::stack(results[i], is_batch_first_ ? 1 : 0));
    return all;
  }

 private:
  enum Input { sequence, input_kernel, recurrent_kernel, biases, lengths, first_hidden, first_cell, peepholes };

  bool is_lstm() const { return cell_ == ir::Cell::lstm; }
  int64_t gates() const { return ir::Recurrence{cell_}.gates(); }
  /// The gates' function comes first, unless there are no gates.
  size_t functions_of_direction() const { return is_lstm() ? 3 : std::min<size_t>(gates(), 2); }

  void read_activations() {
    const auto slopes = node_.attribute("activation_alpha", std::vector<double>());
    const auto offsets = node_.attribute("activation_beta", std::vector<double>());
    size_t ramps = 0;
    for (const std::string& name : node_.attribute("activations", std::vector<std::string>())) {
      auto function = static_cast<ir::GateFunction>(
          choice_of("activations", lowered(name), {"tanh", "sigmoid", "relu", "hardsigmoid"}));
      if (function == ir::GateFunction::hard_sigmoid) {
        const auto is_near = [](double a, double b) { return static_cast<float>(a) == static_cast<float>(b); };
        const double slope = ramps < slopes.size() ? slopes[ramps] : 0.2;
        const double offset = ramps < offsets.size() ? offsets[ramps] : 0.5;
        if (offset != 0.5 || !(is_near(slope, 0.2) || is_near(slope, 1.0 / 6))) {
          fail("HardSigmoid is supported with an alpha of 1/5 or 1/6, and a beta of 1/2");
        }
        if (is_near(slope, 0.2)) function = ir::GateFunction::hard_sigmoid_keras2;
        ++ramps;
      }
      functions_.push_back(function);
    }
  }

  ir::Recurrence kind_of(int64_t direction) const {
    const size_t count = functions_of_direction();
    if (functions_.empty()) return {cell_};
    if (functions_.size() < count * is_reversed_.size())
      fail("activations lists {} functions for each direction", count);
    const auto own = std::span(functions_).subspan(direction * count, count);
    if (is_lstm() && own[1] != own[2]) fail("an LSTM's second and third activations must be the same");
    return {cell_, own.back(), own.front()};
  }

  /// One direction's part of an input, with its gates on the last axis, in Keras's order.
  Tensor in_keras_order(const Tensor& weights) const {
    if (!is_lstm()) return ops::transpose(weights);
    const Tensors parts = ops::split(weights, 4, 0);  // Input, output, forget and candidate.
    return ops::transpose(ops::concatenate({parts[0], parts[2], parts[3], parts[1]}));
  }

  /// One that was saved for a batch of 1 serves any batch.
  Tensor first_state(size_t input, int64_t direction, const Shape& shape) const {
    if (!node_.has(input)) return ops::zeros(shape, node_.float_type, node_.device);
    return ops::broadcast_to(ops::unstack(node_.tensor(input), is_batch_first_ ? 1 : 0).at(direction), shape);
  }

  SequenceResult run_direction(int64_t direction, const Tensor& x, const Tensor& mask) const {
    const int64_t units = node_.tensor(recurrent_kernel).shape()[-1];
    const int64_t directions = std::ssize(is_reversed_);
    expect_shape("R", node_.tensor(recurrent_kernel).shape(), {directions, gates() * units, units});
    expect_shape("W", node_.tensor(input_kernel).shape(), {directions, gates() * units, x.shape()[2]});
    for (const size_t input : {first_hidden, first_cell}) {
      if (node_.has(input))
        expect_shape("a state", node_.tensor(input).shape(),
                     Shape{unknown, unknown, units}.with(is_batch_first_ ? 1 : 0, directions));
    }
    Sequence steps{
        ops::matmul(x, in_keras_order(node_.tensor(input_kernel)[direction])), {}, mask, is_reversed_[direction]};
    Tensor recurrent_bias;
    if (node_.has(biases)) {
      expect_shape("B", node_.tensor(biases).shape(), {directions, 2 * gates() * units});
      const Tensors both = ops::split(node_.tensor(biases)[direction], 2);
      if (cell_ == ir::Cell::gru_reset_after) recurrent_bias = both[1];
      steps.values = steps.values + in_keras_order(recurrent_bias.defined() ? both[0] : both[0] + both[1]);
    }
    steps.states.push_back(first_state(first_hidden, direction, {x.shape()[0], units}));
    if (is_lstm()) steps.states.push_back(first_state(first_cell, direction, {x.shape()[0], units}));
    const Tensor kernel = in_keras_order(node_.tensor(recurrent_kernel)[direction]);
    if (is_lstm() && node_.has(peepholes)) return run_with_peepholes(steps, kernel, node_.tensor(peepholes)[direction]);
    return run_recurrence(kind_of(direction), steps, kernel, recurrent_bias);
  }

  /// The input, output and forget gates also see the cell state.
  SequenceResult run_with_peepholes(const Sequence& steps, const Tensor& kernel, const Tensor& weights) const {
    if (!functions_.empty()) fail("activations are not supported together with peepholes");
    const Tensors peeps = ops::split(weights, 3);
    const auto step = [&](const Tensor& projected, const Tensors& states) {
      const Tensors sums = ops::split(projected + ops::matmul(states[0], kernel), 4, -1);
      const Tensor cell = ops::sigmoid(sums[1] + peeps[2] * states[1]) * states[1] +
                          ops::sigmoid(sums[0] + peeps[0] * states[1]) * ops::tanh(sums[2]);
      const Tensor hidden = ops::sigmoid(sums[3] + peeps[1] * cell) * ops::tanh(cell);
      return Tensors{hidden, hidden, cell};
    };
    return run_steps(step, steps, steps.states[0]);
  }

  NodeCall& node_;
  ir::Cell cell_;
  bool is_batch_first_;
  std::vector<bool> is_reversed_;  ///< For each direction.
  std::vector<ir::GateFunction> functions_;
};

}  // namespace

void add_recurrent_operators(OperatorTable& table) {
  constexpr size_t weight_inputs = 4;
  for (const auto& entry :
       {std::pair("RNN", ir::Cell::simple), {"GRU", ir::Cell::gru_reset_before}, {"LSTM", ir::Cell::lstm}}) {
    table[entry.first] = {[cell = entry.second](NodeCall& node) { return RecurrentNode(node, cell).run(); },
                          weight_inputs};
  }
}

}  // namespace tarn::onnx
