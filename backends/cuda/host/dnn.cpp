// Stands in for the calls of cuDNN that need a GPU. Descriptors are the real library's, and all that a convolution
// knows is read back from them.

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "backends/cuda/host/stream.hpp"

namespace {

constexpr size_t workspace_bytes = 1024;
constexpr int most_axes = 5;
using Numbers = std::array<int, most_axes>;

/// In cuDNN's order: samples or filters, channels, and two or three spatial axes. A missing third has size 1.
struct Array {
  Numbers sizes{1, 1, 1, 1, 1};
  Numbers strides{};
  int rank = 0;

  int64_t spatial_offset(const std::array<int64_t, 3>& at) const {
    return at[0] * strides[2] + at[1] * strides[3] + at[2] * strides[4];
  }
  int64_t cells() const { return int64_t{sizes[2]} * sizes[3] * sizes[4]; }
  int64_t size() const { return cells() * sizes[0] * sizes[1]; }
  std::array<int64_t, 3> position(int64_t cell) const {
    return {cell / sizes[4] / sizes[3], cell / sizes[4] % sizes[3], cell % sizes[4]};
  }
};

struct Problem {
  Array x, w, y;
  std::array<int, 3> pads{}, strides{1, 1, 1}, dilations{1, 1, 1};
  int groups = 0;

  /// Calls visit(place in x, place in w, place in y) for each product.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    const int64_t group_filters = w.sizes[0] / groups;
    for (int64_t pair = 0; pair < y.cells() * w.cells(); ++pair) {
      const std::array<int64_t, 3> output = y.position(pair / w.cells());
      const std::array<int64_t, 3> tap = w.position(pair % w.cells());
      std::array<int64_t, 3> input{};
      bool is_inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        input[axis] = output[axis] * strides[axis] + tap[axis] * dilations[axis] - pads[axis];
        is_inside = is_inside && input[axis] >= 0 && input[axis] < x.sizes[2 + axis];
      }
      for (int64_t n = 0; is_inside && n < x.sizes[0]; ++n) {
        for (int64_t k = 0; k < w.sizes[0]; ++k) {
          const int64_t in_x =
              n * x.strides[0] + k / group_filters * w.sizes[1] * x.strides[1] + x.spatial_offset(input);
          const int64_t in_w = k * w.strides[0] + w.spatial_offset(tap);
          const int64_t in_y = n * y.strides[0] + k * y.strides[1] + y.spatial_offset(output);
          for (int64_t c = 0; c < w.sizes[1]; ++c) visit(in_x + c * x.strides[1], in_w + c * w.strides[1], in_y);
        }
      }
    }
  }
};

/// Nothing if cuDNN would refuse the descriptors.
std::optional<Problem> read_back(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                                 cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t y) {
  Problem p;
  std::array<cudnnDataType_t, 4> types{};
  cudnnTensorFormat_t format{};
  cudnnConvolutionMode_t mode{};
  int spatial = 0;
  Numbers expected{1, 1, 1, 1, 1};
  const std::array statuses{
      cudnnGetTensorNdDescriptor(x, most_axes, types.data(), &p.x.rank, p.x.sizes.data(), p.x.strides.data()),
      cudnnGetTensorNdDescriptor(y, most_axes, &types[1], &p.y.rank, p.y.sizes.data(), p.y.strides.data()),
      cudnnGetFilterNdDescriptor(w, most_axes, &types[2], &format, &p.w.rank, p.w.sizes.data()),
      cudnnGetConvolutionNdDescriptor(conv, 3, &spatial, p.pads.data(), p.strides.data(), p.dilations.data(), &mode,
                                      &types[3]),
      cudnnGetConvolutionGroupCount(conv, &p.groups),
      cudnnGetConvolutionNdForwardOutputDim(conv, x, w, p.x.rank, expected.data())};
  if (std::count(statuses.begin(), statuses.end(), CUDNN_STATUS_SUCCESS) < std::ssize(statuses) ||
      std::count(types.begin(), types.end(), CUDNN_DATA_FLOAT) < 4) {
    return {};
  }
  if (p.x.rank == 4) {
    for (Numbers* sizes : {&p.x.sizes, &p.y.sizes, &p.w.sizes, &expected}) (*sizes)[4] = 1;
    p.pads[2] = 0;
  }
  const bool fits = spatial >= 2 && p.x.rank == spatial + 2 && p.w.rank == p.x.rank && p.y.rank == p.x.rank &&
                    expected == p.y.sizes && p.x.sizes[1] == p.w.sizes[1] * p.groups && p.w.sizes[0] % p.groups == 0 &&
                    mode == CUDNN_CROSS_CORRELATION;
  int stride = 1;
  for (const int axis : format == CUDNN_TENSOR_NHWC ? Numbers{1, 4, 3, 2, 0} : Numbers{4, 3, 2, 1, 0}) {
    p.w.strides[axis] = stride;
    stride *= p.w.sizes[axis];
  }
  return fits ? std::optional(p) : std::nullopt;
}

