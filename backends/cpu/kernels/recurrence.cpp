// Recurrent cells over whole sequences. Samples do not meet, so each thread takes its own through all the steps and
// never waits for another. A step is one product of their states with the packed kernel, and one pass over the gates.
//
// With x = the projected input, s = the state's product, f = the gates' function and g = the activation:
//
//   simple   h' = g(x + s)
//   LSTM     i, k, o = f(x + s)   n = g(x + s)       c' = k c + i n          h' = o g(c')
//   GRU      z, r = f(x + s)      n = g(x + r s)     h' = z h + (1 - z) n
//
// A GRU that resets before its product has n = g(x + (r h) . kernel), and so takes two products for each step. The
// backward pass goes through the steps the other way, and then finds the kernel's gradient in one product for them all.

#include <tarn/device.hpp>

#include "backends/cpu/kernels/fused_kernels.hpp"
#include "backends/cpu/kernels/matmul.hpp"
#include "backends/cpu/runtime/parallel_sum.hpp"
#include "backends/support/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/recurrence.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::HWY_NAMESPACE {

using ir::Cell;
using ir::GateFunction;
using Kind = ir::Recurrence;
using GradientKind = ir::RecurrenceGradient;

HWY_INLINE float ramp_slope(GateFunction function) { return function == GateFunction::hard_sigmoid ? 1.0F / 6 : 0.2F; }

HWY_INLINE Vec value_of(GateFunction function, Vec x) {
  if (function == GateFunction::tanh) return tanh(x);
  if (function == GateFunction::relu) return relu(x);
  if (function == GateFunction::sigmoid) {
    const Vec exponent = hn::Min(hn::Max(hn::Neg(x), splat(-exp_limit)), splat(exp_limit));
    return hn::IfThenElse(is_nan(x), x, splat(1) / (splat(1) + exp_within_limit(exponent)));
  }
  return minimum(relu(hn::MulAdd(x, splat(ramp_slope(function)), splat(0.5F))), splat(1));
}

/// `upstream` times the function's derivative, at the place where its value is y.
HWY_INLINE Vec pulled_back(GateFunction function, Vec y, Vec upstream) {
  if (function == GateFunction::tanh) return upstream * hn::NegMulAdd(y, y, splat(1));
  if (function == GateFunction::sigmoid) return upstream * y * (splat(1) - y);
  if (function == GateFunction::relu) return hn::IfThenElseZero(hn::Gt(y, zero()), upstream);
  return hn::IfThenElseZero(hn::And(hn::Gt(y, zero()), hn::Lt(y, splat(1))), upstream * splat(ramp_slope(function)));
}

/// The sizes and operands that both passes have.
struct SequenceBatch {
  SequenceBatch(const Kind& given, std::span<const In> in)
      : kind(given),
        batch(in[Kind::projected].shape()[0]),
        steps(in[Kind::projected].shape()[1]),
        units(in[Kind::kernel].shape()[0]),
        width(kind.gates() * units),
        saved_width(kind.saved_parts() * units),
        joint_width(kind.cell == Cell::gru_reset_before ? 2 * units : width),
        kernel(in[Kind::kernel].as<float>()),
        first_hidden(in[Kind::first_hidden].as<float>()),
        first_cell(in[Kind::first_cell].as<float>()),
        mask(kind.has_mask ? in[Kind::mask].as<uint8_t>() : nullptr) {}

  /// The place in the sequence of the step that follows `done` others.
  int64_t position(int64_t done) const { return kind.is_reversed ? steps - 1 - done : done; }
  bool is_masked(int64_t row) const { return mask != nullptr && mask[row] == 0; }
  /// Of one sample, in floats touched.
  int64_t sample_cost() const {
    constexpr int64_t products_per_touch = 8;
    constexpr int64_t touches_per_gate = 4;
    return steps * width * (touches_per_gate + units / products_per_touch);
  }

  Kind kind;
  int64_t batch, steps, units;
  int64_t width;        ///< Of all the gates.
  int64_t saved_width;  ///< Of one step's saved values.
  int64_t joint_width;  ///< Of the gates that one product with the state serves.
  const float* kernel;
  const float* first_hidden;
  const float* first_cell;
  const uint8_t* mask;
};

