#include "backends/cpu/compile/expressions.hpp"

#include <tarn/ir/rewriter.hpp>

#include <algorithm>

#include "backends/cpu/compile/passes.hpp"
#include "backends/cpu/kernels/expression.hpp"
#include "backends/cpu/runtime/allocator.hpp"

namespace tarn::cpu {
namespace {

/// In nodes before its expression. It keeps the search linear in the length of the step.
constexpr size_t most_distant_host = 32;

class ExpressionKernel final : public SplittableKernel {
 public:
  explicit ExpressionKernel(ir::Expression expression) : evaluator_(std::move(expression)) {}

  std::string_view name() const override { return evaluator_.expression().name; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& /*inputs*/) const override {
    return {evaluator_.expression().spec};
  }
  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    evaluator_.run(in, out[0]);
  }

  double flops(std::span<const In> /*in*/, std::span<const Out> out) const override {
    return static_cast<double>(out[0].size() * std::ssize(evaluator_.expression().instructions));
  }

  /// Each input's outermost run must hold whole samples. One that is broadcast along it is read whole.
  std::optional<TiledNode> split(const ir::Node& node, int64_t samples) const override {
    TiledNode tiled{node, {}};
    for (const ir::Expression::Runs& runs : evaluator_.expression().inputs) {
      if (runs[0].size % samples != 0) return std::nullopt;
      tiled.is_split.push_back(!runs[0].is_broadcast);
    }
    return tiled;
  }

  /// A simple activation of a normalized value, whose input training keeps anyway.
  bool is_cheap_to_repeat() const override {
    constexpr int64_t cost_of_leaky_relu = 5;
    const ir::Expression& expression = evaluator_.expression();
    const auto is_large = [](const ir::Expression::Runs& runs) { return !runs[0].is_broadcast; };
    const bool normalizes =
        !expression.instructions.empty() && std::holds_alternative<ir::BatchNorm>(expression.instructions[0].function);
    return normalizes && std::ranges::count_if(expression.inputs, is_large) == 1 &&
           evaluator_.cost() <= cost_of_leaky_relu;
  }

  const ExpressionEvaluator& evaluator() const { return evaluator_; }

 private:
  ExpressionEvaluator evaluator_;
};

/// Its inputs are those of the host, and then those of the expression but for the host's result.
class WithEpilogue final : public SplittableKernel {
 public:
  /// `place` is where the expression reads that result.
  WithEpilogue(ir::Node host, ir::Node expression, size_t place)
      : host_(std::move(host)),
        expression_(std::move(expression)),
        place_(place),
        name_(std::string(host_.kernel->name()) + "; then " + std::string(expression_.kernel->name())) {}

  std::string_view name() const override { return name_; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& /*inputs*/) const override {
    return {{host_.outputs[0].shape}};
  }
  int64_t table_bytes() const override { return host_.kernel->table_bytes(); }
  double flops(std::span<const In> in, std::span<const Out> out) const override {
    return host_.kernel->flops(in.first(host_.inputs.size()), out);
  }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    const std::span<const In> others = in.subspan(host_.inputs.size());
    InPlace epilogue(evaluator_, {others.begin(), others.end()}, out[0]);
    epilogue.inputs.insert(epilogue.inputs.begin() + static_cast<std::ptrdiff_t>(place_),
                           In{out[0].data, out[0].dtype, out[0].sizes});
    runner_.run_with(&epilogue, in.first(host_.inputs.size()), out[0]);
  }

  std::optional<TiledNode> split(const ir::Node& node, int64_t samples) const override {
    std::optional<TiledNode> tiled = split_into_samples(host_, samples);
    const std::optional<TiledNode> following = split_into_samples(expression_, samples);
    if (!tiled || !following) return std::nullopt;
    tiled->node = node;
    for (size_t i = 0; i < following->is_split.size(); ++i) {
      if (i != place_) tiled->is_split.push_back(following->is_split[i]);
    }
    return tiled;
  }

 private:
  struct InPlace final : Epilogue {
    InPlace(const ExpressionEvaluator& used, ScratchVector<In> given, Out written)
        : evaluator(used), inputs(std::move(given)), result(written) {}

    void apply(float* first, int64_t count) const override {
      const int64_t begin = first - result.as<float>();
      evaluator.evaluate(inputs, result, {begin, begin + count});
    }

    const ExpressionEvaluator& evaluator;
    ScratchVector<In> inputs;
    Out result;
  };

  ir::Node host_;
  ir::Node expression_;
  size_t place_;
  std::string name_;
  const EpilogueHost& runner_ = dynamic_cast<const EpilogueHost&>(*host_.kernel);
  const ExpressionEvaluator& evaluator_ = dynamic_cast<const ExpressionKernel&>(*expression_.kernel).evaluator();
};

}  // namespace

void fuse_expressions(ir::Program& program) {
  ir::fuse_elementwise(
      program, [](ir::Expression expression) { return std::make_shared<ExpressionKernel>(std::move(expression)); });
}

void join_epilogues(ir::Program& program) {
  ir::Rewriter rewriter(program);
  rewriter.run([&](const ir::Node& node) -> ir::Refs {
    const bool is_expression = dynamic_cast<const ExpressionKernel*>(node.kernel.get()) != nullptr;
    if (!is_expression || program.spec_of(node.outputs[0]).dtype != DType::float32) return {};
    // Only the host that comes last may take it on, or one would have to wait for the other.
    std::optional<ir::Node> host;
    size_t place = 0;
    for (size_t distance = 1; distance <= std::min(most_distant_host, program.nodes.size()); ++distance) {
      const ir::Node& earlier = program.nodes[program.nodes.size() - distance];
      const auto is_from_earlier = [&](const ir::Ref& input) {
        return std::ranges::count(earlier.outputs, input.value, &ir::Ref::value) > 0;
      };
      const auto found = std::ranges::find_if(node.inputs, is_from_earlier);
      if (found == node.inputs.end() || found->shape.size() != node.outputs[0].shape.size()) continue;
      host = rewriter.single_use_producer(*found);
      place = found - node.inputs.begin();
      break;
    }
    if (!host || dynamic_cast<const EpilogueHost*>(host->kernel.get()) == nullptr) return {};
    ir::Refs inputs = host->inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i != place) inputs.push_back(node.inputs[i]);
    }
    return rewriter.emit(ir::Lowered{}, std::make_shared<WithEpilogue>(*host, node, place), inputs);
  });
}

}  // namespace tarn::cpu