/// The fastest choice is one that must not be taken, as on a GPU.
template <class Choice>
cudnnStatus_t offer(int* count, Choice* choices) {
  *count = 2;
  for (int i = 0; i < 2; ++i) {
    choices[i] = {};
    choices[i].algo = static_cast<decltype(Choice::algo)>(i);
    choices[i].determinism = i == 0 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
  }
  return CUDNN_STATUS_SUCCESS;
}

/// `add(sums, place in x, place in w, place in y)` adds one product to the result, which is the array `which`.
template <class Add>
cudnnStatus_t compute(const std::optional<Problem>& problem, int algorithm, void* workspace, size_t bytes,
                      const void* alpha, const void* beta, Array Problem::*which, void* result, const Add& add) {
  if (!problem || algorithm != 1 || bytes < workspace_bytes) return CUDNN_STATUS_BAD_PARAM;
  tarn::cuda::host::enqueue(
      [=, p = *problem, scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
        tarn::cuda::host::poison(workspace, bytes);
        std::vector<double> sums((p.*which).size());
        p.for_each_product([&](int64_t x, int64_t w, int64_t y) { add(sums.data(), x, w, y); });
        auto* values = static_cast<float*>(result);
        for (size_t i = 0; i < sums.size(); ++i) {
          values[i] = static_cast<float>(scale * sums[i] + (kept == 0 ? 0 : kept * values[i]));
        }
      });
  return CUDNN_STATUS_SUCCESS;
}

double at(const void* values, int64_t place) { return static_cast<const float*>(values)[place]; }

using Handle = cudnnHandle_t;
using Image = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Conv = cudnnConvolutionDescriptor_t;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's.
cudnnStatus_t cudnnCreate(Handle* handle) {
  *handle = nullptr;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnSetStream(Handle, cudaStream_t) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(Handle, Image, Filter, Conv, Image, int, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* choices) {
  return offer(count, choices);
}
cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(Handle, Filter, Image, Conv, Image, int, int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* choices) {
  return offer(count, choices);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(Handle, Image, Image, Conv, Filter, int, int* count,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t* choices) {
  return offer(count, choices);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(Handle, Image, Filter, Conv, Image, cudnnConvolutionFwdAlgo_t,
                                                      size_t* bytes) {
  *bytes = workspace_bytes;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(Handle, Filter, Image, Conv, Image,
                                                           cudnnConvolutionBwdDataAlgo_t, size_t* bytes) {
  *bytes = workspace_bytes;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(Handle, Image, Image, Conv, Filter,
                                                             cudnnConvolutionBwdFilterAlgo_t, size_t* bytes) {
  *bytes = workspace_bytes;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(Handle, const void* alpha, Image x_form, const void* x, Filter w_form,
                                      const void* w, Conv conv, cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, Image y_form, void* y) {
  return compute(read_back(x_form, w_form, conv, y_form), algorithm, workspace, bytes, alpha, beta, &Problem::y, y,
                 [=](double* sums, int64_t i, int64_t j, int64_t k) { sums[k] += at(x, i) * at(w, j); });
}

cudnnStatus_t cudnnConvolutionBackwardData(Handle, const void* alpha, Filter w_form, const void* w, Image y_form,
                                           const void* dy, Conv conv, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta, Image x_form, void* dx) {
  return compute(read_back(x_form, w_form, conv, y_form), algorithm, workspace, bytes, alpha, beta, &Problem::x, dx,
                 [=](double* sums, int64_t i, int64_t j, int64_t k) { sums[i] += at(w, j) * at(dy, k); });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(Handle, const void* alpha, Image x_form, const void* x, Image y_form,
                                             const void* dy, Conv conv, cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta, Filter w_form, void* dw) {
  return compute(read_back(x_form, w_form, conv, y_form), algorithm, workspace, bytes, alpha, beta, &Problem::w, dw,
                 [=](double* sums, int64_t i, int64_t j, int64_t k) { sums[j] += at(x, i) * at(dy, k); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