/// One row for each of a thread's samples, padded with zeros to whole vectors.
class SampleRows {
 public:
  SampleRows(Share samples, int64_t width)
      : samples_(samples),
        width_(width),
        pitch_(round_up(width, lanes)),
        values_((samples.end - samples.begin) * pitch_, 0),
        offsets_(scratch_offsets(samples.end - samples.begin, pitch_)) {}

  float* data() const { return values_.data(); }
  const ScratchVector<int64_t>& offsets() const { return offsets_; }
  float* operator[](int64_t sample) const { return values_.data() + (sample - samples_.begin) * pitch_; }

  /// `batch` has the rows of all samples.
  void read(const float* batch) const {
    for (int64_t i = samples_.begin; i < samples_.end; ++i) std::copy_n(batch + i * width_, width_, (*this)[i]);
  }
  void write(float* batch) const {
    for (int64_t i = samples_.begin; i < samples_.end; ++i) std::copy_n((*this)[i], width_, batch + i * width_);
  }

 private:
  Share samples_;
  int64_t width_;
  int64_t pitch_;
  Scratch<float> values_;
  ScratchVector<int64_t> offsets_;
};

/// Some columns of the kernel, or their transpose, packed.
class GateMatrix {
 public:
  GateMatrix(const SequenceBatch& s, int64_t first_column, int64_t count, bool is_transposed)
      : depth_(is_transposed ? count : s.units), columns_(is_transposed ? s.units : count) {
    const MatrixView view = is_transposed ? MatrixView{s.kernel + first_column, 1, s.width}
                                          : MatrixView{s.kernel + first_column, s.width, 1};
    const bool serves_lone_samples = s.batch <= thread_count();
    if (!serves_lone_samples) {
      panels_.emplace(view, depth_, columns_);
      return;
    }
    strips_.emplace(depth_ * round_up(columns_, strip_width), 0);
    for (int64_t first = 0; first < columns_; first += strip_width) {
      cpu::copy_matrix(view.from(0, first), depth_, std::min(strip_width, columns_ - first), strip_at(first),
                       strip_width);
    }
  }

  /// A lone sample's product is bound by the cache. Each step starts with the strip that the one before ended with,
  /// which is still in the first level.
  void multiply(const PanelProduct& product, int64_t step) const {
    if (panels_) {
      panels_->multiply(product);
      return;
    }
    const int64_t strips = round_up(columns_, strip_width) / strip_width;
    for (int64_t done = 0; done < strips; ++done) {
      const int64_t first = (step % 2 == 0 ? done : strips - 1 - done) * strip_width;
      PanelProduct part = product;
      part.b = strip_at(first);
      part.b_pitch = strip_width;
      part.columns = std::min(strip_width, columns_ - first);
      part.c += first;
      if (part.bias != nullptr) part.bias += first;
      cpu::multiply_panel(part);
    }
  }

 private:
  static constexpr int64_t strip_width = lone_row_vectors * lanes;

  float* strip_at(int64_t column) const { return strips_->data() + column * depth_; }

  int64_t depth_;
  int64_t columns_;
  std::optional<PackedMatrix> panels_;
  std::optional<Scratch<float>> strips_;  ///< In the place of the panels, and as wide as a lone row's tile.
};

/// The kernel's columns for the joint gates and for the rest, as they are or transposed.
struct RecurrentKernel {
  RecurrentKernel(const SequenceBatch& s, bool is_transposed) : joint(s, 0, s.joint_width, is_transposed) {
    if (s.joint_width < s.width) candidate.emplace(s, s.joint_width, s.units, is_transposed);
  }

  GateMatrix joint;
  std::optional<GateMatrix> candidate;
};

/// One thread's samples on their way forward.
class RecurrenceForward : SequenceBatch {
 public:
  RecurrenceForward(const SequenceBatch& sequences, Share samples, std::span<const In> in, std::span<const Out> out)
      : SequenceBatch(sequences), samples_(samples), in_(in), out_(out) {
    hidden_.read(first_hidden);
    cell_.read(first_cell);
  }

