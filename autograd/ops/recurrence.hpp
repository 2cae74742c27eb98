// The arithmetic of Keras's recurrent cells, over whole sequences of (batch, steps, ...).
#pragma once

#include <tarn/ir/kinds.hpp>
#include <tarn/tensor.hpp>

namespace tarn {

struct Sequence {
  Tensor values;
  Tensors states;            ///< Before the first step.
  Tensor mask{};             ///< (batch, steps), or none. A step where it is false changes no state.
  bool is_reversed = false;  ///< Whether the steps are taken from the last to the first.
};

struct SequenceResult {
  Tensor outputs;      ///< In the order of the input. A masked step repeats the output before it.
  Tensor last_output;  ///< Of the step that was taken last.
  Tensors states;
};

/// From one step's input and the states, to the output followed by the next states.
using CellStep = std::function<Tensors(const Tensor& input, const Tensors& states)>;

/// `first_output` is what masked steps give before any other has been taken.
SequenceResult run_steps(const CellStep& step, const Sequence& sequence, const Tensor& first_output);

/// A cell whose input has been projected already, so that each step's holds all its gates along the last axis.
struct CellRule {
  ir::Cell cell;
  std::function<Tensor(const Tensor&)> activation;
  std::function<Tensor(const Tensor&)> gate_activation;
  /// The recurrent product of a state, for the gates from `first` up to `end`.
  std::function<Tensor(const Tensor& state, int64_t first, int64_t end)> product;

  SequenceResult run(const Sequence& projected) const;
};

/// The same for a product with `kernel`, as one op. `bias` may be absent. The direction and the mask come from
/// `projected`, and not from `kind`.
SequenceResult run_recurrence(ir::Recurrence kind, const Sequence& projected, const Tensor& kernel, const Tensor& bias);

}  // namespace tarn
