#pragma once

#include <list>

#include "autograd/capture/plan.hpp"

namespace tarn::capture {

/// The plans of one step for the input shapes seen most recently.
class PlanCache {
 public:
  static constexpr size_t capacity = 8;

  /// What step(inputs) gives. `step` must do the same at each call.
  Tensors run(const TensorFunction& step, const Tensors& inputs);
  void clear();
  size_t size() const;
  std::string why_eager() const;

 private:
  struct Entry {
    Specs inputs;
    Device device;
    int64_t epoch;
    std::shared_ptr<const Plan> plan;  ///< Null for a step that runs op by op.
  };

  std::shared_ptr<const Plan> plan_for(const TensorFunction& step, const Tensors& inputs);

  mutable std::mutex mutex_;
  std::list<Entry> entries_;
  std::string why_eager_;
};

}  // namespace tarn::capture