  void run(const RecurrentKernel& packed) const {
    const float* bias = kind.cell == Cell::gru_reset_after ? in_[Kind::bias].as<float>() : nullptr;
    for (int64_t done = 0; done < steps; ++done) {
      multiply(done, hidden_, packed.joint, 0, bias);
      if (packed.candidate) {
        for (int64_t sample = samples_.begin; sample < samples_.end; ++sample) reset_state(sample, position(done));
        multiply(done, reset_, *packed.candidate, joint_width, nullptr);
      }
      for (int64_t sample = samples_.begin; sample < samples_.end; ++sample) advance(sample, position(done));
    }
    hidden_.write(out_[Kind::last_hidden].as<float>());
    cell_.write(out_[Kind::last_cell].as<float>());
  }

 private:
  void multiply(int64_t step, const SampleRows& states, const GateMatrix& matrix, int64_t first_column,
                const float* bias) const {
    matrix.multiply({.a = states.data(),
                     .a_rows = states.offsets(),
                     .a_depth = depth_,
                     .c = sums_.data() + first_column,
                     .c_rows = sums_.offsets().data(),
                     .bias = bias},
                    step);
  }

  const float* input_at(int64_t sample, int64_t step) const {
    return in_[Kind::projected].as<float>() + (sample * steps + step) * width;
  }

  void reset_state(int64_t sample, int64_t step) const {
    const float* x = input_at(sample, step) + units;
    const float* sums = sums_[sample] + units;
    for (int64_t j = 0; j < units; j += lanes) {
      const Vec reset = value_of(kind.gate_activation, load(x + j) + load(sums + j));
      store(reset * load(hidden_[sample] + j), reset_[sample] + j);
    }
  }

  void advance(int64_t sample, int64_t step) const {
    const int64_t row = sample * steps + step;
    float* saved = out_[Kind::saved].as<float>() + (kind.saves_gates ? row : sample) * saved_width;
    if (is_masked(row)) {
      std::fill_n(saved, saved_width, 0.0F);
    } else if (kind.cell == Cell::simple) {
      advance_simple(sample, input_at(sample, step), saved);
    } else if (kind.cell == Cell::lstm) {
      advance_lstm(sample, input_at(sample, step), saved);
    } else {
      advance_gru(sample, input_at(sample, step), saved);
    }
    if (kind.cell == Cell::lstm) keep(cell_[sample], saved + width);
    keep(hidden_[sample], out_[Kind::hidden].as<float>() + row * units);
  }

  void keep(const float* state, float* to) const {
    fill_vectors(to, 0, units, [state](int64_t j) { return load(state + j); });
  }

  /// The gate's function of x + s. Gates go one after another, since each is a long chain of dependent instructions.
  void activate(GateFunction function, int64_t gate, int64_t sample, const float* x, float* saved) const {
    const int64_t first = gate * units;
    float* sums = sums_[sample];
    for (int64_t j = first, end = first + units; j < end; j += lanes) {
      const Vec value = value_of(function, load(x + j) + load(sums + j));
      store(value, sums + j, end - j);
      if (kind.saves_gates) store(value, saved + j, end - j);
    }
  }

  void advance_simple(int64_t sample, const float* x, float* saved) const {
    activate(kind.activation, 0, sample, x, saved);
    keep(sums_[sample], hidden_[sample]);
  }

  void advance_lstm(int64_t sample, const float* x, float* saved) const {
    for (int64_t gate = 0; gate < 4; ++gate) {
      activate(gate == 2 ? kind.activation : kind.gate_activation, gate, sample, x, saved);
    }
    const float* gates = sums_[sample];
    float* cell = cell_[sample];
    float* hidden = hidden_[sample];
    for (int64_t j = 0; j < units; j += lanes) {
      const Vec next =
          hn::MulAdd(load(gates + units + j), load(cell + j), load(gates + j) * load(gates + 2 * units + j));
      store(next, cell + j, units - j);
      store(load(gates + 3 * units + j) * value_of(kind.activation, next), hidden + j, units - j);
    }
  }

