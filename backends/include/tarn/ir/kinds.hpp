// The kinds of op in a recorded step. Each is a struct of attributes, with an enum that names its operands in order.
// A kind and the shapes and types of a node's inputs and outputs together settle what the node computes.
#pragma once

#include <tarn/backend.hpp>
#include <tarn/ir/windows.hpp>

#include <optional>
#include <variant>

namespace tarn::ir {

// Elementwise kinds. Their inputs broadcast.

struct UnaryFunction {
  enum Operand { x };
  Unary code;

  bool operator==(const UnaryFunction&) const = default;
};

struct BinaryFunction {
  enum Operand { a, b };
  Binary code;

  bool operator==(const BinaryFunction&) const = default;
};

struct Select {
  enum Operand { condition, if_true, if_false };
  static constexpr std::array operand_names{"condition", "if_true", "if_false"};

  bool operator==(const Select&) const = default;
};

/// To the output's type.
struct Cast {
  enum Operand { x };

  bool operator==(const Cast&) const = default;
};

/// To the output's shape.
struct Broadcast {
  enum Operand { x };

  bool operator==(const Broadcast&) const = default;
};

// Kinds that move elements.

struct Copy {
  enum Operand { x };

  bool operator==(const Copy&) const = default;
};

/// Output axis i is input axis axes[i].
struct Transpose {
  enum Operand { x };
  std::vector<int64_t> axes;

  void describe(auto& attribute) const { attribute("axes", axes); }
  bool operator==(const Transpose&) const = default;
};

/// Element i of `block` lies at starts + i * steps in `whole`.
struct Placement {
  Shape whole;
  Shape block;
  std::vector<int64_t> starts;
  std::vector<int64_t> steps;

  void describe(auto& attribute) const {
    attribute("starts", starts);
    attribute("steps", steps);
  }
  bool operator==(const Placement&) const = default;
};

/// Takes the block out of the whole.
struct StridedSlice {
  enum Operand { x };
  Placement placement;

  void describe(auto& attribute) const { placement.describe(attribute); }
  bool operator==(const StridedSlice&) const = default;
};

/// Puts the block into a whole that is `background` elsewhere.
struct Pad {
  enum Operand { x };
  Placement placement;
  double background = 0;

  void describe(auto& attribute) const {
    placement.describe(attribute);
    attribute("background", background);
  }
  bool operator==(const Pad&) const = default;
};

/// Of any number of inputs.
struct Concatenate {
  int axis;  ///< Negative: it counts from the end.

  void describe(auto& attribute) const { attribute("axis", axis); }
  bool operator==(const Concatenate&) const = default;
};

/// One output for each position along an axis, which they lack.
struct Unstack {
  enum Operand { x };
  int axis;  ///< Negative: it counts from the end.

  void describe(auto& attribute) const { attribute("axis", axis); }
  bool operator==(const Unstack&) const = default;
};

/// y[o, j, i] = x[o, indices[o, j, i], i].
struct Gather {
  enum Operand { x, indices };
  static constexpr std::array operand_names{"x", "indices"};

  bool operator==(const Gather&) const = default;
};

/// The transpose of Gather.
struct ScatterAdd {
  enum Operand { x, indices };
  static constexpr std::array operand_names{"x", "indices"};

  bool operator==(const ScatterAdd&) const = default;
};

// Reductions and products.

/// Over the adjacent axes from `first` up to `last`, which stay as axes of size 1.
struct Reduce {
  enum Operand { x };
  Reduction code;
  bool gives_position;  ///< For argmax and argmin.
  int first;
  int last;

  void describe(auto& attribute) const {
    attribute("first", first);
    attribute("last", last);
  }
  bool operator==(const Reduce&) const = default;
};

/// Along the last axis.
struct Softmax {
  enum Operand { x };
  bool take_log;

  bool operator==(const Softmax&) const = default;
};

/// Both inputs have the same leading axes.
struct Matmul {
  enum Operand { a, b };
  bool transpose_a;
  bool transpose_b;

  void describe(auto& attribute) const {
    attribute("transpose_a", transpose_a);
    attribute("transpose_b", transpose_b);
  }
  bool operator==(const Matmul&) const = default;
};

// Convolution, always channels-last, and pooling.

struct Conv {
  enum Operand { x, kernel, bias };  ///< The bias is optional.
  static constexpr std::array operand_names{"x", "kernel", "bias"};
  ConvSpec spec;
  bool relu = false;

  void describe(auto& attribute) const {
    attribute("windows", spec);
    attribute("relu", relu);
  }
  bool operator==(const Conv&) const = default;
};

struct ConvInputGradient {
  enum Operand { upstream, kernel };
  static constexpr std::array operand_names{"upstream", "kernel"};
  ConvSpec spec;

