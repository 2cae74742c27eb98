// A convolution becomes up to two lowered nodes:
//
//   conv(x, kernel, bias)             ->  packed = pack_weights(kernel); conv, Winograd (x, packed, bias)
//   conv_filter_gradient(x, upstream) ->  sums = conv_filter_gradient, Winograd (x, upstream);
//   finish_filter_gradient(sums)
//
// The packing can then be hoisted, and the finishing runs once however many tiles the sums come from.

#include <tarn/ir/rewriter.hpp>

#include "backends/cpu/compile/passes.hpp"
#include "backends/cpu/compile/splitting.hpp"
#include "backends/cpu/conv/conv_plan.hpp"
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

bool has_relu(const ir::Node& node) {
  const auto* conv = node.kind.as<ir::Conv>();
  return conv != nullptr && conv->relu;
}

/// What the three passes of a convolution share: each takes its number of samples from its first input.
class ConvKernel : public FixedKernel {
 public:
  ConvKernel(const ir::Node& node, const ConvGeometry& geometry, std::string_view algorithm, const Shape& output)
      : FixedKernel(fmt::format("{}{}, {}", node.kernel->name(), has_relu(node) ? " + relu" : "", algorithm), output),
        geometry_(geometry),
        sample_size_(node.inputs[0].shape.size() / geometry.batch) {}

  double flops(std::span<const In> in, std::span<const Out> /*out*/) const override {
    const auto windows = static_cast<double>(samples_in(in[0]) * geometry_.output_cells());
    return 2 * windows * static_cast<double>(geometry_.kernel_size());
  }

  /// At most an offset for each output position and for each element of a window.
  int64_t table_bytes() const override {
    return (geometry_.output_cells() + geometry_.taps() * geometry_.channels) * size_of(DType::int64);
  }

 protected:
  int64_t samples_in(In first) const { return first.size() / sample_size_; }

 private:
  ConvGeometry geometry_;
  int64_t sample_size_;
};

/// The forward pass or the input gradient. Its operands are those of ir::Conv, with the kernel packed.
class ImageKernel final : public ConvKernel, public PerSampleKernel {
 public:
  ImageKernel(const ir::Node& node, const ConvGeometry& geometry, std::shared_ptr<const ConvPlan> plan)
      : ConvKernel(node, geometry, plan->algorithm(), node.outputs[0].shape), plan_(std::move(plan)), relu_(has_relu(node)) {}

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    plan_->run({.batch = samples_in(in[ir::Conv::x]),
                .x = in[ir::Conv::x].as<float>(),
                .packed = in[ir::Conv::kernel].as<float>(),
                .y = out[0].as<float>(),
                .bias = in.size() > ir::Conv::bias ? in[ir::Conv::bias].as<float>() : nullptr,
                .relu = relu_});
  }

 private:
  std::shared_ptr<const ConvPlan> plan_;
  bool relu_;
};

class FilterKernel final : public ConvKernel, public AccumulatingKernel {
 public:
  FilterKernel(const ir::Node& node, const ConvGeometry& geometry, std::shared_ptr<const FilterPlan> plan)
      : ConvKernel(node, geometry, plan->algorithm(), {plan->sums_size()}), plan_(std::move(plan)) {}

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    const In x = in[ir::ConvFilterGradient::x];
    plan_->sum(samples_in(x), x.as<float>(), in[ir::ConvFilterGradient::upstream].as<float>(), out[0].as<float>());
  }

  void add_to(std::span<const In> in, Out sums) const override {
    const In x = in[ir::ConvFilterGradient::x];
    plan_->add({0, samples_in(x) * plan_->items()}, x.as<float>(), in[ir::ConvFilterGradient::upstream].as<float>(),
               sums.as<float>());
  }

 private:
  std::shared_ptr<const FilterPlan> plan_;
};

/// Nothing if the node is better left as it is. Lowered kernels are split along their first axis, which must
/// therefore be a batch axis, and they serve one set of weights.
std::optional<ConvGeometry> lowerable_geometry(const ConvSpec& spec, const Shape& input, const Shape& kernel) {
  const ConvGeometry geometry = spec.geometry(input, kernel);
  const bool has_batch_axis = input.rank() >= spec.rank() + 2;
  return has_batch_axis && geometry.sets == 1 ? std::optional(geometry) : std::nullopt;
}

class ConvLowering {
 public:
  explicit ConvLowering(ir::Program& program) : rewriter_(program) {}

  void run() {
    rewriter_.run([&](const ir::Node& node) { return lowered(node); });
  }

 private:
  ir::Refs lowered(const ir::Node& node) {
    if (rewriter_.program().spec_of(node.outputs[0]).dtype != DType::float32) return {};
    const Shape& result = node.outputs[0].shape;
    if (const auto* conv = node.kind.as<ir::Conv>()) {
      const auto geometry =
          lowerable_geometry(conv->spec, node.inputs[ir::Conv::x].shape, node.inputs[ir::Conv::kernel].shape);
      if (geometry) return image_pass(node, *geometry, plan_conv(*geometry));
    } else if (const auto* of_input = node.kind.as<ir::ConvInputGradient>()) {
      const auto geometry =
          lowerable_geometry(of_input->spec, result, node.inputs[ir::ConvInputGradient::kernel].shape);
      if (geometry) return image_pass(node, *geometry, plan_input_gradient(*geometry));
    } else if (const auto* of_filter = node.kind.as<ir::ConvFilterGradient>()) {
      const auto geometry = lowerable_geometry(of_filter->spec, node.inputs[ir::ConvFilterGradient::x].shape, result);
      if (geometry) return filter_pass(node, *geometry, plan_filter_gradient(*geometry));
    }
    return {};
  }

  ir::Refs image_pass(const ir::Node& node, const ConvGeometry& geometry, const std::shared_ptr<const ConvPlan>& plan) {
    const ir::Lowered packing{fmt::format("weights for {} groups, {}", geometry.groups, plan->packing())};
    const auto pack =
        std::make_shared<Repack>("pack_weights", Shape{plan->packed_size()}, std::bind_front(&ConvPlan::pack, plan));
    ir::Refs inputs = node.inputs;
    inputs[ir::Conv::kernel] = rewriter_.emit(packing, pack, {inputs[ir::Conv::kernel]})[0];
    return rewriter_.emit(ir::Lowered{}, std::make_shared<ImageKernel>(node, geometry, plan), inputs);
  }

  ir::Refs filter_pass(const ir::Node& node, const ConvGeometry& geometry,
                       const std::shared_ptr<const FilterPlan>& plan) {
    ir::Refs sums = rewriter_.emit(ir::Lowered{}, std::make_shared<FilterKernel>(node, geometry, plan), node.inputs);
    if (plan->sums_are_final()) return sums;
    const auto finish = std::make_shared<Repack>("finish_filter_gradient", node.outputs[0].shape,
                                                 std::bind_front(&FilterPlan::finish, plan));
    return rewriter_.emit(ir::Lowered{}, finish, sums);
  }

  ir::Rewriter rewriter_;
};

}  // namespace

void prepare_convolutions(ir::Program& program) { ConvLowering(program).run(); }

}  // namespace tarn::cpu
