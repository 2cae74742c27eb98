// With s = inverse_deviation * gamma:
//
//   batch_norm(conv(x, kernel, bias))  =  conv(x, kernel * s, beta + s * (bias - mean))
//
// In training the batch's statistics read the convolution's result too. It then has two uses, and nothing is folded.

#include "autograd/capture/op_rewriter.hpp"
#include "autograd/capture/passes.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {
namespace {

bool can_absorb(const ir::Node& source, const Shape& normalized) {
  const auto* conv = source.kind.as<ir::Conv>();
  if (conv == nullptr || conv->relu) return false;
  const Shape& kernel = source.inputs[ir::Conv::kernel].shape;
  const bool normalizes_filters = normalized[1] == kernel[-1] && normalized[2] == 1;
  return normalizes_filters && conv->spec.sets(kernel).rank() == 0;
}

}  // namespace

void fold_batch_norm(Recording& recording) {
  OpRewriter rewriter(recording);
  rewriter.run([&](const ir::Node& norm) -> ir::Refs {
    if (!norm.kind.is<ir::BatchNorm>()) return {};
    const ir::Ref& normalized = norm.inputs[ir::BatchNorm::x];
    const std::optional<ir::Node> conv = rewriter.single_use_producer(normalized);
    if (!conv || !can_absorb(*conv, normalized.shape)) return {};

    ir::Refs inputs = norm.inputs;
    inputs.insert(inputs.end(), conv->inputs.begin(), conv->inputs.end());
    const auto folded = [&](const Tensors& of_norm) {
      const auto of_conv = std::span(of_norm).subspan(norm.inputs.size());
      const Tensor& mean = of_norm[ir::BatchNorm::mean];
      const Tensor scale = of_norm[ir::BatchNorm::inverse_deviation] * of_norm[ir::BatchNorm::gamma];
      const Tensor centred = conv->has(ir::Conv::bias) ? of_conv[ir::Conv::bias] - mean : -mean;
      const Tensor bias = of_norm[ir::BatchNorm::beta] + scale * centred;
      return tarn::apply(OpKernel::of(*conv), {of_conv[ir::Conv::x], of_conv[ir::Conv::kernel] * scale, bias});
    };
    return rewriter.emit_ops(folded, inputs);
  });
}

}  // namespace tarn::capture