  void describe(auto& attribute) const { attribute("windows", spec); }
  bool operator==(const ConvInputGradient&) const = default;
};

struct ConvFilterGradient {
  enum Operand { x, upstream };
  static constexpr std::array operand_names{"x", "upstream"};
  ConvSpec spec;

  void describe(auto& attribute) const { attribute("windows", spec); }
  bool operator==(const ConvFilterGradient&) const = default;
};

enum class PoolMode { max, average, lp };

struct Pool {
  enum Operand { x };
  enum Output { values, indices };  ///< Only max pooling may have indices.
  PoolMode mode;
  PoolSpec spec;
  double power = 0;  ///< The p of LP pooling.

  void describe(auto& attribute) const {
    attribute("windows", spec);
    if (mode == PoolMode::lp) attribute("power", power);
  }
  bool operator==(const Pool&) const = default;
};

struct PoolGradient {
  /// `saved` is the indices of max pooling, or the input of LP pooling. An average needs none.
  enum Operand { upstream, saved };
  static constexpr std::array operand_names{"upstream", "saved"};
  Pool pool;

  void describe(auto& attribute) const { pool.describe(attribute); }
  bool operator==(const PoolGradient&) const = default;
};

// Batch normalization. The data are (outer, channels, inner), and all else is (channels).

/// Gives the mean and the biased variance.
struct ChannelMoments {
  enum Operand { x };

  bool operator==(const ChannelMoments&) const = default;
};

/// (x - mean) * inverse_deviation * gamma + beta, plus the optional residual, and then perhaps ReLU.
struct BatchNorm {
  enum Operand { x, mean, inverse_deviation, gamma, beta, residual };
  static constexpr std::array operand_names{"x", "mean", "inverse_deviation", "gamma", "beta", "residual"};
  bool relu = false;

  void describe(auto& attribute) const { attribute("relu", relu); }
  bool operator==(const BatchNorm&) const = default;
};

/// Gives the sums of upstream and of upstream * (x - mean).
struct BatchNormSums {
  enum Operand { upstream, x, mean };
  static constexpr std::array operand_names{"upstream", "x", "mean"};

  bool operator==(const BatchNormSums&) const = default;
};

/// a * upstream + b * (x - mean) + c.
struct BatchNormGradient {
  enum Operand { upstream, x, mean, a, b, c };
  static constexpr std::array operand_names{"upstream", "x", "mean", "a", "b", "c"};

  bool operator==(const BatchNormGradient&) const = default;
};

// Fused kinds. Each is defined by other ops, which run in its place unless `Backend::has_fused_kernel` says yes.

/// softmax(scale * query . key + bias) . value, on (batch, length, heads, size). The bias and the mask broadcast to
/// (batch, query heads, queries, keys); one that is absent is a single element that nothing reads.
struct Attention {
  static constexpr bool is_fused = true;
  enum Operand { query, key, value, bias, mask, seed };
  static constexpr std::array operand_names{"query", "key", "value", "bias", "mask", "seed"};
  /// `log_totals` is (batch, queries, heads, 2): the log of each softmax's divisor, as its largest logit and the rest.
  /// Their sum would round the rest away beside a large logit. A softmax without terms has infinity and 0.
  enum Output { attended, log_totals };
  static constexpr int64_t log_total_parts = 2;
  double scale = 1;
  bool is_causal = false;
  std::optional<double> soft_cap{};
  bool has_bias = false;
  bool has_mask = false;
  std::optional<int64_t> window{};
  /// A weight is dropped if it has a number below this in the uniform draw of (batch, heads, queries, keys) that the
  /// random key `seed` gives.
  double dropout_rate = 0;

  void describe(auto& attribute) const {
    attribute("scale", scale);
    attribute("is_causal", is_causal);
    if (soft_cap) attribute("soft_cap", *soft_cap);
    if (window) attribute("window", *window);
    if (dropout_rate > 0) attribute("dropout_rate", dropout_rate);
  }
  bool operator==(const Attention&) const = default;
};

/// Gives the gradients of query, key, value and perhaps bias.
struct AttentionGradient {
  static constexpr bool is_fused = true;
  enum Operand { query, key, value, bias, mask, seed, attended, log_totals, upstream };
  static constexpr std::array operand_names{"query", "key",      "value",      "bias",    "mask",
                                            "seed",  "attended", "log_totals", "upstream"};
  Attention attention;

