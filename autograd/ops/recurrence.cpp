#include "autograd/ops/recurrence.hpp"

#include <tarn/derivatives.hpp>
#include <tarn/ops/matmul.hpp>
#include <tarn/ops/sequence.hpp>

#include "autograd/core/dispatch.hpp"
#include "autograd/ops/common.hpp"
#include "autograd/ops/fused_op.hpp"

namespace tarn {
namespace {

/// The gates are input, forget, candidate and output.
Tensors lstm_step(const CellRule& rule, const Tensor& projected, const Tensors& states) {
  const Tensors sums = ops::split(projected + rule.product(states[0], 0, 4), 4, -1);
  const Tensor cell =
      rule.gate_activation(sums[1]) * states[1] + rule.gate_activation(sums[0]) * rule.activation(sums[2]);
  const Tensor hidden = rule.gate_activation(sums[3]) * rule.activation(cell);
  return {hidden, hidden, cell};
}

/// The gates are update, reset and candidate.
Tensors gru_step(const CellRule& rule, const Tensor& projected, const Tensor& earlier) {
  const bool resets_after = rule.cell == ir::Cell::gru_reset_after;
  const int64_t gates_at_once = resets_after ? 3 : 2;
  const Tensors of_input = ops::split(projected, 3, -1);
  const Tensors of_state = ops::split(rule.product(earlier, 0, gates_at_once), gates_at_once, -1);
  const Tensor update = rule.gate_activation(of_input[0] + of_state[0]);
  const Tensor reset = rule.gate_activation(of_input[1] + of_state[1]);
  const Tensor recalled = resets_after ? reset * of_state[2] : rule.product(reset * earlier, 2, 3);
  const Tensor hidden = update * earlier + (1 - update) * rule.activation(of_input[2] + recalled);
  return {hidden, hidden};
}

Tensors cell_step(const CellRule& rule, const Tensor& projected, const Tensors& states) {
  switch (rule.cell) {
    case ir::Cell::simple: return Tensors(2, rule.activation(projected + rule.product(states[0], 0, 1)));
    case ir::Cell::lstm: return lstm_step(rule, projected, states);
    case ir::Cell::gru_reset_before:
    case ir::Cell::gru_reset_after: return gru_step(rule, projected, states[0]);
  }
  fail_for_enumerator(rule.cell);
}

Tensor apply_gate_function(ir::GateFunction function, const Tensor& x) {
  const auto ramp = [](const Tensor& line) { return ops::where(ops::greater_equal(line, 1), 1, ops::relu(line)); };
  switch (function) {
    case ir::GateFunction::tanh: return ops::tanh(x);
    case ir::GateFunction::sigmoid: return ops::sigmoid(x);
    case ir::GateFunction::relu: return ops::relu(x);
    case ir::GateFunction::hard_sigmoid: return ramp(x / 6 + 0.5);
    case ir::GateFunction::hard_sigmoid_keras2: return ramp(x / 5 + 0.5);
  }
  fail_for_enumerator(function);
}

Tensors unfused_recurrence(const ir::Recurrence& kind, const Tensors& in) {
  using enum ir::Recurrence::Operand;
  const int64_t units = in[kernel].shape()[0];
  const auto product = [&](const Tensor& state, int64_t first, int64_t end) {
    const Tensor sums = ops::matmul(state, ops::slice_axis(in[kernel], 1, {first * units, end * units}));
    return kind.cell == ir::Cell::gru_reset_after ? sums + in[bias] : sums;
  };
  const CellRule rule{kind.cell, std::bind_front(apply_gate_function, kind.activation),
                      std::bind_front(apply_gate_function, kind.gate_activation), product};
  const bool is_lstm = kind.cell == ir::Cell::lstm;
  const Tensors states = is_lstm ? Tensors{in[first_hidden], in[first_cell]} : Tensors{in[first_hidden]};
  const SequenceResult result =
      rule.run({in[projected], states, kind.has_mask ? in[mask] : Tensor(), kind.is_reversed});
  return {result.outputs, result.states[0], is_lstm ? result.states[1] : in[first_cell]};
}

class RecurrenceGradient final : public FusedOp {
 public:
  explicit RecurrenceGradient(const ir::Recurrence& recurrence) : recurrence_(recurrence) {}

  std::string_view name() const override { return "recurrence_gradient"; }
  ir::Kind kind() const override { return ir::RecurrenceGradient{recurrence_}; }
  Specs infer(const Specs& in) const override { return {in.begin(), in.begin() + ir::RecurrenceGradient::mask}; }
  std::optional<double> flops(std::span<const In> in, std::span<const Out> /*out*/) const override {
    return 4 * static_cast<double>(in[ir::Recurrence::projected].size() * in[ir::Recurrence::kernel].shape()[0]);
  }

  /// The forward results are functions of the other inputs, so this computes them again.
  Tensors unfused(const Tensors& in) const override {
    using enum ir::RecurrenceGradient::Operand;
    const auto forward = [&](Tensors sources) {
      sources.push_back(in[mask]);
      return unfused_recurrence(recurrence_, sources);
    };
    return tarn::vjp(forward, Tensors(in.begin(), in.begin() + mask)).second(Tensors(in.begin() + upstream, in.end()));
  }

