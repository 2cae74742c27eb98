// The layers that take a cell through a sequence.

#include <tarn/tape.hpp>

#include "layers/base/masks.hpp"
#include "layers/base/registry.hpp"
#include "layers/recurrent/gated_cells.hpp"

namespace tarn {
namespace {

template <class Options>
class RecurrentBase : public Builtin<Options> {
 protected:
  using Builtin<Options>::options_;

  void describe(Fields& fields, Options& o) const override {
    fields("return_sequences", o.return_sequences);
    fields("return_state", o.return_state);
    fields("go_backwards", o.go_backwards);
    fields("stateful", o.stateful);
    fields.rare("zero_output_for_mask", o.zero_output_for_mask, false);
    fields.ignore({"unroll", "use_cudnn", "input_dim", "input_length"});
    fields.unsupported("time_major", false);
    fields.unsupported("num_constants", 0);
  }

  const Layer& cell() const { return this->state().inner.at(0).second; }

  void build(const Specs& inputs) override {
    const Shape& sequence = checked_shape(inputs[0].shape);
    const Shape step = step_shape(sequence);
    build_cell(cell(), {step, this->dtype()});
    if (!options_.stateful) return;
    if (sequence[0] == unknown) fail("a stateful layer needs a fixed batch size; give the model's Input one");
    Variables& states = this->state().recurrent_states;
    states.clear();
    for (const Shape& shape : as_cell(cell()).state_shapes(step)) {
      const auto zeros = [shape] { return Tensor(shape, std::vector<float>(shape.size()), Device::host()); };
      states.emplace_back(TensorSpec{shape, this->state().dtype}, zeros,
                          VariableOptions{this->state().name + "/state", false});
      states.back().to(this->state().device);
    }
  }

 private:
  CallStyle call_style() const override { return CallStyle::with_states; }
  bool reads_keywords() const override { return true; }
  MaskUse mask_use() const override { return MaskUse::own; }
  bool mixes_samples(bool /*training*/) const override { return options_.stateful; }

  static const Shape& checked_shape(const Shape& sequence) {
    if (sequence.rank() < 3) fail("the input has shape {}; expected (batch, steps, features)", sequence);
    if (sequence[1] == 0) fail("the input, of shape {}, has no steps", sequence);
    return sequence;
  }

  /// A step of a mask with more axes counts if any of its positions does.
  static Tensor steps_mask(const Tensor& x) {
    Tensor mask = mask_of(x);
    if (!mask.defined()) return mask;
    if (mask.rank() < 2 || mask.rank() > x.rank() || !compatible(mask.shape().slice(0, 2), x.shape().slice(0, 2))) {
      fail("the mask has shape {}; expected the input's batch and steps, {}", mask.shape(), x.shape().slice(0, 2));
    }
    while (mask.rank() > 2) mask = any_along(mask, -1);
    return mask;
  }

  void check_batch_size(const Tensor& x, const CallOptions& call) const {
    if (call.shard.is_distributed()) fail("a stateful layer cannot be split among ranks");
    const Variables& kept = this->state().recurrent_states;
    if (kept.empty() || sizes_agree(x.shape()[0], kept[0].shape()[0])) return;
    fail(
        "the layer is stateful and keeps the states of {0} samples, but was given a batch of {1}; use a batch size of "
        "{0}, and a number of samples that it divides",
        kept[0].shape()[0], x.shape()[0]);
  }

  Tensors first_states(const Tensors& inputs, const CallOptions& call) const {
    const Tensor& x = inputs[0];
    const std::vector<Shape> shapes = as_cell(cell()).state_shapes(step_shape(x.shape()));
    Tensors states = initial_states_in(inputs, call.arguments);
    if (options_.stateful) check_batch_size(x, call);
    if (states.empty() && options_.stateful) {
      const Variables& kept = this->state().recurrent_states;
      states.assign(kept.begin(), kept.end());
    } else if (states.empty()) {
      for (const Shape& shape : shapes) states.push_back(ops::zeros(shape, this->dtype(), x.device()));
    }
    check_states(states, shapes);
    for (Tensor& state : states) state = state.to(this->dtype());
    return states;
  }

