// A run of elementwise ops as one kernel. Nothing is compiled at run time: each thread interprets a short program from
// the kernel's arguments, on four elements at once. All threads take the same branches, and the intermediate values
// stay in the L1 cache.
#pragma once

#include <optional>

#include "backends/core/scalar_math.hpp"
#include "backends/cuda/kernels/launch.hpp"
#include "backends/ir/elementwise_fusion.hpp"

namespace tarn::cuda {

class ExpressionCode {
 public:
  /// Nothing if the expression does not fit a kernel's arguments.
  static std::optional<ExpressionCode> compile(const ir::Expression& expression);

  /// A copy that reads these operands.
  ExpressionCode reading(std::span<const In> operands) const;
  /// Whether each input has, for any four elements from a multiple of four on, either four neighbours or one value.
  bool is_wide() const { return is_wide_; }

  template <int Lanes>
  TARN_DEVICE Floats<Lanes> evaluate_at(int64_t element) const {
    std::array<Floats<Lanes>, most_slots> slots;
    for (int number = 0; number < step_count_; ++number) {
      const Step& step = steps_[number];
      slots[step.target] = run_step<Lanes>(step, slots.data(), element);
    }
    return slots[result_];
  }

 private:
  static constexpr size_t most_slots = 16;
  static constexpr size_t most_inputs = 16;
  static constexpr size_t most_steps = 112;
  static constexpr size_t most_runs = 3;
  static constexpr size_t most_operands = 5;

  struct Step {
    enum class Kind : uint8_t { load, unary, binary, select, is_nonzero, normalize };
    Kind kind;
    uint8_t code;  ///< The input's number, or the function.
    uint8_t target;
    std::array<uint8_t, most_operands> operands;
  };

  /// Axes that an input has: element i of the result is at position (i / inner) % size along them.
  struct Run {
    Divisor inner;
    Divisor size;
  };

  struct Input {
    const void* data;
    bool is_float;
    bool is_dense;        ///< Whether it has the result's shape.
    bool has_inner_axis;  ///< If not, neighbouring elements read one value.
    int run_count;
    std::array<Run, most_runs> runs;  ///< Outermost first.
  };

  class Compiler;

  template <int Lanes>
  TARN_DEVICE static Floats<Lanes> read(const Input& input, int64_t element) {
    int64_t at = input.is_dense ? element : 0;
    for (int number = 0; number < input.run_count; ++number) {
      const Run& run = input.runs[number];
      int64_t outer = run.inner.quotient(element);
      at = at * run.size.value() + run.size.divmod(outer);
    }
    const auto* floats = static_cast<const float*>(input.data);
    const auto* bytes = static_cast<const uint8_t*>(input.data);
    if (!input.has_inner_axis) return splat<Lanes>(input.is_float ? floats[at] : static_cast<float>(bytes[at]));
    if (input.is_float) return load<Lanes>(floats + at);
    const Pack<uint8_t, Lanes> loaded = load<Lanes>(bytes + at);
    return each_lane<Lanes>([&](int lane) { return static_cast<float>(loaded[lane]); });
  }

  // The long functions exist once, and not once for each lane.
  TARN_NO_INLINE TARN_DEVICE static float call(Unary code, float x) { return evaluate(code, x); }
  TARN_NO_INLINE TARN_DEVICE static float call(Binary code, float a, float b) { return evaluate(code, a, b); }

  template <int Lanes>
  TARN_DEVICE static Floats<Lanes> run_binary(Binary code, const Floats<Lanes>& a, const Floats<Lanes>& b) {
    if (code == Binary::add) return a + b;
    if (code == Binary::multiply) return a * b;
    if (code == Binary::subtract) return a - b;
    if (code == Binary::keep_where_positive) {
      return each_lane<Lanes>([&](int lane) { return evaluate(Binary::keep_where_positive, a[lane], b[lane]); });
    }
    return each_lane<Lanes>([&](int lane) { return call(code, a[lane], b[lane]); });
  }

  template <int Lanes>
  TARN_DEVICE Floats<Lanes> run_step(const Step& step, const Floats<Lanes>* slots, int64_t element) const {
    if (step.kind == Step::Kind::load) return read<Lanes>(inputs_[step.code], element);
    const auto operand = [&](int number) { return slots[step.operands[number]]; };
    const Floats<Lanes> x = operand(0);
    switch (step.kind) {
      case Step::Kind::unary:
        if (static_cast<Unary>(step.code) == Unary::relu) return rectified(x);
        return each_lane<Lanes>([&](int lane) { return call(static_cast<Unary>(step.code), x[lane]); });
      case Step::Kind::binary: return run_binary(static_cast<Binary>(step.code), x, operand(1));
      case Step::Kind::select: {
        const Floats<Lanes> if_true = operand(ir::Select::if_true);
        const Floats<Lanes> if_false = operand(ir::Select::if_false);
        return each_lane<Lanes>([&](int lane) { return x[lane] != 0 ? if_true[lane] : if_false[lane]; });
      }
      case Step::Kind::is_nonzero: return each_lane<Lanes>([&](int lane) { return x[lane] != 0 ? 1.0F : 0.0F; });
      case Step::Kind::normalize:
      case Step::Kind::load: break;
    }
    using Norm = ir::BatchNorm;
    return (x - operand(Norm::mean)) * (operand(Norm::inverse_deviation) * operand(Norm::gamma)) + operand(Norm::beta);
  }

  std::array<Input, most_inputs> inputs_{};
  std::array<Step, most_steps> steps_{};
  int step_count_ = 0;
  int result_ = 0;
  bool is_wide_ = true;
};

/// y is float32 or bool.
void run_expression(Context& context, const ExpressionCode& code, Out y);

}  // namespace tarn::cuda
