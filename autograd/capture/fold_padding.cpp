// Keras has no way to list a convolution's padding, so models from PyTorch put a ZeroPadding layer before it.

#include "autograd/capture/op_rewriter.hpp"
#include "autograd/capture/passes.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/conv.hpp"

namespace tarn::capture {
namespace {

/// The windows over the block that equal those of `spec` over the whole, whose shape is `padded`. Nothing unless just
/// the spatial axes are padded, and every window still touches the block.
std::optional<ConvSpec> with_margins(ConvSpec spec, const ir::Placement& at, const Shape& padded) {
  if (at.whole != padded) return std::nullopt;
  const int first_spatial = padded.rank() - 1 - spec.rank();
  for (int axis = 0; axis < padded.rank(); ++axis) {
    const Margins margins{at.starts[axis], at.whole[axis] - at.block[axis] - at.starts[axis]};
    if (at.steps[axis] != 1 || at.block[axis] == 0) return std::nullopt;
    if (axis < first_spatial || axis == padded.rank() - 1) {
      if (at.block[axis] != at.whole[axis]) return std::nullopt;
      continue;
    }
    WindowAxis& window = spec.window_axes[axis - first_spatial];
    const bool is_too_wide = std::max(margins.before, margins.after) >= window.extent();
    if (window.mode != Padding::Mode::valid || is_too_wide) return std::nullopt;
    window.mode = Padding::Mode::listed;
    window.listed = margins;
  }
  return spec;
}

class PaddingFolder {
 public:
  explicit PaddingFolder(Recording& recording) : rewriter_(recording) {}

  void run() {
    rewriter_.run([&](const ir::Node& node) -> ir::Refs {
      if (const auto* slice = node.kind.as<ir::StridedSlice>()) return into_input_gradient(node, slice->placement);
      ir::Refs inputs = node.inputs;
      if (const auto* conv = node.kind.as<ir::Conv>()) {
        const std::optional<ConvSpec> spec = unpad(conv->spec, inputs[ir::Conv::x]);
        return spec ? rewriter_.emit_op(make_op(ir::Conv{*spec, conv->relu}), inputs) : ir::Refs();
      }
      const auto* gradient = node.kind.as<ir::ConvFilterGradient>();
      const auto spec = gradient != nullptr ? unpad(gradient->spec, inputs[ir::ConvFilterGradient::x]) : std::nullopt;
      if (!spec) return {};
      const auto of_filter = [&](const Tensors& in) {
        return Tensors{gradient_of_filter(*spec, in[0], in[1], node.outputs[0].shape)};
      };
      return rewriter_.emit_ops(of_filter, inputs);
    });
  }

 private:
  /// If zeros were put around `x`, it becomes what they were put around.
  std::optional<ConvSpec> unpad(const ConvSpec& spec, ir::Ref& x) {
    const std::optional<ir::Node> source = rewriter_.producer(x);
    const auto* pad = source ? source->kind.as<ir::Pad>() : nullptr;
    if (pad == nullptr || pad->background != 0) return std::nullopt;
    std::optional<ConvSpec> folded = with_margins(spec, pad->placement, x.shape);
    if (folded) x = {source->inputs[ir::Pad::x].value, pad->placement.block};
    return folded;
  }

  ir::Refs into_input_gradient(const ir::Node& slice, const ir::Placement& at) {
    const std::optional<ir::Node> source = rewriter_.single_use_producer(slice.inputs[ir::StridedSlice::x]);
    const auto* gradient = source ? source->kind.as<ir::ConvInputGradient>() : nullptr;
    if (gradient == nullptr) return {};
    const std::optional<ConvSpec> spec = with_margins(gradient->spec, at, source->outputs[0].shape);
    if (!spec) return {};
    const auto of_input = [&](const Tensors& in) { return Tensors{gradient_of_input(*spec, in[0], in[1], at.block)}; };
    return rewriter_.emit_ops(of_input, source->inputs);
  }

  OpRewriter rewriter_;
};

}  // namespace

void fold_padding(Recording& recording) { PaddingFolder(recording).run(); }

}  // namespace tarn::capture
