// A convolution becomes up to two lowered nodes:
//
//   conv(x, kernel, bias)               packed = pack_weights(kernel)
//                                       conv, Winograd (x, packed, bias)
//
//   conv_filter_gradient(x, upstream)   sums = conv_filter_gradient, Winograd (x, upstream)
//                                       finish_filter_gradient(sums)
//
// The packing can then be hoisted, and the finishing runs once however many tiles the sums come from. A product of
// two matrices is a 1x1 convolution, and goes the same way: x . w forward, dy . w^T as the input gradient, and x^T . dy
// as the filter gradient.

#include <tarn/ir/rewriter.hpp>

#include "backends/cpu/compile/expressions.hpp"
#include "backends/cpu/compile/passes.hpp"
#include "backends/cpu/conv/conv_plan.hpp"
#include "backends/ir/elementwise_fusion.hpp"
#include "backends/support/fail.hpp"

namespace tarn::cpu {
namespace {

/// A kernel with one float32 output of a fixed shape.
class FixedKernel : public virtual ir::Kernel {
 public:
  FixedKernel(std::string name, Shape output) : name_(std::move(name)), output_(std::move(output)) {}

  std::string_view name() const override { return name_; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& /*inputs*/) const override { return {{output_}}; }

 private:
  std::string name_;
  Shape output_;
};

/// Packs weights, or finishes their gradient.
class Repack final : public FixedKernel {
 public:
  using Work = std::function<void(const float*, float*)>;

  Repack(const char* name, const Shape& output, Work work) : FixedKernel(name, output), work_(std::move(work)) {}

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    work_(in[0].as<float>(), out[0].as<float>());
  }

 private:
  Work work_;
};

/// What the three passes of a convolution share: each takes its number of samples from its first input.
class ConvKernel : public FixedKernel {
 public:
  ConvKernel(std::string name, const ConvGeometry& geometry, const Shape& first_input, const Shape& output)
      : FixedKernel(std::move(name), output), geometry_(geometry), sample_size_(first_input.size() / geometry.batch) {}

  double flops(std::span<const In> in, std::span<const Out> /*out*/) const override {
    const auto windows = static_cast<double>(samples_in(in[0]) * geometry_.output_cells());
    return 2 * windows * static_cast<double>(geometry_.kernel_size());
  }

  /// At most two offsets for each output position, and one for each element of a window.
  int64_t table_bytes() const override {
    return (2 * geometry_.batch * geometry_.output_cells() + geometry_.taps() * geometry_.channels) *
           size_of(DType::int64);
  }

 protected:
  int64_t samples_in(In first) const { return first.size() / sample_size_; }

 private:
  ConvGeometry geometry_;
  int64_t sample_size_;
};

/// The forward pass or the input gradient, before it has a kernel.
struct ImagePass {
  std::string op_name;
  ConvGeometry geometry;
  std::shared_ptr<const ConvPlan> plan;
  Shape input;
  Shape output;
  bool relu = false;
  float cap = no_cap;

  std::string name() const {
    const char* activation = cap != no_cap ? " + capped relu" : relu ? " + relu" : "";
    return fmt::format("{}{}, {}", op_name, activation, plan->algorithm());
  }
};

/// Its operands are those of ir::Conv, with the kernel packed.
class ImageKernel final : public ConvKernel, public EpilogueHost {
 public:
  explicit ImageKernel(const ImagePass& pass)
      : ConvKernel(pass.name(), pass.geometry, pass.input, pass.output), pass_(pass) {}

  const ImagePass& pass() const { return pass_; }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    run_with(nullptr, in, out[0]);
  }

  void run_with(const Epilogue* epilogue, std::span<const In> in, Out out) const override {
    pass_.plan->run({.batch = samples_in(in[ir::Conv::x]),
                     .x = in[ir::Conv::x].as<float>(),
                     .packed = in[ir::Conv::kernel].as<float>(),
                     .y = out.as<float>(),
                     .bias = in.size() > ir::Conv::bias ? in[ir::Conv::bias].as<float>() : nullptr,
                     .relu = pass_.relu,
                     .epilogue = epilogue,
                     .cap = pass_.cap});
  }

  std::optional<TiledNode> split(const ir::Node& node, int64_t samples) const override {
    if (!pass_.plan->suits_tiles() || pass_.geometry.batch % samples != 0) return std::nullopt;
    TiledNode tiled{node, std::vector<bool>(node.inputs.size())};
    tiled.is_split[ir::Conv::x] = true;
    return tiled;
  }

 private:
  ImagePass pass_;
};