  void advance_gru(int64_t sample, const float* x, float* saved) const {
    activate(kind.gate_activation, 0, sample, x, saved);
    activate(kind.gate_activation, 1, sample, x, saved);
    const bool resets_after = kind.cell == Cell::gru_reset_after;
    const float* gates = sums_[sample];
    float* hidden = hidden_[sample];
    for (int64_t j = 0; j < units; j += lanes) {
      const Vec update = load(gates + j);
      const Vec product = load(gates + 2 * units + j);
      const Vec recalled = resets_after ? load(gates + units + j) * product : product;
      const Vec candidate = value_of(kind.activation, load(x + 2 * units + j) + recalled);
      store(hn::MulAdd(update, load(hidden + j), (splat(1) - update) * candidate), hidden + j, units - j);
      store(candidate, saved + 2 * units + j, units - j);
      store(resets_after ? product : load(reset_[sample] + j), saved + width + j, units - j);
    }
  }

  Share samples_;
  std::span<const In> in_;
  std::span<const Out> out_;
  const ScratchVector<int64_t> depth_ = scratch_offsets(units, 1);
  const SampleRows hidden_{samples_, units};
  const SampleRows cell_{samples_, units};
  const SampleRows reset_{samples_, units};  ///< r h, for a GRU that resets before its product.
  const SampleRows sums_{samples_, width};
};

void recurrence(const Kind& kind, std::span<const In> in, std::span<const Out> out) {
  const SequenceBatch sequences(kind, in);
  const RecurrentKernel packed(sequences, false);
  parallel_for(sequences.batch, sequences.sample_cost(),
               [&](Share samples) { RecurrenceForward(sequences, samples, in, out).run(packed); });
}

/// One thread's samples on their way back. `hidden_` and `cell_` hold the gradients of the states.
class RecurrenceBackward : SequenceBatch {
 public:
  RecurrenceBackward(const SequenceBatch& sequences, Share samples, std::span<const In> in, std::span<const Out> out)
      : SequenceBatch(sequences), samples_(samples), in_(in), out_(out) {
    hidden_.read(in[GradientKind::last_hidden_upstream].as<float>());
    cell_.read(in[GradientKind::last_cell_upstream].as<float>());
  }

  /// Adds to the gradients of the kernel, and behind it of the bias.
  void run(const RecurrentKernel& transposed, float* weight_sums) const {
    for (int64_t done = steps - 1; done >= 0; --done) {
      for (int64_t sample = samples_.begin; sample < samples_.end; ++sample) retreat(sample, done);
      if (transposed.candidate) {
        multiply(position(done), joint_width, units, *transposed.candidate, reset_, false);
        for (int64_t sample = samples_.begin; sample < samples_.end; ++sample) retreat_reset(sample, done);
      }
      multiply(position(done), 0, joint_width, transposed.joint, hidden_, true);
    }
    hidden_.write(out_[GradientKind::first_hidden].as<float>());
    cell_.write(out_[GradientKind::first_cell].as<float>());
    add_weight_gradients(weight_sums);
  }

 private:
  /// One step of one sample.
  struct Step {
    const float* saved;
    const float* earlier_hidden;
    float* of_input;    ///< The gradient of x.
    float* of_product;  ///< That of s, which differs only behind a reset gate.
    float* of_hidden;
  };

  const float* saved_at(int64_t row) const { return in_[GradientKind::saved].as<float>() + row * saved_width; }
  int64_t own_row(int64_t sample, int64_t step) const { return (sample - samples_.begin) * steps + step; }

  Step step_at(int64_t sample, int64_t done) const {
    const int64_t row = own_row(sample, position(done));
    return {saved_at(sample * steps + position(done)), &earlier_hidden_[row * units], of_inputs_ + row * width,
            of_products_ + row * width, hidden_[sample]};
  }