  Tensors call(const Tensors& inputs, const CallOptions& call) const override {
    const Options& o = options_;
    checked_shape(inputs[0].shape());
    const Tensor mask = steps_mask(inputs[0]);
    CallOptions of_cell = call;
    of_cell.arguments = {};
    const SequenceResult result =
        run_cell(cell(), {inputs[0].to(this->dtype()), first_states(inputs, call), mask, o.go_backwards}, of_cell);
    for (size_t i = 0; o.stateful && i < result.states.size(); ++i) {
      const NoGradient no_gradient;
      this->state().recurrent_states[i].assign(result.states[i]);
    }

    Tensor y = o.return_sequences ? result.outputs : result.last_output;
    if (o.zero_output_for_mask && mask.defined()) {
      y = where_shown(o.return_sequences ? mask : mask[{Slice{}, o.go_backwards ? 0 : -1}], y, 0);
    }
    if (o.return_sequences) {
      if (o.go_backwards && call.arguments[input_order_keyword] != true) y = ops::flip(y, 1);
      y = with_mask(y, mask);  // Keras does not turn the mask round with the steps.
    }
    Tensors outputs{y};
    if (o.return_state) outputs.insert(outputs.end(), result.states.begin(), result.states.end());
    return outputs;
  }
};

/// A layer that makes its cell from its own options.
template <class Options>
class WithOwnCell : public RecurrentBase<Options> {
  /// The weights go by the layer's name, as they do in Keras 2's files.
  void build(const Specs& inputs) override {
    this->cell().impl().state().name = this->state().name;
    RecurrentBase<Options>::build(inputs);
  }
};

class DenseRecurrent final : public WithOwnCell<RecurrentOptions> {
 public:
  explicit DenseRecurrent(CellFamily family) : family_(family) {}

 private:
  void describe(Fields& fields, Options& o) const override {
    RecurrentBase::describe(fields, o);
    describe_cell(fields, o, family_);
  }
  void validate() override { add_layer("cell", make_cell(options_, family_)); }

  CellFamily family_;
};

class ConvLSTMImpl final : public WithOwnCell<ConvLSTMOptions> {
  void describe(Fields& fields, Options& o) const override {
    RecurrentBase::describe(fields, o);
    describe_cell(fields, o);
  }
  void validate() override { add_layer("cell", make_cell(options_, spatial_rank())); }
};

struct AnyCellOptions : RNNOptions {
  InnerLayer cell;
};

class RNNImpl final : public RecurrentBase<AnyCellOptions> {
  void describe(Fields& fields, Options& o) const override {
    RecurrentBase::describe(fields, o);
    if (!fields.config()["cell"].is_list()) {
      fields.required("cell", o.cell);
      return;
    }
    // Keras's constructor takes a list for stacked cells.
    std::vector<InnerLayer> listed;
    fields("cell", listed);
    Layers cells;
    for (const InnerLayer& inner : listed) cells.push_back(inner.get());
    o.cell = {StackedRNNCells(cells)};
  }

  void validate() override { as_cell(add_layer("cell", options_.cell.get())); }
};

}  // namespace

Layer RNN(const Layer& cell, const RNNOptions& options) {
  return make_with_options("RNN", AnyCellOptions{options, {cell}});
}

void reset_states(const Layer& layer) {
  for (const Layer& part : layers_within(layer)) {
    for (const Variable& state : part.impl().state().recurrent_states) {
      state.assign(ops::zeros(state.shape(), state.dtype(), state.device()));
    }
  }
}

void add_recurrent_layers(LayerTable& table) {
  add_builtin<DenseRecurrent>(table, "SimpleRNN", CellFamily::simple);
  add_builtin<DenseRecurrent>(table, "GRU", CellFamily::gru);
  add_builtin<DenseRecurrent>(table, "LSTM", CellFamily::lstm);
  add_ranks<ConvLSTMImpl>(table, "ConvLSTM{}D", {1, 2, 3});
  add_builtin<RNNImpl>(table, "RNN");
}

}  // namespace tarn