  void describe(auto& attribute) const { attention.describe(attribute); }
  bool operator==(const AttentionGradient&) const = default;
};

/// Layer, RMS and group normalization of (samples, pixels, channels): each group of adjacent channels gets mean 0 and
/// variance 1 over a sample's pixels, and is then scaled and shifted by channel.
struct SampleNorm {
  static constexpr bool is_fused = true;
  enum Operand { x, gamma, beta };
  static constexpr std::array operand_names{"x", "gamma", "beta"};
  enum Output { normalized, means, inverse_deviations };  ///< The last two are (samples, groups).
  int64_t groups = 1;
  double epsilon = 0;
  bool is_centered = true;  ///< If not, the mean counts as 0.

  void describe(auto& attribute) const {
    attribute("groups", groups);
    attribute("epsilon", epsilon);
    attribute("is_centered", is_centered);
  }
  bool operator==(const SampleNorm&) const = default;
};

/// Gives the gradients of the first three operands.
struct SampleNormGradient {
  static constexpr bool is_fused = true;
  enum Operand { x, gamma, beta, means, inverse_deviations, upstream };
  static constexpr std::array operand_names{"x", "gamma", "beta", "means", "inverse_deviations", "upstream"};
  SampleNorm norm;

  void describe(auto& attribute) const { norm.describe(attribute); }
  bool operator==(const SampleNormGradient&) const = default;
};

/// -log(softmax(logits)[label]) for each of (rows, classes), with int64 labels of (rows).
struct CrossEntropy {
  static constexpr bool is_fused = true;
  enum Operand { logits, labels };
  static constexpr std::array operand_names{"logits", "labels"};

  bool operator==(const CrossEntropy&) const = default;
};

struct CrossEntropyGradient {
  static constexpr bool is_fused = true;
  enum Operand { logits, labels, upstream };
  static constexpr std::array operand_names{"logits", "labels", "upstream"};

  bool operator==(const CrossEntropyGradient&) const = default;
};

/// y[o, j, i] = the sum over t of weights[j, t] * x[o, sources[j, t], i], or the transpose of that. The int64 sources
/// are within range.
struct Resample {
  static constexpr bool is_fused = true;
  enum Operand { x, sources, weights };
  static constexpr std::array operand_names{"x", "sources", "weights"};
  bool is_transposed = false;

  void describe(auto& attribute) const { attribute("is_transposed", is_transposed); }
  bool operator==(const Resample&) const = default;
};

/// What lies beyond an image: its mirror image, a constant, the image again, or its nearest edge.
enum class Fill { reflect, constant, wrap, nearest };

/// Reads (samples, height, width, channels) at the positions in `rows` and `columns`, both (samples, pixels), and gives
/// (samples, pixels, channels).
struct Warp {
  static constexpr bool is_fused = true;
  enum Operand { images, rows, columns };
  static constexpr std::array operand_names{"images", "rows", "columns"};
  Fill fill = Fill::reflect;
  double fill_value = 0;
  bool is_bilinear = true;

  void describe(auto& attribute) const { attribute("is_bilinear", is_bilinear); }
  bool operator==(const Warp&) const = default;
};

/// Gives the gradient of the images.
struct WarpGradient {
  static constexpr bool is_fused = true;
  enum Operand { upstream, rows, columns };
  static constexpr std::array operand_names{"upstream", "rows", "columns"};
  Warp warp;

  void describe(auto& attribute) const { warp.describe(attribute); }
  bool operator==(const WarpGradient&) const = default;
};

/// A GRU applies its reset gate to the state before the recurrent product, or to the result of that.
enum class Cell { simple, lstm, gru_reset_before, gru_reset_after };

/// The functions whose derivative follows from their value. The hard sigmoids have the slopes 1/6 and 1/5.
enum class GateFunction { tanh, sigmoid, relu, hard_sigmoid, hard_sigmoid_keras2 };

/// A recurrent layer with Keras's order of gates, once the input's product and bias have made `projected`, which is
/// (batch, steps, gates * units). The kernel is (units, gates * units), and the states are (batch, units). Only an LSTM
/// uses the cell state, and only `gru_reset_after` the bias. A step whose bool mask, (batch, steps), is false changes
/// no state. A mask that is absent is a single element that nothing reads.
struct Recurrence {
  static constexpr bool is_fused = true;
  enum Operand { projected, kernel, bias, first_hidden, first_cell, mask };
  static constexpr std::array operand_names{"projected", "kernel", "bias", "first_hidden", "first_cell", "mask"};
  /// `hidden` is (batch, steps, units), in the order of the input. `saved` is (batch, steps, saved_parts() * units),
  /// for the gradient; without `saves_gates` it has one step, and no meaning.
  enum Output { hidden, last_hidden, last_cell, saved };
  Cell cell = Cell::simple;
  GateFunction activation = GateFunction::tanh;
  GateFunction gate_activation = GateFunction::sigmoid;
  bool is_reversed = false;
  bool has_mask = false;
  bool saves_gates = false;

