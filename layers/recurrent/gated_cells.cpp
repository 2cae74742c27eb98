#include "layers/recurrent/gated_cells.hpp"

#include <tarn/ir/windows.hpp>

#include <cmath>

#include "autograd/core/dispatch.hpp"
#include "autograd/core/tensor_data.hpp"
#include "layers/base/random_layer.hpp"

namespace tarn {
namespace {

constexpr int64_t lstm_gates = 4;
constexpr int64_t forget_gate = 1;

template <class Options>
void describe_weights_and_dropout(Fields& fields, Options& o) {
  fields("use_bias", o.use_bias);
  describe_weight(fields, "kernel", o.kernel_initializer, o.kernel_regularizer, o.kernel_constraint);
  describe_weight(fields, "recurrent", o.recurrent_initializer, o.recurrent_regularizer, o.recurrent_constraint);
  describe_weight(fields, "bias", o.bias_initializer, o.bias_regularizer, o.bias_constraint);
  fields("dropout", o.dropout);
  fields("recurrent_dropout", o.recurrent_dropout);
  fields.rare("seed", o.seed, nullptr);
}

/// A kernel's columns for runs of gates. Each run is cut out once, so that its gradient is put back once too.
class GateColumns {
 public:
  GateColumns(Tensor kernel, int64_t units) : kernel_(std::move(kernel)), units_(units) {}

  const Tensor& operator()(int64_t first, int64_t end) {
    Tensor& run = runs_[{first, end}];
    if (!run.defined()) run = ops::slice_axis(kernel_, -1, {first * units_, end * units_});
    return run;
  }

 private:
  Tensor kernel_;
  int64_t units_;
  std::map<std::pair<int64_t, int64_t>, Tensor> runs_;
};

/// What dense and convolutional cells share. Values are channels-last here, with the gates side by side.
template <class Options>
class GatedCell : public RandomLayer<Options>, public SequenceCell {
 protected:
  using RandomLayer<Options>::options_;
  /// Multiplies (..., features) by the columns of a kernel.
  using Product = std::function<Tensor(const Tensor& x, const Tensor& kernel)>;

  CallStyle call_style() const override { return CallStyle::with_states; }
  Tensors call(const Tensors& inputs, const CallOptions& call) const override { return run_one_step(inputs, call); }

  void validate() override {
    RandomLayer<Options>::validate();
    this->expect_within("dropout", options_.dropout, 0, std::nextafter(1.0, 0.0));
    this->expect_within("recurrent_dropout", options_.recurrent_dropout, 0, std::nextafter(1.0, 0.0));
    if (options_.activation.layer() != nullptr || options_.recurrent_activation.layer() != nullptr) {
      fail("a recurrent layer's activations must be functions, and not layers");
    }
  }

  void add_weights(const ir::Recurrence& kind, const Shape& window, int64_t features, int64_t units) {
    const Options& o = options_;
    kind_ = kind;
    units_ = units;
    const int64_t width = checked_multiply(kind.gates(), units);
    kernel_ = this->add_weight({"kernel", join(window, {features, width}), o.kernel_initializer, true,
                                o.kernel_regularizer, o.kernel_constraint});
    recurrent_kernel_ = this->add_weight({"recurrent_kernel", join(window, {units, width}), o.recurrent_initializer,
                                          true, o.recurrent_regularizer, o.recurrent_constraint});
    if (!o.use_bias) return;
    // The second row is the bias of the recurrent product.
    const Shape shape = kind.cell == ir::Cell::gru_reset_after ? Shape{2, width} : Shape{width};
    const bool opens_forget_gate = kind.cell == ir::Cell::lstm && o.unit_forget_bias;
    bias_ = this->add_weight({"bias", shape, opens_forget_gate ? with_unit_forget_gate() : o.bias_initializer, true,
                              o.bias_regularizer, o.bias_constraint});
  }

  /// The input's products and bias for all steps and gates.
  Tensor project(const Tensor& x, const Product& product, const CallOptions& call) const {
    const Tensors factors = dropout_factors(x.shape().with(1, 1), options_.dropout, call);
    GateColumns columns(kernel_, units_);
    Tensor sums = gate_products(x, columns, factors, 0, kind_.gates(), product);
    if (!bias_.defined()) return sums;
    return sums + (kind_.cell == ir::Cell::gru_reset_after ? bias_[0] : bias_.value());
  }

  Tensor recurrent_bias() const {
    return bias_.defined() && kind_.cell == ir::Cell::gru_reset_after ? bias_[1] : Tensor();
  }

  SequenceResult run_step_by_step(const Sequence& projected, const Product& product, const CallOptions& call) const {
    const Tensors factors = dropout_factors(projected.states[0].shape(), options_.recurrent_dropout, call);
    GateColumns columns(recurrent_kernel_, units_);
    const Tensor bias = recurrent_bias();
    const auto recur = [&](const Tensor& state, int64_t first, int64_t end) {
      const Tensor sums = gate_products(state, columns, factors, first, end, product);
      return bias.defined() ? sums + bias : sums;
    };
    return CellRule{kind_.cell, options_.activation, options_.recurrent_activation, recur}.run(projected);
  }

