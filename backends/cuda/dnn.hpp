// cuDNN's side of a convolution: channels-last, with even padding, two or three spatial axes, and kernels stored as
// (filters, taps..., channels of a group).
#pragma once

#include <cudnn.h>

#include <tarn/geometry.hpp>

#include <optional>

#include "backends/cuda/context.hpp"

namespace tarn::cuda {

enum class Pass { forward, input_gradient, filter_gradient };

/// Descriptors, and the first deterministic algorithm that cuDNN's heuristics name. Nothing is timed.
class DnnConv {
 public:
  DnnConv(cudnnHandle_t handle, const ConvGeometry& g, Pass pass, bool allows_tf32);

  bool is_supported() const { return algorithm_.has_value(); }
  int64_t workspace_bytes() const { return static_cast<int64_t>(workspace_bytes_); }

  /// The pass writes one of the three arrays, and reads the other two.
  void run(float* x, float* kernel, float* y, void* workspace) const;

 private:
  template <class Choice, class Rank, class Measure>
  void choose(const Rank& rank, const Measure& measure, bool allows_tf32);

  cudnnHandle_t handle_;
  Pass pass_;
  std::shared_ptr<cudnnTensorStruct> x_;
  std::shared_ptr<cudnnTensorStruct> y_;
  std::shared_ptr<cudnnFilterStruct> kernel_;
  std::shared_ptr<cudnnConvolutionStruct> conv_;
  std::optional<int> algorithm_;
  size_t workspace_bytes_ = 0;
};

class Dnn {
 public:
  explicit Dnn(Context& context);

  /// It lasts until the next call.
  const DnnConv& conv(const ConvGeometry& g, Pass pass);

 private:
  cudnnHandle_t handle_ = nullptr;
  bool allows_tf32_;
  std::map<std::vector<int64_t>, DnnConv> known_;
};

}  // namespace tarn::cuda
