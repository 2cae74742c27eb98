// What recurrent layers need of a cell.
#pragma once

#include <tarn/layers/recurrent.hpp>

#include "autograd/ops/recurrence.hpp"
#include "layers/base/builtin.hpp"

namespace tarn {

/// A cell that takes a whole sequence at once, and so can do its input's products for all steps together.
class SequenceCell : public RecurrentCell {
 public:
  virtual SequenceResult run(const Sequence& sequence, const CallOptions& call) const = 0;

 protected:
  /// For a cell's own `call`.
  Tensors run_one_step(const Tensors& inputs, const CallOptions& call) const;
};

/// Fails unless the layer is a cell.
const RecurrentCell& as_cell(const Layer& layer);

/// Builds the cell for one step's input, and gives its output's spec.
TensorSpec build_cell(const Layer& cell, const TensorSpec& input);

SequenceResult run_cell(const Layer& cell, const Sequence& sequence, const CallOptions& call);

void check_states(const Tensors& states, const std::vector<Shape>& expected);

/// The shape of one step of (batch, steps, ...).
inline Shape step_shape(const Shape& sequence) { return join({sequence[0]}, sequence.from(2)); }

/// Asks a recurrent layer to leave its outputs in the order of its input, even if it goes backwards.
inline constexpr const char* input_order_keyword = "keeps_input_order";

/// The initial states among a call's inputs, which follow the sequence or are named by the keyword "initial_state".
Tensors initial_states_in(const Tensors& inputs, const Config& arguments);

}  // namespace tarn