  ir::Recurrence kind_;
  Variable kernel_;
  Variable recurrent_kernel_;

 private:
  Initializer with_unit_forget_gate() const {
    return Initializer::of_function([usual = options_.bias_initializer](const Shape& shape, int64_t seed) {
      std::vector<double> values = usual(shape, seed).template to_vector<double>();
      const int64_t units = shape.size() / lstm_gates;
      std::fill_n(values.begin() + forget_gate * units, units, 1.0);
      return Tensor(shape, values, Device::host());
    });
  }

  /// None without dropout. As in Keras, each gate has its own if the cell has recurrent dropout or is a convolution.
  Tensors dropout_factors(const Shape& shape, double rate, const CallOptions& call) const {
    if (!call.training || rate == 0) return {};
    const bool is_by_gate = options_.recurrent_dropout > 0 || this->spatial_rank() > 0;
    Tensors factors(is_by_gate ? kind_.gates() : 1);
    for (Tensor& factor : factors)
      factor = ops::greater_equal(this->uniform(shape, call), rate).to(this->dtype()) / (1 - rate);
    return factors;
  }

  static Tensor gate_products(const Tensor& x, GateColumns& columns, const Tensors& factors, int64_t first, int64_t end,
                              const Product& product) {
    if (factors.size() <= 1) return product(factors.empty() ? x : x * factors[0], columns(first, end));
    Tensors parts;
    for (int64_t gate = first; gate < end; ++gate) parts.push_back(product(x * factors[gate], columns(gate, gate + 1)));
    return ops::concatenate(parts, -1);
  }

  int64_t units_ = 0;
  Variable bias_;
};

std::optional<ir::GateFunction> gate_function_of(const ActivationFunction& activation) {
  static const std::map<std::string, ir::GateFunction> functions{
      {"tanh", ir::GateFunction::tanh},
      {"sigmoid", ir::GateFunction::sigmoid},
      {"relu", ir::GateFunction::relu},
      {"hard_sigmoid", ir::GateFunction::hard_sigmoid},
      {"tarn>hard_sigmoid_keras2", ir::GateFunction::hard_sigmoid_keras2}};
  const auto found = functions.find(activation.name());
  return found == functions.end() ? std::nullopt : std::optional(found->second);
}

class DenseCell final : public GatedCell<RecurrentOptions> {
 public:
  explicit DenseCell(CellFamily family) : family_(family) {}

  std::vector<Shape> state_shapes(const Shape& input) const override {
    return std::vector<Shape>(family_ == CellFamily::lstm ? 2 : 1, Shape{input[0], options_.units});
  }

  SequenceResult run(const Sequence& sequence, const CallOptions& call) const override {
    const Tensor x = sequence.values.to(dtype());
    expect_shape("a step of the input", step_shape(x.shape()), {unknown, kernel_.shape()[0]});
    const Product product = [](const Tensor& rows, const Tensor& kernel) { return ops::matmul(rows, kernel); };
    Sequence projected = sequence;
    projected.values = project(x, product, call);

    const std::optional<ir::GateFunction> activation = gate_function_of(options_.activation);
    const std::optional<ir::GateFunction> gate_activation = gate_function_of(options_.recurrent_activation);
    const bool drops_states = call.training && options_.recurrent_dropout > 0;
    if (!activation || !gate_activation || drops_states) return run_step_by_step(projected, product, call);
    const ir::Recurrence kind{kind_.cell, *activation, *gate_activation};
    return run_recurrence(kind, projected, recurrent_kernel_, recurrent_bias());
  }

 private:
  void describe(Fields& fields, Options& o) const override { describe_cell(fields, o, family_); }

  void validate() override {
    GatedCell::validate();
    const Options& o = options_;
    expect_positive("units", o.units);
    if (family_ == CellFamily::simple && o.recurrent_activation.name() != "sigmoid")
      fail("a SimpleRNN has no recurrent_activation");
    if (family_ != CellFamily::gru && !o.reset_after) fail("only a GRU has reset_after");
    if (family_ != CellFamily::lstm && !o.unit_forget_bias) fail("only an LSTM has unit_forget_bias");
    if (o.return_sequences || o.return_state || o.go_backwards || o.stateful || o.zero_output_for_mask ||
        o.activity_regularizer) {
      fail("a cell takes one step; give the options for a whole sequence to the RNN around it");
    }
  }

  ir::Cell cell() const {
    switch (family_) {
      case CellFamily::simple: return ir::Cell::simple;
      case CellFamily::gru: return options_.reset_after ? ir::Cell::gru_reset_after : ir::Cell::gru_reset_before;
      case CellFamily::lstm: return ir::Cell::lstm;
    }
    fail_for_enumerator(family_);
  }

  void build(const Specs& inputs) override {
    if (inputs[0].shape.rank() != 2)
      fail("a step of the input has shape {}; expected (batch, features)", inputs[0].shape);
    add_weights({cell()}, {}, known_size(inputs[0].shape, -1), options_.units);
  }

