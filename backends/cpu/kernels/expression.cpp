#include "backends/cpu/kernels/expression.hpp"

#include <algorithm>

#include "backends/cpu/kernels/integers.hpp"
#include "backends/cpu/runtime/allocator.hpp"
#include "backends/cpu/runtime/cpu_backend.hpp"

namespace tarn::cpu {
namespace {

using Runs = ir::Expression::Runs;

/// Long enough to repay the dispatch of an instruction, and short enough that a dozen fit the cache.
constexpr int64_t block_floats = 512;
/// An input that repeats with a period up to this, as a bias does, is spread over a block once and not for each.
constexpr int64_t longest_period = block_floats;

bool is_periodic(const Runs& runs) {
  return runs.size() == 2 && runs[0].is_broadcast && runs[1].size <= longest_period;
}

/// Where element `index` of the result lies in an input.
int64_t input_offset(const Runs& runs, int64_t index) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t r = runs.size() - 1; r > 0; --r) {
    if (!runs[r].is_broadcast) {
      offset += index % runs[r].size * stride;
      stride *= runs[r].size;
    }
    index /= runs[r].size;
  }
  return runs[0].is_broadcast ? offset : offset + index * stride;
}

}  // namespace

/// One thread's evaluation.
class ExpressionEvaluator::Pass {
 public:
  Pass(const ExpressionEvaluator& evaluator, std::span<const In> inputs, Share elements)
      : expression_(evaluator.expression_),
        blocks_(evaluator.blocks_),
        inputs_(inputs),
        // One more block is for bytes on their way to a broadcast.
        memory_((evaluator.block_count_ + 1) * block_floats),
        spare_(&memory_[evaluator.block_count_ * block_floats]),
        operands_(std::ssize(blocks_)),
        has_many_blocks_(elements.end - elements.begin > block_floats) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Runs& runs = expression_.inputs[i];
      if (runs.size() == 1 && runs[0].is_broadcast) operands_[index(i)] = {as_floats(i, 0, 1, block_of(i)), true};
      if (has_many_blocks_ && is_periodic(runs)) expand(i, 0, block_floats + runs[1].size, block_of(i));
    }
  }

  void run_block(int64_t first, int64_t count, Out result) {
    for (size_t i = 0; i < inputs_.size(); ++i) load(i, first, count);
    const bool is_float = result.dtype == DType::float32;
    size_t number = inputs_.size();
    for (const ir::Expression::Instruction& instruction : expression_.instructions) {
      float* y = is_float && number == expression_.result ? result.as<float>() + first : block_of(number);
      execute(instruction, y, count);
      operands_[index(number++)] = {y, false};
    }
    if (is_float && expression_.result >= inputs_.size()) return;
    const float* values = dense(operands_[index(expression_.result)], count);
    if (is_float) {
      std::copy_n(values, count, result.as<float>() + first);
    } else {
      kernels_.to_bools(values, result.as<uint8_t>() + first, count);
    }
  }

 private:
  static int64_t index(size_t operand) { return static_cast<int64_t>(operand); }
  float* block_of(size_t operand) const { return &memory_[blocks_[operand] * block_floats]; }

  const float* dense(Span span, int64_t count) const {
    if (!span.is_scalar) return span.values;
    kernels_.broadcast(span.values, true, 1, count, spare_);
    return spare_;
  }

  /// `count` adjacent elements of an input: where they lie, or else converted into `room`.
  const float* as_floats(size_t input, int64_t offset, int64_t count, float* room) const {
    if (inputs_[input].dtype == DType::float32) return inputs_[input].as<float>() + offset;
    kernels_.from_bytes(inputs_[input].as<uint8_t>() + offset, room, count);
    return room;
  }

  void load(size_t input, int64_t first, int64_t count) {
    const Runs& runs = expression_.inputs[input];
    Span& operand = operands_[index(input)];
    if (runs.size() == 1) {
      if (!runs[0].is_broadcast) operand = {as_floats(input, first, count, block_of(input)), false};
    } else if (has_many_blocks_ && is_periodic(runs)) {
      operand = {block_of(input) + first % runs[1].size, false};
    } else {
      expand(input, first, count, block_of(input));
      operand = {block_of(input), false};
    }
  }

  /// Writes out a broadcast input of two or more runs. The last two are rows and columns, and one of them repeats.
  void expand(size_t input, int64_t first, int64_t count, float* y) const {
    const Runs& runs = expression_.inputs[input];
    const int64_t width = runs.back().size;
    const bool repeats_elements = runs.back().is_broadcast;
    for (int64_t done = 0; done < count;) {
      const int64_t at = first + done;
      const int64_t columns = std::min(width - at % width, count - done);
      int64_t rows = columns < width ? 1 : (count - done) / width;
      if (runs.size() > 2) rows = std::min(rows, runs.end()[-2].size - at / width % runs.end()[-2].size);
      const float* x = as_floats(input, input_offset(runs, at), repeats_elements ? rows : columns, spare_);
      kernels_.broadcast(x, repeats_elements, rows, columns, y + done);
      done += rows * columns;
    }
  }

  void execute(const ir::Expression::Instruction& instruction, float* y, int64_t count) const {
    const auto operand = [&](size_t place) { return operands_[index(instruction.operands[place])]; };
    if (const auto* binary = std::get_if<ir::BinaryFunction>(&instruction.function)) {
      kernels_.binary(binary->code, operand(0), operand(1), y, count);
    } else if (const auto* unary = std::get_if<ir::UnaryFunction>(&instruction.function)) {
      kernels_.unary(unary->code, dense(operand(0), count), y, count);
    } else if (std::holds_alternative<ir::Select>(instruction.function)) {
      kernels_.select(operand(0), operand(1), operand(2), y, count);
    } else if (std::holds_alternative<ir::BatchNorm>(instruction.function)) {
      kernels_.normalize(
          {dense(operand(0), count), operand(1).values, operand(2).values, operand(3).values, operand(4).values}, y,
          count);
    } else {
      const float zero = 0;
      kernels_.binary(Binary::not_equal, operand(0), {&zero, true}, y, count);
    }
  }

  const SpanKernels kernels_ = span_kernels();
  const ir::Expression& expression_;
  const std::vector<int>& blocks_;
  std::span<const In> inputs_;
  Scratch<float> memory_;
  float* spare_;
  Scratch<Span> operands_;
  bool has_many_blocks_;
};