class FilterKernel final : public ConvKernel, public AccumulatingKernel {
 public:
  FilterKernel(const ir::Node& node, const ConvGeometry& geometry, std::shared_ptr<const FilterPlan> plan)
      : ConvKernel(fmt::format("{}, {}", node.kernel->name(), plan->algorithm()), geometry, node.inputs[0].shape,
                   {plan->sums_size()}),
        plan_(std::move(plan)),
        batch_(geometry.batch) {}

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    sum(in, out[0], false);
  }
  void add_to(std::span<const In> in, Out sums) const override { sum(in, sums, true); }

  std::optional<TiledNode> split(const ir::Node& node, int64_t samples) const override {
    if (!plan_->suits_tiles() || batch_ % samples != 0) return std::nullopt;
    return TiledNode{node, {true, true}, Merge::accumulation};
  }

 private:
  void sum(std::span<const In> in, Out sums, bool adds) const {
    const In x = in[ir::ConvFilterGradient::x];
    plan_->sum(
        {samples_in(x), x.as<float>(), in[ir::ConvFilterGradient::upstream].as<float>(), sums.as<float>(), adds});
  }

  std::shared_ptr<const FilterPlan> plan_;
  int64_t batch_;
};

/// Nothing if the node is better left as it is. Lowered kernels are split along their first axis, which must
/// therefore be a batch axis, and they serve one set of weights.
std::optional<ConvGeometry> lowerable_geometry(const ConvSpec& spec, const Shape& input, const Shape& kernel) {
  const ConvGeometry geometry = spec.geometry(input, kernel);
  const bool has_batch_axis = input.rank() >= spec.rank() + 2;
  return has_batch_axis && geometry.sets == 1 ? std::optional(geometry) : std::nullopt;
}

class ProductLowering {
 public:
  explicit ProductLowering(ir::Program& program) : rewriter_(program), is_fixed_(ir::find_invariant_values(program)) {
    if (!program.inputs.empty() && program.inputs[0].shape.rank() > 0) samples_ = program.inputs[0].shape[0];
  }

  void run() {
    rewriter_.run([&](const ir::Node& node) -> ir::Refs {
      if (rewriter_.program().spec_of(node.outputs[0]).dtype != DType::float32) return {};
      if (const auto* matmul = node.kind.as<ir::Matmul>()) return lower_matmul(node, *matmul);
      if (node.kind == ir::Kind(ir::BinaryFunction{Binary::add})) return join_bias(node);
      if (node.kind == ir::Kind(ir::UnaryFunction{Unary::relu})) return join_relu(node);
      if (node.kind.is<ir::Select>()) return join_cap(node);
      return lower_conv(node);
    });
  }

 private:
  ir::Refs lower_conv(const ir::Node& node) {
    const Shape& result = node.outputs[0].shape;
    if (const auto* conv = node.kind.as<ir::Conv>()) {
      const auto geometry =
          lowerable_geometry(conv->spec, node.inputs[ir::Conv::x].shape, node.inputs[ir::Conv::kernel].shape);
      if (geometry) return image_pass(node, *geometry, plan_conv, conv->relu);
    } else if (const auto* of_input = node.kind.as<ir::ConvInputGradient>()) {
      const auto geometry =
          lowerable_geometry(of_input->spec, result, node.inputs[ir::ConvInputGradient::kernel].shape);
      if (geometry) return image_pass(node, *geometry, plan_input_gradient, false);
    } else if (const auto* of_filter = node.kind.as<ir::ConvFilterGradient>()) {
      const auto geometry = lowerable_geometry(of_filter->spec, node.inputs[ir::ConvFilterGradient::x].shape, result);
      if (geometry) return filter_pass(node, *geometry);
    }
    return {};
  }

  ir::Refs lower_matmul(const ir::Node& node, const ir::Matmul& matmul) {
    const Shape& a = node.inputs[ir::Matmul::a].shape;
    const Shape& b = node.inputs[ir::Matmul::b].shape;
    if (a.rank() != 2 || (matmul.transpose_a && matmul.transpose_b)) return {};
    const int64_t rows = a[0];
    ConvGeometry geometry{.batch = rows % samples_ == 0 ? samples_ : rows};
    geometry.axes[2].input = rows / geometry.batch;
    geometry.axes[2].output = rows / geometry.batch;
    geometry.channels = matmul.transpose_a ? a[1] : b[0];
    geometry.filters = b[1];
    if (matmul.transpose_a) return filter_pass(node, geometry);
    return image_pass(node, geometry, matmul.transpose_b ? plan_input_gradient : plan_conv, false);
  }

  ir::Refs image_pass(const ir::Node& node, const ConvGeometry& geometry, decltype(plan_conv)* make_plan, bool relu) {
    ir::Refs inputs = node.inputs;
    ir::Ref& kernel = inputs[ir::Conv::kernel];
    const bool is_fixed = kernel.value < is_fixed_.size() && is_fixed_[kernel.value];
    const std::shared_ptr<const ConvPlan> plan = make_plan({.g = geometry, .weights_change = !is_fixed});
    if (plan->packed_size() > 0) {
      const ir::Lowered packing{fmt::format("weights for {} groups, {}", geometry.groups, plan->packing())};
      const auto pack =
          std::make_shared<Repack>("pack_weights", Shape{plan->packed_size()}, std::bind_front(&ConvPlan::pack, plan));
      kernel = rewriter_.emit(packing, pack, {kernel})[0];
    }
    const ImagePass pass{
        std::string(node.kernel->name()), geometry, plan, inputs[ir::Conv::x].shape, node.outputs[0].shape, relu};
    return rewriter_.emit(ir::Lowered{}, std::make_shared<ImageKernel>(pass), inputs);
  }