  CellFamily family_;
};

class ConvLSTMCell final : public GatedCell<ConvLSTMOptions> {
 public:
  std::vector<Shape> state_shapes(const Shape& input) const override {
    expect_spatial(input);
    const Interpreter::Suspended suspended;
    const ShapeInference inference;
    const Shape kernel = join(window(), {known_size(input, channel_axis()), options_.filters});
    const ops::ConvolutionOptions convolution{options_.strides, options_.padding, options_.data_format,
                                              options_.dilation_rate};
    return std::vector<Shape>(
        2, ops::conv(TensorData::placeholder({input}), TensorData::placeholder({kernel}), convolution).shape());
  }

  SequenceResult run(const Sequence& sequence, const CallOptions& call) const override {
    const bool is_first = options_.data_format.channels_first();
    // The channels follow `leading` axes in the layer's own format.
    const auto inward = [&](const Tensor& x, int leading) { return is_first ? ops::move_axis(x, leading, -1) : x; };
    const auto outward = [&](const Tensor& x, int leading) { return is_first ? ops::move_axis(x, -1, leading) : x; };
    const Product of_input = [&](const Tensor& x, const Tensor& kernel) {
      return ops::conv(
          x, kernel,
          {.strides = options_.strides, .padding = options_.padding, .dilation_rate = options_.dilation_rate});
    };
    const Product of_state = [](const Tensor& state, const Tensor& kernel) {
      return ops::conv(state, kernel, {.padding = "same"});
    };

    Sequence projected = sequence;
    projected.values = project(inward(sequence.values.to(dtype()), 2), of_input, call);
    for (Tensor& state : projected.states) state = inward(state, 1);
    SequenceResult result = run_step_by_step(projected, of_state, call);
    for (Tensor& state : result.states) state = outward(state, 1);
    return {outward(result.outputs, 2), outward(result.last_output, 1), result.states};
  }

 private:
  void describe(Fields& fields, Options& o) const override { describe_cell(fields, o); }

  void validate() override {
    GatedCell::validate();
    const Options& o = options_;
    expect_positive("filters", o.filters);
    make_window_axes(spatial_rank(), "kernel_size", o.kernel_size, o.strides, o.dilation_rate, o.padding);
  }

  int channel_axis() const { return options_.data_format.channels_first() ? 1 : -1; }
  Shape window() const { return options_.kernel_size.expanded(spatial_rank(), "kernel_size"); }

  void build(const Specs& inputs) override {
    add_weights({ir::Cell::lstm}, window(), known_size(inputs[0].shape, channel_axis()), options_.filters);
  }
};

const char* cell_class_name(CellFamily family) {
  switch (family) {
    case CellFamily::simple: return "SimpleRNNCell";
    case CellFamily::gru: return "GRUCell";
    case CellFamily::lstm: return "LSTMCell";
  }
  fail_for_enumerator(family);
}

template <class Cell, class Options>
Layer initialized_cell(const std::shared_ptr<Cell>& cell, const LayerClass& layer_class, Options options) {
  options.activity_regularizer = {};
  options.return_sequences = false;
  options.return_state = false;
  options.go_backwards = false;
  options.stateful = false;
  options.zero_output_for_mask = false;
  cell->initialize(layer_class, options);
  return Layer(cell);
}

}  // namespace

void describe_cell(Fields& fields, RecurrentOptions& options, CellFamily family) {
  fields.required("units", options.units);
  fields("activation", options.activation);
  if (family != CellFamily::simple) fields("recurrent_activation", options.recurrent_activation);
  if (family == CellFamily::lstm) fields("unit_forget_bias", options.unit_forget_bias);
  if (family == CellFamily::gru) fields("reset_after", options.reset_after);
  describe_weights_and_dropout(fields, options);
  fields.ignore({"implementation"});  // It only changes how the dropout's numbers are drawn.
}

void describe_cell(Fields& fields, ConvLSTMOptions& options) {
  fields.required("filters", options.filters);
  fields.required("kernel_size", options.kernel_size);
  fields("strides", options.strides);
  fields("padding", options.padding);
  fields("data_format", options.data_format);
  fields("dilation_rate", options.dilation_rate);
  fields("activation", options.activation);
  fields("recurrent_activation", options.recurrent_activation);
  fields("unit_forget_bias", options.unit_forget_bias);
  describe_weights_and_dropout(fields, options);
  const Padding::Mode mode = options.padding.mode();
  if (mode != Padding::Mode::valid && mode != Padding::Mode::same) fail("padding must be 'valid' or 'same'");
}

Layer make_cell(const RecurrentOptions& options, CellFamily family) {
  return initialized_cell(std::make_shared<DenseCell>(family), {cell_class_name(family)}, options);
}

Layer make_cell(const ConvLSTMOptions& options, int spatial_rank) {
  return initialized_cell(std::make_shared<ConvLSTMCell>(), {"ConvLSTMCell", spatial_rank}, options);
}

void add_cell_layers(LayerTable& table) {
  for (const CellFamily family : {CellFamily::simple, CellFamily::gru, CellFamily::lstm}) {
    add_builtin<DenseCell>(table, cell_class_name(family), family);
  }
}

}  // namespace tarn
