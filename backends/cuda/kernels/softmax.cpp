#include "backends/cuda/kernels/fused_kernels.hpp"
#include "backends/cuda/kernels/small_steps.hpp"

namespace tarn::cuda {
namespace {

void run_on_rows(Context& context, SoftmaxRows::Result result, In x, Out y, In labels = {}, In upstream = {}) {
  const Context::Session session(context);
  const int64_t size = x.shape()[-1];
  Fault* const fault = labels ? context.fault() : nullptr;
  const SoftmaxRows rows{
      {}, result, size, x.as<float>(), y.as<float>(), labels.as<int64_t>(), fault, upstream.as<float>()};
  launch_or_defer_fold(context, {x.size() / size, size, 1}, rows);
  if (labels) context.report_faults();
}

}  // namespace

void CudaBackend::softmax(bool take_log, In x, Out y) {
  if (x.dtype != DType::float32) {
    Backend::softmax(take_log, x, y);
    return;
  }
  run_on_rows(context_, take_log ? SoftmaxRows::Result::logarithms : SoftmaxRows::Result::probabilities, x, y);
}

void run_fused(Context& context, const ir::CrossEntropy& /*kind*/, std::span<const In> in, std::span<const Out> out) {
  using Kind = ir::CrossEntropy;
  run_on_rows(context, SoftmaxRows::Result::cross_entropy, in[Kind::logits], out[0], in[Kind::labels]);
}

void run_fused(Context& context, const ir::CrossEntropyGradient& /*kind*/, std::span<const In> in,
               std::span<const Out> out) {
  using Kind = ir::CrossEntropyGradient;
  run_on_rows(context, SoftmaxRows::Result::cross_entropy_gradient, in[Kind::logits], out[0], in[Kind::labels],
              in[Kind::upstream]);
}

}  // namespace tarn::cuda