  int64_t gates() const {
    if (cell == Cell::simple) return 1;
    return cell == Cell::lstm ? 4 : 3;
  }
  /// The gates, and then an LSTM's cell state or the term that a GRU's reset gate meets.
  int64_t saved_parts() const { return cell == Cell::simple ? 1 : gates() + 1; }

  void describe(auto& attribute) const {
    attribute("gates", gates());
    attribute("is_reversed", is_reversed);
  }
  bool operator==(const Recurrence&) const = default;
};

/// Gives the gradients of the first five operands.
struct RecurrenceGradient {
  static constexpr bool is_fused = true;
  enum Operand {
    projected,
    kernel,
    bias,
    first_hidden,
    first_cell,
    mask,
    hidden,
    saved,
    upstream,
    last_hidden_upstream,
    last_cell_upstream
  };
  static constexpr std::array operand_names{
      "projected", "kernel", "bias",     "first_hidden",         "first_cell",        "mask",
      "hidden",    "saved",  "upstream", "last_hidden_upstream", "last_cell_upstream"};
  Recurrence recurrence;

  void describe(auto& attribute) const { recurrence.describe(attribute); }
  bool operator==(const RecurrenceGradient&) const = default;
};

/// n inputs give (n): the largest magnitude in each, or NaN if it holds one.
struct LargestMagnitudes {
  static constexpr bool is_fused = true;

  bool operator==(const LargestMagnitudes&) const = default;
};

// Training.

/// One tensor of random numbers for each key in (..., 3).
struct Random {
  enum Operand { key };
  Distribution distribution;

  bool operator==(const Random&) const = default;
};

/// The inputs are each weight followed by its slots, then the gradients, and last the rates. The outputs are the next
/// weights and slots. Among a program's updates, a guard may follow the rates.
struct OptimizerStep {
  UpdateRule rule;
  size_t weight_count;

  void describe(auto& attribute) const { attribute("weights", weight_count); }
  bool operator==(const OptimizerStep&) const = default;
};

/// A sum over the ranks of a job. It runs at each step even if nothing reads it, since other ranks wait for it.
struct AllReduce {
  enum class Phase {
    blocking,
    start,  ///< Goes on in the background. Starts keep their order among themselves, as do the other two phases.
    finish  ///< Waits for the starts that are its inputs.
  };
  Phase phase = Phase::blocking;
  /// If set, the inputs are a mean and a variance, which count by this share.
  std::optional<double> moments_share{};

  bool operator==(const AllReduce&) const = default;
};

// Kinds that only the node's kernel understands.

/// An Op of the user's own.
struct Custom {
  /// Whether a later call may bring another op for this node, which therefore runs at each step.
  bool is_replaceable = false;

  bool operator==(const Custom&) const = default;
};

/// What a backend has put in the place of other nodes.
struct Lowered {
  /// If not empty, any node with this identity computes the same from the same inputs. The plans for different shapes
  /// then keep one copy of a hoisted result, such as packed weights.
  std::string identity{};

  bool operator==(const Lowered&) const = default;
};

/// `std::visit` with one overload for each kind fails to compile when a kind is added.
struct Kind
    : std::variant<Lowered, Custom, UnaryFunction, BinaryFunction, Select, Cast, Broadcast, Copy, Transpose,
                   StridedSlice, Pad, Concatenate, Gather, ScatterAdd, Reduce, Softmax, Matmul, Conv, ConvInputGradient,
                   ConvFilterGradient, Pool, PoolGradient, ChannelMoments, BatchNorm, BatchNormSums, BatchNormGradient,
                   Attention, AttentionGradient, SampleNorm, SampleNormGradient, CrossEntropy, CrossEntropyGradient,
                   Resample, Warp, WarpGradient, LargestMagnitudes, Random, OptimizerStep, AllReduce, Unstack,
                   Recurrence, RecurrenceGradient> {
  using variant::variant;

  /// The attributes, or null for another kind.
  template <class Attributes>
  const Attributes* as() const {
    return std::get_if<Attributes>(this);
  }

  /// Whether it is any of these kinds.
  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(*this) || ...);
  }

  /// Whether each output element depends only on the input elements at its place, after broadcasting.
  bool is_elementwise() const { return is<UnaryFunction, BinaryFunction, Select, Cast, Broadcast>(); }

  // Defined out of line, since each takes long to compile.
  Kind();
  Kind(const Kind& other);
  Kind(Kind&& other) noexcept;
  Kind& operator=(const Kind& other);
  Kind& operator=(Kind&& other) noexcept;
  ~Kind();
  bool operator==(const Kind& other) const;
};

}  // namespace tarn::ir
