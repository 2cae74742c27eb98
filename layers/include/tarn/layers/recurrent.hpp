// Recurrent layers, from (batch, steps, features) to the last output, (batch, units), or with `return_sequences` to all
// of them, (batch, steps, units). With `return_state` the states follow as further outputs. Further inputs are the
// initial states, which are otherwise zeros:
//
//     const Symbols encoded = LSTM(64, {.return_state = true}).connect({source});
//     const Symbol decoded = LSTM(64, {.return_sequences = true})({target, encoded[1], encoded[2]});
//
// A step that the input's mask hides changes no state, and repeats the output before it. In the formulas, x is a step's
// input, h the state, W the kernel, U the recurrent kernel, f the recurrent activation and g the activation.
#pragma once

#include <tarn/activation.hpp>
#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

/// The options of SimpleRNN, GRU, LSTM and their cells. A class refuses one that it lacks, unless that has its default.
struct RecurrentOptions {
  int64_t units = 0;
  ActivationFunction activation = "tanh";
  ActivationFunction recurrent_activation = "sigmoid";  ///< Not for SimpleRNN.
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  bool unit_forget_bias = true;  ///< For LSTM: the forget gate's bias starts at 1.
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint recurrent_constraint{};
  Constraint bias_constraint{};
  double dropout = 0;            ///< Of the input. Each sample keeps its choice for all its steps.
  double recurrent_dropout = 0;  ///< Of the state, likewise.
  std::optional<int64_t> seed{};
  bool return_sequences = false;  ///< This and the next three are not for cells.
  bool return_state = false;
  bool go_backwards = false;  ///< Takes the steps from the last to the first, and gives the outputs in that order.
  bool stateful = false;  ///< Each batch starts with the states that the one before left. It needs a fixed batch size.
  bool reset_after = true;            ///< For GRU.
  bool zero_output_for_mask = false;  ///< Not for cells.
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RecurrentOptions> = std::tuple(&RecurrentOptions::units,
                                                                             &RecurrentOptions::activation);

/// h' = g(x W + h U + bias).
///
///     SimpleRNN(32)
using SimpleRNN = BuiltinLayer<"SimpleRNN", RecurrentOptions>;
/// z, r = f(x W + h U + bias), n = g(x W + r * (h U + bias) + bias), and h' = z * h + (1 - z) * n. Without
/// `reset_after`, n = g(x W + (r * h) U + bias).
///
///     GRU(32, {.return_sequences = true})
using GRU = BuiltinLayer<"GRU", RecurrentOptions>;
/// i, k, o = f(x W + h U + bias), n = g(x W + h U + bias), c' = k * c + i * n, and h' = o * g(c'). The states are h and
/// c.
///
///     LSTM(64, {.dropout = 0.1})
using LSTM = BuiltinLayer<"LSTM", RecurrentOptions>;

/// One step of those layers: from (batch, features) and the states, to the output and the next states.
using SimpleRNNCell = BuiltinLayer<"SimpleRNNCell", RecurrentOptions>;
using GRUCell = BuiltinLayer<"GRUCell", RecurrentOptions>;
using LSTMCell = BuiltinLayer<"LSTMCell", RecurrentOptions>;

struct ConvLSTMOptions {
  int64_t filters = 0;
  Sizes kernel_size{};
  Sizes strides = 1;  ///< This, the padding and the dilation are the input's. The state's convolution keeps its size.
  Padding padding{};
  DataFormat data_format{};
  Sizes dilation_rate = 1;
  ActivationFunction activation = "tanh";
  ActivationFunction recurrent_activation = "sigmoid";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  bool unit_forget_bias = true;
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint recurrent_constraint{};
  Constraint bias_constraint{};
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<int64_t> seed{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<ConvLSTMOptions> = std::tuple(&ConvLSTMOptions::filters,
                                                                            &ConvLSTMOptions::kernel_size);

/// An LSTM whose products are convolutions, on (batch, steps, spatial..., channels).
///
///     ConvLSTM2D(16, 3, {.padding = "same"})
using ConvLSTM1D = BuiltinLayer<"ConvLSTM1D", ConvLSTMOptions>;
using ConvLSTM2D = BuiltinLayer<"ConvLSTM2D", ConvLSTMOptions>;
using ConvLSTM3D = BuiltinLayer<"ConvLSTM3D", ConvLSTMOptions>;

/// A cell of your own derives from this as well as from LayerImpl. Its `call` gets one step's input followed by the
/// states, and gives its output followed by the next states.
class RecurrentCell {
 public:
  virtual ~RecurrentCell() = default;
  /// The shape of each state, for one step's input of this shape. All have the batch axis.
  virtual std::vector<Shape> state_shapes(const Shape& input) const = 0;
};

struct RNNOptions {
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  std::string name{};
};

/// A recurrent layer of any cell.
///
///     RNN(StackedRNNCells({LSTMCell(32), GRUCell(16)}), {.return_sequences = true})
Layer RNN(const Layer& cell, const RNNOptions& options = {});
/// One cell in which each of these feeds the next. Its states are theirs, one cell's after another's.
Layer StackedRNNCells(const Layers& cells, const NameOptions& options = {});

struct BidirectionalOptions {
  /// "concat", "sum", "mul" or "ave". Without one, the two results are two outputs.
  std::optional<std::string> merge_mode = "concat";
  std::optional<Layer> backward_layer{};  ///< By default a copy of the other, going backwards.
  std::string name{};
};

/// Runs a copy of a recurrent layer each way, and joins the results step by step. States, as inputs and as outputs, are
/// the forward layer's and then the backward layer's. Masked steps of a sequence give zeros.
///
///     Bidirectional(LSTM(64, {.return_sequences = true}))
Layer Bidirectional(const Layer& layer, const BidirectionalOptions& options = {});

/// Sets the states of every stateful layer within a layer or a model to zero.
void reset_states(const Layer& layer);

}  // namespace tarn