  /// result (+)= `depth` of the step's gradients of s, from `first` on, times `matrix`.
  void multiply(int64_t step, int64_t first, int64_t depth, const GateMatrix& matrix, const SampleRows& result,
                bool accumulates) const {
    matrix.multiply({.a = of_products_ + step * width + first,
                     .a_rows = sample_offsets_,
                     .a_depth = std::span(depth_).first(depth),
                     .c = result.data(),
                     .c_rows = result.offsets().data(),
                     .accumulate = accumulates},
                    step);
  }

  void retreat(int64_t sample, int64_t done) const {
    const int64_t row = sample * steps + position(done);
    const int64_t row_before = done > 0 ? sample * steps + position(done - 1) : 0;
    const float* earlier =
        done > 0 ? in_[GradientKind::hidden].as<float>() + row_before * units : first_hidden + sample * units;
    const float* upstream = in_[GradientKind::upstream].as<float>() + row * units;
    const Step step = step_at(sample, done);
    fill_vectors(&earlier_hidden_[own_row(sample, position(done)) * units], 0, units,
                 [earlier](int64_t j) { return load(earlier + j); });
    fill_vectors(step.of_hidden, 0, units, [&](int64_t j) { return load(step.of_hidden + j) + load(upstream + j); });
    if (is_masked(row)) {
      std::fill_n(step.of_input, width, 0.0F);
      std::fill_n(step.of_product, width, 0.0F);
    } else if (kind.cell == Cell::simple) {
      retreat_simple(step);
    } else if (kind.cell == Cell::lstm) {
      retreat_lstm(step, done > 0 ? saved_at(row_before) + width : first_cell + sample * units, cell_[sample]);
    } else {
      retreat_gru(step);
    }
  }

  void retreat_simple(const Step& step) const {
    for (int64_t j = 0; j < units; j += lanes) {
      store(pulled_back(kind.activation, load(step.saved + j), load(step.of_hidden + j)), step.of_input + j, units - j);
      store(zero(), step.of_hidden + j);
    }
  }

  void retreat_lstm(const Step& step, const float* earlier_cell, float* of_cell) const {
    const GateFunction gate_function = kind.gate_activation;
    for (int64_t j = 0; j < units; j += lanes) {
      const int64_t count = units - j;
      const Vec input = load(step.saved + j);
      const Vec forget = load(step.saved + units + j);
      const Vec candidate = load(step.saved + 2 * units + j);
      const Vec output = load(step.saved + 3 * units + j);
      const Vec shown = value_of(kind.activation, load(step.saved + width + j));
      const Vec upstream = load(step.of_hidden + j);
      const Vec total = load(of_cell + j) + pulled_back(kind.activation, shown, upstream * output);
      store(pulled_back(gate_function, input, total * candidate), step.of_input + j, count);
      store(pulled_back(gate_function, forget, total * load(earlier_cell + j)), step.of_input + units + j, count);
      store(pulled_back(kind.activation, candidate, total * input), step.of_input + 2 * units + j, count);
      store(pulled_back(gate_function, output, upstream * shown), step.of_input + 3 * units + j, count);
      store(total * forget, of_cell + j, count);
      store(zero(), step.of_hidden + j);
    }
  }

  void retreat_gru(const Step& step) const {
    for (int64_t j = 0; j < units; j += lanes) {
      const int64_t count = units - j;
      const Vec update = load(step.saved + j);
      const Vec candidate = load(step.saved + 2 * units + j);
      const Vec upstream = load(step.of_hidden + j);
      const Vec of_update =
          pulled_back(kind.gate_activation, update, upstream * (load(step.earlier_hidden + j) - candidate));
      const Vec of_candidate = pulled_back(kind.activation, candidate, upstream * (splat(1) - update));
      store(of_update, step.of_input + j, count);
      store(of_candidate, step.of_input + 2 * units + j, count);
      store(upstream * update, step.of_hidden + j, count);
      if (kind.cell == Cell::gru_reset_before) continue;

      const Vec reset = load(step.saved + units + j);
      const Vec of_reset = pulled_back(kind.gate_activation, reset, of_candidate * load(step.saved + width + j));
      store(of_reset, step.of_input + units + j, count);
      store(of_update, step.of_product + j, count);
      store(of_reset, step.of_product + units + j, count);
      store(of_candidate * reset, step.of_product + 2 * units + j, count);
    }
  }

