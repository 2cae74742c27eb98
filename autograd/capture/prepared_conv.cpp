#include "autograd/capture/prepared_conv.hpp"

#include "autograd/capture/rewriter.hpp"
#include "autograd/core/profile.hpp"
#include "backends/cpu/conv/conv_plan.hpp"

namespace tarn::capture {
namespace {

class FixedOp : public Op {
 public:
  FixedOp(std::string name, Shape output) : name_(std::move(name)), output_(std::move(output)) {}
  std::string_view name() const override { return name_; }
  Specs infer(const Specs& /*inputs*/) const override { return {{output_}}; }

 private:
  std::string name_;
  Shape output_;
};

/// Packs weights, or finishes their gradient.
class Repack final : public FixedOp {
 public:
  Repack(const char* name, const Shape& output, std::function<void(const float*, float*)> work)
      : FixedOp(name, output), work_(std::move(work)) {}
  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    work_(in[0].as<float>(), out[0].as<float>());
  }

 private:
  std::function<void(const float*, float*)> work_;
};

class Pass : public FixedOp, public Costed {
 public:
  Pass(const Node& node, const ConvGeometry& g, std::string_view algorithm, const Shape& output)
      : FixedOp(fmt::format("{}, {}", node.op->name(), algorithm), output),
        sample_size_(node.inputs[0].shape.size() / g.batch),
        sample_flops_(2.0 * static_cast<double>(g.output_cells()) * static_cast<double>(g.kernel_size())) {}

  double flops(std::span<const In> in) const override { return static_cast<double>(batch_of(in[0])) * sample_flops_; }

 protected:
  int64_t batch_of(In first) const { return first.size() / sample_size_; }

 private:
  int64_t sample_size_;
  double sample_flops_;
};

class ImagePass final : public Pass, public PreparedConv {
 public:
  ImagePass(const Node& node, const ConvGeometry& g, std::shared_ptr<const cpu::ConvPlan> plan)
      : Pass(node, g, plan->algorithm(), node.outputs[0].shape),
        plan_(std::move(plan)),
        relu_(node.as<form::Conv>()->relu) {}

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    plan_->run({batch_of(in[0]), in[0].as<float>(), in[1].as<float>(), out[0].as<float>(),
                in.size() > 2 ? in[2].as<float>() : nullptr, relu_});
  }

 private:
  std::shared_ptr<const cpu::ConvPlan> plan_;
  bool relu_;
};

class FilterPass final : public Pass, public Accumulating {
 public:
  FilterPass(const Node& node, const ConvGeometry& g, std::shared_ptr<const cpu::FilterPlan> plan)
      : Pass(node, g, plan->algorithm(), {plan->sums_size()}), plan_(std::move(plan)) {}

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    plan_->sum(batch_of(in[0]), in[0].as<float>(), in[1].as<float>(), out[0].as<float>());
  }

  void add_to(std::span<const In> in, Out sums) const override {
    plan_->add({0, batch_of(in[0]) * plan_->items()}, in[0].as<float>(), in[1].as<float>(), sums.as<float>());
  }

 private:
  std::shared_ptr<const cpu::FilterPlan> plan_;
};

}  // namespace

void prepare_convolutions(Program& program) {
  Rewriter rewriter(program);
  rewriter.run([&](const Node& node) -> Refs {
    const auto* conv = node.as<form::Conv>();
    if (conv == nullptr || program.values[node.outputs[0].value].spec.dtype != DType::float32) return {};
    const Shape& result = node.outputs[0].shape;
    const ConvGeometry g =
        conv->spec.geometry(conv->pass == form::Conv::input_gradient ? result : node.inputs[0].shape,
                            conv->pass == form::Conv::filter_gradient ? result : node.inputs[1].shape);
    // Prepared passes are cut along their first axis, which must be a batch axis.
    if (g.sets > 1 || node.inputs[0].shape.rank() < conv->spec.rank() + 2) return {};
    if (conv->pass == form::Conv::filter_gradient) {
      const std::shared_ptr<const cpu::FilterPlan> plan = cpu::plan_filter_gradient(g);
      Refs sums = rewriter.emit(std::make_shared<FilterPass>(node, g, plan), node.inputs);
      if (plan->sums_are_final()) return sums;
      return rewriter.emit(
          std::make_shared<Repack>("finish_filter_gradient", result, std::bind_front(&cpu::FilterPlan::finish, plan)),
          sums);
    }
    const std::shared_ptr<const cpu::ConvPlan> plan =
        conv->pass == form::Conv::forward ? cpu::plan_conv(g) : cpu::plan_input_gradient(g);
    Refs inputs = node.inputs;
    inputs[1] = rewriter.emit(std::make_shared<Repack>("pack_weights", Shape{plan->packed_size()},
                                                       std::bind_front(&cpu::ConvPlan::pack, plan)),
                              {inputs[1]})[0];
    return rewriter.emit(std::make_shared<ImagePass>(node, g, plan), inputs);
  });
}

}  // namespace tarn::capture
