// The passes of the CUDA backend, in the order in which they run. Most save launches, which cost a small network more
// than its arithmetic does.
#pragma once

#include <tarn/ir/rewriter.hpp>

#include "backends/cuda/runtime/cuda_backend.hpp"

namespace tarn::cuda {

/// Settles each convolution's route. Where cuDNN needs the kernel packed, that becomes a node of its own, which the
/// forward pass and the input gradient share and which can be hoisted.
void prepare_convolutions(ir::Program& program, CudaBackend& backend);
/// One node at the start of the step packs all the kernels that are being trained.
void pack_kernels_together(ir::Program& program);

/// One kernel for each run of large elementwise ops.
void fuse_expressions(ir::Program& program);
/// Batch normalization's two backward kernels evaluate an activation's gradient as they go, so it is never stored.
void inline_upstream_gradients(ir::Program& program);

/// Moves each small node to just before the first large one that needs any, so that they share launches. See
/// kernels/small_steps.hpp.
void gather_small_nodes(ir::Program& program);
/// Nothing but the optimizer waits for a filter gradient, so in a graph they run beside the rest of the backward pass.
void branch_filter_gradients(ir::Program& program);

/// A kernel whose outputs have fixed shapes.
class LoweredKernel : public ir::Kernel {
 public:
  LoweredKernel(std::string name, std::vector<TensorSpec> outputs)
      : name_(std::move(name)), outputs_(std::move(outputs)) {}

  std::string_view name() const final { return name_; }
  std::vector<TensorSpec> infer(const std::vector<TensorSpec>& /*inputs*/) const final { return outputs_; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const final {
    launch(static_cast<CudaBackend&>(backend), in, out);
  }

 private:
  virtual void launch(CudaBackend& backend, std::span<const In> in, std::span<const Out> out) const = 0;

  std::string name_;
  std::vector<TensorSpec> outputs_;
};

}  // namespace tarn::cuda
