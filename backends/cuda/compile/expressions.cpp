#include <algorithm>

#include "backends/cuda/compile/passes.hpp"
#include "backends/cuda/kernels/batch_norm.hpp"
#include "backends/cuda/kernels/small_limit.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

class ExpressionKernel final : public LoweredKernel {
 public:
  ExpressionKernel(const ir::Expression& expression, const ExpressionCode& code)
      : LoweredKernel(expression.name, {expression.spec}), code_(code) {}

  const ExpressionCode& code() const { return code_; }

 private:
  void launch(CudaBackend& backend, std::span<const In> in, std::span<const Out> out) const override {
    run_expression(backend.context(), code_.reading(in), out[0]);
  }

  ExpressionCode code_;
};

/// BatchNormSums or BatchNormGradient. Its inputs are that kind's, with x standing in for the upstream gradient, and
/// then the expression's.
class NormOfExpression final : public LoweredKernel {
 public:
  NormOfExpression(const ir::Program& program, const ir::Node& norm, const ExpressionKernel& upstream)
      : LoweredKernel(fmt::format("{} of {}", norm.kernel->name(), upstream.name()), program.specs_of(norm.outputs)),
        start_(norm.kind.is<ir::BatchNormSums>() ? batch_norm_sums_of : batch_norm_gradient_of),
        own_inputs_(norm.inputs.size()),
        code_(upstream.code()) {}

 private:
  void launch(CudaBackend& backend, std::span<const In> in, std::span<const Out> out) const override {
    const Context::Session session(backend.context());
    start_(backend.context(), code_.reading(in.subspan(own_inputs_)), in.first(own_inputs_), out);
  }

  decltype(&batch_norm_sums_of) start_;
  size_t own_inputs_;
  ExpressionCode code_;
};

static_assert(size_t{ir::BatchNormSums::upstream} == size_t{ir::BatchNormGradient::upstream});
static_assert(size_t{ir::BatchNormSums::x} == size_t{ir::BatchNormGradient::x});
constexpr size_t norm_upstream = ir::BatchNormSums::upstream;
constexpr size_t norm_x = ir::BatchNormSums::x;

bool can_evaluate_its_upstream(const ir::Program& program, const ir::Node& node) {
  if (!node.kind.is<ir::BatchNormSums, ir::BatchNormGradient>()) return false;
  const TensorSpec upstream = program.spec_of(node.inputs[norm_upstream]);
  return upstream.dtype == DType::float32 && upstream.shape[1] % wide_lanes == 0 && upstream.shape[2] == 1;
}

/// Both backward kernels then read the expression's inputs in the place of its result. With two large inputs that is
/// four reads, against two reads, a write and two more reads.
bool is_worth_inlining(const ir::Node& expression, const ir::Node& norm) {
  constexpr int64_t most_large_inputs = 2;
  const ir::Ref& x = norm.inputs[norm_x];
  const auto adds_traffic = [&](const ir::Ref& input) {
    return input.shape.size() == x.shape.size() && input.value != x.value;
  };
  return std::ranges::count_if(expression.inputs, adds_traffic) <= most_large_inputs;
}

}  // namespace

void fuse_expressions(ir::Program& program) {
  ir::fuse_elementwise(program, [](const ir::Expression& expression) -> ir::KernelPtr {
    // Small ops share a launch anyway.
    if (expression.spec.shape.size() <= most_small_elements) return nullptr;
    const std::optional<ExpressionCode> code = ExpressionCode::compile(expression);
    return code ? std::make_shared<ExpressionKernel>(expression, *code) : nullptr;
  });
}

void inline_upstream_gradients(ir::Program& program) {
  std::vector<int> other_uses = program.use_counts();
  for (const ir::Node& node : program.nodes) {
    if (can_evaluate_its_upstream(program, node)) --other_uses[node.inputs[norm_upstream].value];
  }
  ir::Rewriter rewriter(program);
  rewriter.run([&](const ir::Node& norm) -> ir::Refs {
    if (!can_evaluate_its_upstream(program, norm)) return {};
    const ir::Ref& upstream = norm.inputs[norm_upstream];
    const std::optional<ir::Node> producer = rewriter.producer(upstream);
    const auto* expression = producer ? dynamic_cast<const ExpressionKernel*>(producer->kernel.get()) : nullptr;
    if (expression == nullptr || other_uses[upstream.value] > 0) return {};
    if (!expression->code().is_wide() || !is_worth_inlining(*producer, norm)) return {};
    ir::Refs inputs = norm.inputs;
    inputs[norm_upstream] = inputs[norm_x];
    inputs.insert(inputs.end(), producer->inputs.begin(), producer->inputs.end());
    return rewriter.emit(ir::Lowered{}, std::make_shared<NormOfExpression>(program, norm, *expression), inputs);
  });
}

}  // namespace tarn::cuda