  ir::Refs filter_pass(const ir::Node& node, const ConvGeometry& geometry) {
    const std::shared_ptr<const FilterPlan> plan = plan_filter_gradient(geometry);
    ir::Refs sums = rewriter_.emit(ir::Lowered{}, std::make_shared<FilterKernel>(node, geometry, plan), node.inputs);
    if (plan->sums_are_final()) return sums;
    const auto finish = std::make_shared<Repack>("finish_filter_gradient", node.outputs[0].shape,
                                                 std::bind_front(&FilterPlan::finish, plan));
    return rewriter_.emit(ir::Lowered{}, finish, sums);
  }

  /// The pass that gives only `ref`, if its plan can still take on a bias or ReLU.
  std::optional<std::pair<ImagePass, ir::Refs>> open_pass_behind(const ir::Ref& ref) {
    const std::optional<ir::Node> node = rewriter_.single_use_producer(ref);
    const auto* kernel = node ? dynamic_cast<const ImageKernel*>(node->kernel.get()) : nullptr;
    if (kernel == nullptr || kernel->pass().relu || !kernel->pass().plan->takes_bias_and_relu()) return std::nullopt;
    return std::pair(kernel->pass(), node->inputs);
  }

  ir::Refs join_bias(const ir::Node& sum) {
    const ir::Ref& summand = sum.inputs[ir::BinaryFunction::a];
    const ir::Ref& bias = sum.inputs[ir::BinaryFunction::b];
    auto behind = open_pass_behind(summand);
    if (!behind || summand.shape.rank() == 0 || bias.shape.rank() == 0) return {};
    auto& [pass, inputs] = *behind;
    const int64_t columns = pass.output[-1];
    // Attention's projections have a bias of (heads, size).
    const ir::Expression::Runs runs = ir::Expression::runs_of(bias.shape, sum.outputs[0].shape);
    const bool is_per_column = sum.outputs[0].shape.size() == summand.shape.size() && bias.shape.size() == columns &&
                               runs.back() == ir::Expression::Run{columns, false};
    if (!is_per_column || inputs.size() > ir::Conv::bias) return {};
    inputs.push_back(bias);
    return rewriter_.emit(ir::Lowered{}, std::make_shared<ImageKernel>(pass), inputs);
  }

  ir::Refs join_relu(const ir::Node& relu) {
    auto behind = open_pass_behind(relu.inputs[ir::UnaryFunction::x]);
    if (!behind) return {};
    auto& [pass, inputs] = *behind;
    pass.relu = true;
    return rewriter_.emit(ir::Lowered{}, std::make_shared<ImageKernel>(pass), inputs);
  }

  std::optional<float> number_in(const ir::Ref& ref) const {
    const ir::Value& value = rewriter_.program().values[ref.value];
    if (value.origin != ir::Origin::constant || value.spec.dtype != DType::float32 || ref.shape.size() != 1)
      return std::nullopt;
    return *static_cast<const float*>(value.data);
  }

  /// where(y >= cap, cap, y), if nothing but those two nodes reads the ReLU's result y.
  ir::Refs join_cap(const ir::Node& select) {
    const ir::Ref& y = select.inputs[ir::Select::if_false];
    const std::optional<ir::Node> test = rewriter_.single_use_producer(select.inputs[ir::Select::condition]);
    if (!test || test->kind != ir::Kind(ir::BinaryFunction{Binary::less_equal})) return {};
    const ir::Ref& tested = test->inputs[ir::BinaryFunction::b];
    if (tested.value != y.value || tested.shape != y.shape || select.outputs[0].shape != y.shape) return {};
    if (rewriter_.use_count(y) != 2) return {};
    const std::optional<float> cap = number_in(select.inputs[ir::Select::if_true]);
    if (!cap || !(*cap > 0) || cap != number_in(test->inputs[ir::BinaryFunction::a])) return {};
    const std::optional<ir::Node> node = rewriter_.producer(y);
    const auto* kernel = node ? dynamic_cast<const ImageKernel*>(node->kernel.get()) : nullptr;
    if (kernel == nullptr || !kernel->pass().relu || !kernel->pass().plan->takes_cap()) return {};
    ImagePass pass = kernel->pass();
    pass.cap = std::min(pass.cap, *cap);
    return rewriter_.emit(ir::Lowered{}, std::make_shared<ImageKernel>(pass), node->inputs);
  }

  ir::Rewriter rewriter_;
  std::vector<bool> is_fixed_;  ///< By value.
  int64_t samples_ = 1;
};

}  // namespace

void prepare_products(ir::Program& program) { ProductLowering(program).run(); }

}  // namespace tarn::cpu
