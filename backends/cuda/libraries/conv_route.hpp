// Who computes a convolution: cuBLAS, cuDNN or one of tarn's own kernels. docs/backends.md has the table.
#pragma once

#include "backends/cuda/libraries/dnn.hpp"
#include "backends/cuda/runtime/cuda_backend.hpp"

namespace tarn::cuda {

class ConvRoute {
 public:
  /// For the backend's precision as it is now. A route that is likely to be slow gives a warning.
  ConvRoute(CudaBackend& backend, const ConvTask& task);

  /// For profiles, such as "cuDNN engine 28".
  std::string name() const;
  /// Whether the pass reads its kernel as (filters, all else). It then packs one itself, unless it is given one.
  bool reads_packed_kernel() const { return packs_kernel_ && task_.pass != Pass::filter_gradient; }

  void run(CudaBackend& backend, const ConvArrays& arrays, bool is_kernel_packed = false) const;

 private:
  enum class Way { product, dnn, split_sum, direct };

  bool prefers_split_sum(const Switches& switches, MatmulPrecision precision) const;
  void plan_in_dnn(Dnn& dnn, MatmulPrecision precision);
  void warn_if_slow(CudaBackend& backend) const;

  void run_product(CudaBackend& backend, const ConvArrays& arrays) const;
  void run_dnn(CudaBackend& backend, const ConvArrays& arrays, bool is_kernel_packed) const;
  void run_direct(Context& context, const ConvArrays& arrays) const;
  void add_bias_and_relu(Context& context, const ConvArrays& arrays) const;

  ConvTask task_;
  Way way_ = Way::direct;
  DnnPlanPtr plan_;
  ConvTask dnn_task_;  ///< What the plan does: perhaps without bias and ReLU, and perhaps on a padded copy of x.
  bool packs_kernel_ = false;
};

}  // namespace tarn::cuda
