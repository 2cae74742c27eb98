#include "autograd/capture/rewriter.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {

void fold_batch_norm(Program& program) {
  Rewriter rewriter(program);
  // The statistics of the batch read the convolution's result too, so they leave it no private producer.
  rewriter.run([&](const Node& node) -> Refs {
    const auto* norm = node.as<form::Norm>();
    if (norm == nullptr || norm->step != form::Norm::apply || node.inputs[0].shape[2] != 1) return {};
    const std::optional<Node> source = rewriter.private_producer<form::Conv>(node.inputs[0]);
    if (!source) return {};
    const form::Conv& conv = *source->as<form::Conv>();
    const Shape& kernel = source->inputs[1].shape;
    if (conv.pass != form::Conv::forward || conv.relu || conv.spec.sets(kernel).rank() > 0 ||
        kernel[-1] != node.inputs[0].shape[1])
      return {};

    Refs inputs(node.inputs.begin() + 1, node.inputs.end());
    inputs.insert(inputs.end(), source->inputs.begin(), source->inputs.end());
    const auto folded = [&](const Tensors& in) {
      const Tensor& mean = in[0];
      const Tensor scale = in[1] * in[2];
      const Tensor bias = in[3] + scale * (in.size() > 6 ? in[6] - mean : -mean);
      return tarn::apply(source->op, {in[4], in[5] * scale, bias});
    };
    return rewriter.emit(folded, inputs);
  });
}

}  // namespace tarn::capture
