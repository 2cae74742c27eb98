// Turns each expression of elementwise ops into one node, for a backend that can evaluate any such expression in one
// pass over memory.
#pragma once

#include <tarn/ir/program.hpp>

namespace tarn::ir {

/// Every value is a float. A bool is 0 or 1, and a uint8 its number.
struct Expression {
  /// Adjacent axes of the result that an input either has or is broadcast along.
  struct Run {
    int64_t size = 1;
    bool is_broadcast = false;

    bool operator==(const Run&) const = default;
  };
  /// Outermost first, alternating, and none of size 1. So an input of the result's shape has one run, as has a scalar.
  using Runs = std::vector<Run>;
  static Runs runs_of(const Shape& input, const Shape& result);

  struct Instruction {
    /// Cast stands for x != 0. BatchNorm has neither a residual nor ReLU.
    std::variant<UnaryFunction, BinaryFunction, Select, Cast, BatchNorm> function;
    std::vector<size_t> operands;  ///< They count the inputs, and then the results of earlier instructions.
  };

  std::vector<Runs> inputs;
  std::vector<Instruction> instructions;
  size_t result = 0;  ///< Counted as an operand is.
  TensorSpec spec;    ///< Of the result, which is float32 or bool.
  std::string name;   ///< Such as "sigmoid, multiply".
};

/// Replaces the elementwise nodes on float32 and bool by kernels from `make_kernel`. A channels-last batch
/// normalization joins them if only they read it. Where `make_kernel` gives null, the nodes stay as they are.
///
/// A value is stored only if another kind of op reads it. Otherwise it is computed where it is needed, even twice, as
/// long as it comes from one large input: SiLU's gradient computes the sigmoid again, and does not read it from memory.
void fuse_elementwise(Program& program, const std::function<KernelPtr(Expression)>& make_kernel);

}  // namespace tarn::ir
