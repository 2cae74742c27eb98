#include "layers/recurrent/cell.hpp"

#include "layers/base/masks.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

void collect_states(const Config& named, const Tensors& inputs, Tensors& states) {
  if (named.is_list()) {
    for (const Config& item : named.items()) collect_states(item, inputs, states);
    return;
  }
  const int64_t index = is_input_reference(named) ? named["input"].as_integer() : 0;
  if (index < 1 || index >= std::ssize(inputs)) {
    fail("the keyword 'initial_state' holds {}; expected {{\"input\": i}}, naming an input behind the sequence",
         shown(named));
  }
  states.push_back(inputs[index]);
}

}  // namespace

Tensors SequenceCell::run_one_step(const Tensors& inputs, const CallOptions& call) const {
  const Tensors states(inputs.begin() + 1, inputs.end());
  check_states(states, state_shapes(inputs[0].shape()));
  SequenceResult result = run({ops::expand_dims(inputs[0], 1), states}, call);
  result.states.insert(result.states.begin(), result.last_output);
  return result.states;
}

const RecurrentCell& as_cell(const Layer& layer) {
  const auto* cell = dynamic_cast<const RecurrentCell*>(&layer.impl());
  if (cell == nullptr)
    fail("{} is no cell; expected one such as LSTMCell, or a class derived from RecurrentCell", place_of(layer));
  return *cell;
}

TensorSpec build_cell(const Layer& cell, const TensorSpec& input) {
  Specs inputs{input};
  for (const Shape& state : as_cell(cell).state_shapes(input.shape)) inputs.push_back({state, cell.dtype()});
  return cell.compute_output_specs(inputs).at(0);
}

SequenceResult run_cell(const Layer& cell, const Sequence& sequence, const CallOptions& call) {
  if (const auto* whole = dynamic_cast<const SequenceCell*>(&cell.impl())) {
    cell.impl().state().revision.depend();
    return whole->run(sequence, call);
  }
  const auto step = [&](const Tensor& input, Tensors states) {
    states.insert(states.begin(), input);
    return cell.call(states, call);
  };
  // As in Keras, masked steps at the start give the first state, if that has the output's shape.
  const Tensor& x = sequence.values;
  const Shape output = build_cell(cell, {step_shape(x.shape()), x.dtype()}).shape;
  const bool starts_with_state = !sequence.states.empty() && compatible(sequence.states[0].shape(), output);
  return run_steps(step, sequence, starts_with_state ? sequence.states[0] : ops::zeros(output, x.dtype(), x.device()));
}

void check_states(const Tensors& states, const std::vector<Shape>& expected) {
  if (states.size() != expected.size())
    fail("the layer has {} states, but was given {}", expected.size(), states.size());
  for (size_t i = 0; i < states.size(); ++i) expect_shape(fmt::format("state {}", i), states[i].shape(), expected[i]);
}

Tensors initial_states_in(const Tensors& inputs, const Config& arguments) {
  Config named;
  Fields keywords(arguments.is_null() ? Config::object() : arguments);
  keywords("initial_state", named);
  keywords.ignore({"training", input_order_keyword, mask_rules_keyword});
  keywords.finish_strictly();
  if (named.is_null()) return {inputs.begin() + 1, inputs.end()};
  Tensors states;
  collect_states(named, inputs, states);
  if (states.size() + 1 != inputs.size())
    fail("expected one sequence beside initial_state, got {}", inputs.size() - states.size());
  return states;
}

}  // namespace tarn
