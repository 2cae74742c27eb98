#include "backends/cuda/kernels/expression.hpp"

#include <bitset>

namespace tarn::cuda {

/// Gives each value a slot from its first use to its last. An input is loaded just before it is first read.
class ExpressionCode::Compiler {
 public:
  explicit Compiler(const ir::Expression& expression)
      : expression_(expression),
        uses_(expression.inputs.size() + expression.instructions.size()),
        slots_(uses_.size()) {
    for (const ir::Expression::Instruction& instruction : expression.instructions) {
      for (const size_t operand : instruction.operands) ++uses_[operand];
    }
    ++uses_[expression.result];
  }

  std::optional<ExpressionCode> run() {
    const size_t inputs = expression_.inputs.size();
    if (inputs > most_inputs || uses_.size() > most_steps) return std::nullopt;
    for (size_t i = 0; i < inputs; ++i) describe_input(expression_.inputs[i], code_.inputs_[i]);
    for (size_t i = 0; i < expression_.instructions.size(); ++i)
      add_instruction(expression_.instructions[i], inputs + i);
    code_.result_ = slot_of(expression_.result);
    return fits_ ? std::optional(code_) : std::nullopt;
  }

 private:
  void describe_input(const ir::Expression::Runs& runs, Input& input) {
    input.has_inner_axis = !runs.back().is_broadcast;
    input.is_dense = runs.size() == 1 && input.has_inner_axis;
    code_.is_wide_ = code_.is_wide_ && runs.back().size % wide_lanes == 0;
    if (input.is_dense) return;
    int64_t inner = expression_.spec.shape.size();
    for (const ir::Expression::Run& run : runs) {
      inner /= run.size;
      if (run.is_broadcast) continue;
      fits_ = fits_ && input.run_count < static_cast<int>(most_runs);
      if (fits_) input.runs[input.run_count++] = {inner, run.size};
    }
  }

  static Step step_for(const ir::Expression::Instruction& instruction) {
    const auto& function = instruction.function;
    if (const auto* unary = std::get_if<ir::UnaryFunction>(&function)) {
      return {Step::Kind::unary, static_cast<uint8_t>(unary->code), 0, {}};
    }
    if (const auto* binary = std::get_if<ir::BinaryFunction>(&function)) {
      return {Step::Kind::binary, static_cast<uint8_t>(binary->code), 0, {}};
    }
    if (std::holds_alternative<ir::Select>(function)) return {Step::Kind::select, 0, 0, {}};
    if (std::holds_alternative<ir::Cast>(function)) return {Step::Kind::is_nonzero, 0, 0, {}};
    static_assert(std::variant_size_v<std::remove_cvref_t<decltype(function)>> == 5, "each function needs a step");
    return {Step::Kind::normalize, 0, 0, {}};
  }

  void add_instruction(const ir::Expression::Instruction& instruction, size_t value) {
    Step step = step_for(instruction);
    for (size_t i = 0; i < instruction.operands.size(); ++i) step.operands[i] = slot_of(instruction.operands[i]);
    for (const size_t operand : instruction.operands) {
      if (--uses_[operand] == 0) is_taken_[slot_of(operand)] = false;
    }
    add_step(step, value);
  }

  uint8_t slot_of(size_t value) {
    const std::optional<uint8_t>& slot = slots_[value];
    return slot ? *slot : add_step({Step::Kind::load, static_cast<uint8_t>(value), 0, {}}, value);
  }

  uint8_t add_step(Step step, size_t value) {
    fits_ = fits_ && !is_taken_.all();
    while (fits_ && is_taken_[step.target]) ++step.target;
    is_taken_[step.target] = true;
    slots_[value] = step.target;
    code_.steps_[code_.step_count_++] = step;
    return step.target;
  }

  const ir::Expression& expression_;
  std::vector<int> uses_;  ///< These two are by value: the inputs, and then the instructions' results.
  std::vector<std::optional<uint8_t>> slots_;
  std::bitset<most_slots> is_taken_;
  ExpressionCode code_;
  bool fits_ = true;
};

std::optional<ExpressionCode> ExpressionCode::compile(const ir::Expression& expression) {
  return Compiler(expression).run();
}

ExpressionCode ExpressionCode::reading(std::span<const In> operands) const {
  ExpressionCode code = *this;
  for (size_t i = 0; i < operands.size(); ++i) {
    code.inputs_[i].data = operands[i].data;
    code.inputs_[i].is_float = operands[i].dtype == DType::float32;
  }
  return code;
}

namespace {

template <int Lanes>
struct StoreExpression {
  ExpressionCode code;
  bool is_float;
  void* y;

  TARN_DEVICE void operator()(int64_t pack) const {
    const Floats<Lanes> values = code.evaluate_at<Lanes>(pack * Lanes);
    if (is_float) {
      store(values, static_cast<float*>(y) + pack * Lanes);
      return;
    }
    const auto as_bool = [&](int lane) { return static_cast<uint8_t>(values[lane] != 0); };
    store(each_lane<Lanes>(as_bool), static_cast<uint8_t*>(y) + pack * Lanes);
  }
};

}  // namespace

void run_expression(Context& context, const ExpressionCode& code, Out y) {
  with_lanes(code.is_wide() ? y.size() : 1, [&]<int Lanes>() {
    launch(context, y.size() / Lanes, StoreExpression<Lanes>{code, y.dtype == DType::float32, y.data});
  });
}

}  // namespace tarn::cuda