/// Gives each operand a block. An input keeps its own, and an instruction reuses one whose value is dead.
ExpressionEvaluator::ExpressionEvaluator(ir::Expression expression) : expression_(std::move(expression)) {
  constexpr int64_t function_cost = 4;
  for (const Runs& runs : expression_.inputs) {
    blocks_.push_back(block_count_);
    block_count_ += is_periodic(runs) ? 1 + longest_period / block_floats : 1;
  }
  const size_t input_count = expression_.inputs.size();
  const auto& instructions = expression_.instructions;
  std::vector<size_t> last_reader(input_count + instructions.size());
  for (size_t i = 0; i < instructions.size(); ++i) {
    for (const size_t operand : instructions[i].operands) last_reader[operand] = i;
  }
  std::vector<int> free_blocks;
  for (size_t i = 0; i < instructions.size(); ++i) {
    for (size_t operand = input_count; operand < blocks_.size(); ++operand) {
      if (last_reader[operand] == i) free_blocks.push_back(blocks_[operand]);
    }
    if (free_blocks.empty()) free_blocks.push_back(block_count_++);
    blocks_.push_back(free_blocks.back());
    free_blocks.pop_back();
    const auto* unary = std::get_if<ir::UnaryFunction>(&instructions[i].function);
    const auto* binary = std::get_if<ir::BinaryFunction>(&instructions[i].function);
    const bool is_function =
        (unary != nullptr && unary->code > Unary::relu) || (binary != nullptr && binary->code == Binary::power);
    cost_ += is_function ? function_cost : 1;
  }
}

void ExpressionEvaluator::evaluate(std::span<const In> inputs, Out result, Share elements) const {
  Pass pass(*this, inputs, elements);
  for (int64_t first = elements.begin; first < elements.end; first += block_floats)
    pass.run_block(first, std::min(block_floats, elements.end - first), result);
}

void ExpressionEvaluator::run(std::span<const In> inputs, Out result) const {
  // Whole cache lines for each thread.
  constexpr int64_t line = 64;
  const int64_t size = result.size();
  parallel_for(ceil_divide(size, line), line * cost_, [&](Share lines) {
    evaluate(inputs, result, {lines.begin * line, std::min(size, lines.end * line)});
  });
}

namespace {

/// An op by itself is an expression of one instruction.
void run_alone(ir::Expression::Instruction instruction, std::span<const In> inputs, Out y) {
  ir::Expression expression;
  for (const In& input : inputs) {
    instruction.operands.push_back(expression.inputs.size());
    expression.inputs.push_back(ir::Expression::runs_of(input.shape(), y.shape()));
  }
  expression.instructions.push_back(std::move(instruction));
  expression.result = inputs.size();
  ExpressionEvaluator(std::move(expression)).run(inputs, y);
}

}  // namespace

void CpuBackend::binary(Binary code, In a, In b, Out y) {
  if (!is_floating(a.dtype)) {
    integer_binary(code, a, b, y);
    return;
  }
  if (a.dtype != DType::float32) {
    Backend::binary(code, a, b, y);
    return;
  }
  const int64_t size = y.size();
  const auto is_span = [&](In x) { return x.size() == size || x.size() == 1; };
  if (is_comparison(code) || !is_span(a) || !is_span(b)) {
    run_alone({ir::BinaryFunction{code}, {}}, std::array{a, b}, y);
    return;
  }
  const auto kernel = span_kernels().binary;
  parallel_for(size, 1, [&](Share share) {
    const auto span_of = [&](In x) {
      return x.size() == 1 ? Span{x.as<float>(), true} : Span{x.as<float>() + share.begin};
    };
    kernel(code, span_of(a), span_of(b), y.as<float>() + share.begin, share.end - share.begin);
  });
}

void CpuBackend::select(In condition, In a, In b, Out y) {
  if (!is_floating(a.dtype)) {
    integer_select(condition, a, b, y);
    return;
  }
  if (a.dtype != DType::float32) {
    Backend::select(condition, a, b, y);
    return;
  }
  run_alone({ir::Select{}, {}}, std::array{condition, a, b}, y);
}

}  // namespace tarn::cpu