 private:
  ir::Recurrence recurrence_;
};

class Recurrence final : public FusedOp {
 public:
  explicit Recurrence(const ir::Recurrence& recurrence) : recurrence_(recurrence) {}

  std::string_view name() const override { return "recurrence"; }
  ir::Kind kind() const override { return recurrence_; }
  Tensors unfused(const Tensors& in) const override { return unfused_recurrence(recurrence_, in); }
  std::optional<double> flops(std::span<const In> in, std::span<const Out> /*out*/) const override {
    return 2 * static_cast<double>(in[ir::Recurrence::projected].size() * in[ir::Recurrence::kernel].shape()[0]);
  }

  Specs infer(const Specs& in) const override {
    const TensorSpec& projected = in[ir::Recurrence::projected];
    const int64_t units = in[ir::Recurrence::kernel].shape[0];
    const TensorSpec state{{projected.shape[0], units}, projected.dtype};
    return {{projected.shape.with(2, units), projected.dtype},
            state,
            state,
            {saved_shape(projected.shape, units), projected.dtype}};
  }

  /// The gradient is then mapped too, and so reads no saved gates.
  Tensors batch(const Batch& call) const override {
    Tensors outputs = FusedOp::batch(call);
    const Tensor& hidden = outputs[ir::Recurrence::hidden];
    const Shape saved = join({call.size}, saved_shape(hidden.shape().from(1), hidden.shape()[-1]));
    outputs.push_back(ops::zeros(saved, hidden.dtype(), hidden.device()));
    return outputs;
  }

  Tensors vjp(const Pullback& call) const override {
    using enum ir::Recurrence::Output;
    Tensors inputs = call.inputs;
    inputs.insert(inputs.end(), {call.outputs[hidden], call.outputs[saved], call.upstream[hidden],
                                 call.upstream[last_hidden], call.upstream[last_cell]});
    const auto gradient = std::make_shared<RecurrenceGradient>(recurrence_);
    return recurrence_.saves_gates ? apply_fused(gradient, inputs) : gradient->unfused(inputs);
  }

 private:
  Shape saved_shape(const Shape& sequence, int64_t units) const {
    return {sequence[0], recurrence_.saves_gates ? sequence[1] : 1, recurrence_.saved_parts() * units};
  }

  ir::Recurrence recurrence_;
};

}  // namespace

SequenceResult run_steps(const CellStep& step, const Sequence& sequence, const Tensor& first_output) {
  // The carry is the output, and then the states.
  const auto advance = [&](const Tensors& carry, const Tensors& slices) -> ops::Scanned {
    Tensors next = step(slices[0], Tensors(carry.begin() + 1, carry.end()));
    if (next.size() != carry.size()) {
      fail("the cell gives {} tensors; expected its output and then its {} states", next.size(), carry.size() - 1);
    }
    for (size_t i = 0; sequence.mask.defined() && i < next.size(); ++i) {
      Tensor is_taken = slices[1];
      while (is_taken.rank() < next[i].rank()) is_taken = ops::expand_dims(is_taken, -1);
      next[i] = ops::where(is_taken, next[i], carry[i]);
    }
    return {next, {next[0]}};
  };
  Tensors initial = sequence.states;
  initial.insert(initial.begin(), first_output);
  const Tensors inputs = sequence.mask.defined() ? Tensors{sequence.values, sequence.mask} : Tensors{sequence.values};
  const ops::Scanned all = ops::scan(advance, initial, inputs, {.axis = 1, .reverse = sequence.is_reversed});
  return {all.outputs[0], all.carry[0], Tensors(all.carry.begin() + 1, all.carry.end())};
}

SequenceResult CellRule::run(const Sequence& projected) const {
  return run_steps(std::bind_front(cell_step, std::cref(*this)), projected, projected.states[0]);
}

SequenceResult run_recurrence(ir::Recurrence kind, const Sequence& projected, const Tensor& kernel,
                              const Tensor& bias) {
  const Tensor& x = projected.values;
  kind.is_reversed = projected.is_reversed;
  kind.has_mask = projected.mask.defined();
  kind.saves_gates = is_recording();
  const bool is_lstm = kind.cell == ir::Cell::lstm;
  const Tensors inputs{x,
                       kernel,
                       bias.defined() ? bias : ops::zeros({kernel.shape()[1]}, x.dtype(), x.device()),
                       projected.states[0],
                       is_lstm ? projected.states[1] : ops::zeros_like(projected.states[0]),
                       kind.has_mask ? projected.mask : ops::zeros({1, 1}, DType::boolean, x.device())};
  const Tensors results = apply_fused(std::make_shared<Recurrence>(kind), inputs);
  using enum ir::Recurrence::Output;
  Tensors states{results[last_hidden]};
  if (is_lstm) states.push_back(results[last_cell]);
  return {results[hidden], results[last_hidden], states};
}

}  // namespace tarn
