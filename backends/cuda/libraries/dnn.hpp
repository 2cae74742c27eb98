// Chooses cuDNN's engine for a convolution: the first deterministic one of the wanted precision that its heuristics
// name. Nothing is timed, so every run makes the same choice.
#pragma once

#include <tarn/dtype.hpp>

#include <map>

#include "backends/cuda/libraries/dnn_graph.hpp"
#include "backends/cuda/runtime/context.hpp"

namespace tarn::cuda {

struct DnnPlan {
  Descriptor descriptor;
  int64_t engine = 0;
  int64_t workspace_bytes = 0;
  bool uses_tensor_cores = false;

  /// Engine 0 takes any problem, and gives each output element one thread.
  bool is_last_resort() const { return engine == 0; }
};
using DnnPlanPtr = std::shared_ptr<const DnnPlan>;

/// Its functions need a Session.
class Dnn {
 public:
  Dnn(Context& context, KernelLayout layout);

  /// Null if no engine will do.
  DnnPlanPtr plan_for(const ConvTask& task, MatmulPrecision precision);

  /// The kernel has the layout that was given above, and the bias is null unless the plan's task has one.
  void run(const DnnPlanPtr& plan, const ConvArrays& arrays, void* workspace);

 private:
  DnnPlanPtr choose_plan(const ConvTask& task, MatmulPrecision precision) const;
  DnnPlanPtr finalize_plan(const Descriptor& configuration, DnnPlan facts) const;

  Context& context_;
  KernelLayout layout_;
  cudnnHandle_t handle_ = nullptr;
  std::map<std::vector<int64_t>, DnnPlanPtr> plans_;
};

}  // namespace tarn::cuda