  /// From the gradient of r h, which is zero in a masked step.
  void retreat_reset(int64_t sample, int64_t done) const {
    const Step step = step_at(sample, done);
    for (int64_t j = 0; j < units; j += lanes) {
      const Vec reset = load(step.saved + units + j);
      const Vec upstream = load(reset_[sample] + j);
      store(pulled_back(kind.gate_activation, reset, upstream * load(step.earlier_hidden + j)),
            step.of_input + units + j, units - j);
      store(hn::MulAdd(upstream, reset, load(step.of_hidden + j)), step.of_hidden + j, units - j);
    }
  }

  void add_weight_gradients(float* sums) const {
    const ScratchVector<int64_t> kernel_rows = scratch_offsets(units, width);
    const auto add_product = [&](const float* states, int64_t pitch, int64_t first, int64_t columns) {
      const ScratchVector<int64_t> state_rows = scratch_offsets(rows_, pitch);
      const PanelProduct product{.a = states,
                                 .a_rows = std::span(depth_).first(units),
                                 .a_depth = state_rows,
                                 .c = sums + first,
                                 .c_rows = kernel_rows.data(),
                                 .accumulate = true};
      cpu::multiply_unpacked(product, {of_products_ + first, width, 1}, {0, columns});
    };
    add_product(earlier_hidden_.data(), units, 0, joint_width);
    if (joint_width < width) add_product(saved_at(samples_.begin * steps) + width, saved_width, joint_width, units);
    if (kind.cell != Cell::gru_reset_after) return;
    float* of_bias = sums + units * width;
    for (int64_t row = 0; row < rows_; ++row) {
      fill_vectors(of_bias, 0, width,
                   [&](int64_t j) { return load(of_bias + j) + load(of_products_ + row * width + j); });
    }
  }

  Share samples_;
  std::span<const In> in_;
  std::span<const Out> out_;
  const int64_t rows_ = (samples_.end - samples_.begin) * steps;
  const ScratchVector<int64_t> depth_ = scratch_offsets(width, 1);
  const ScratchVector<int64_t> sample_offsets_ = scratch_offsets(samples_.end - samples_.begin, steps* width);
  const SampleRows hidden_{samples_, units};
  const SampleRows cell_{samples_, units};
  const SampleRows reset_{samples_, units};
  const Scratch<float> earlier_hidden_{rows_ * units};
  const Scratch<float> own_products_{kind.cell == Cell::gru_reset_after ? rows_ * width : 1};
  float* const of_inputs_ = out_[GradientKind::projected].as<float>() + samples_.begin * steps * width;
  float* const of_products_ = kind.cell == Cell::gru_reset_after ? own_products_.data() : of_inputs_;
};

void recurrence_gradient(const Kind& kind, std::span<const In> in, std::span<const Out> out) {
  const SequenceBatch sequences(kind, in);
  const RecurrentKernel transposed(sequences, true);
  const int64_t kernel_size = sequences.units * sequences.width;
  const Scratch<float> sums(kernel_size + sequences.width);
  parallel_sum(
      sequences.batch, 2 * sequences.sample_cost(), sums.data(), kernel_size + sequences.width, false,
      [&](Share samples, float* own) { RecurrenceBackward(sequences, samples, in, out).run(transposed, own); });
  std::copy_n(sums.data(), kernel_size, out[GradientKind::kernel].as<float>());
  std::copy_n(sums.data() + kernel_size, sequences.width, out[GradientKind::bias].as<float>());
}

}  // namespace tarn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu {

HWY_EXPORT(recurrence);
HWY_EXPORT(recurrence_gradient);

void run_fused(const ir::Recurrence& kind, std::span<const In> in, std::span<const Out> out) {
  HWY_DYNAMIC_DISPATCH(recurrence)(kind, in, out);
}

void run_fused(const ir::RecurrenceGradient& kind, std::span<const In> in, std::span<const Out> out) {
  HWY_DYNAMIC_DISPATCH(recurrence_gradient)(kind.recurrence, in, out);
}

}  // namespace tarn::cpu
#endif
