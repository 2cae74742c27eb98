#include "backends/cuda/dnn.hpp"

#include "backends/support/fail.hpp"

namespace tarn::cuda {
namespace {

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED) {
    fail("{} could not load a part of cuDNN; add the folder of libcudnn_*.so to LD_LIBRARY_PATH", call);
  }
  if (status != CUDNN_STATUS_SUCCESS) fail("{} failed: {}", call, cudnnGetErrorString(status));
}

template <class Object>
std::shared_ptr<Object> created(cudnnStatus_t (*create)(Object**), cudnnStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  check(create(&object), "creating a cuDNN descriptor");
  return {object, destroy};
}

/// One number for each spatial axis that cuDNN sees, after `leading`. A 1D convolution is a 2D one of height 1.
std::vector<int> listed(const ConvGeometry& g, int64_t ConvAxis::*member, std::initializer_list<int64_t> leading = {}) {
  const bool is_flat = g.axes[0].input == 1 && g.axes[0].output == 1 && g.axes[0].kernel == 1 && g.axes[0].pad == 0;
  std::vector<int> numbers;
  for (const int64_t size : leading) numbers.push_back(narrow(size, "a convolution's size"));
  for (int axis = is_flat ? 1 : 0; axis < 3; ++axis) {
    numbers.push_back(narrow(g.axes[axis].*member, "a convolution's size"));
  }
  return numbers;
}

/// Sizes are always listed channels-first, whatever the order in memory.
std::shared_ptr<cudnnTensorStruct> tensor(const std::vector<int>& sizes) {
  auto descriptor = created(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  check(cudnnSetTensorNdDescriptorEx(descriptor.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT,
                                     static_cast<int>(sizes.size()), sizes.data()),
        "cudnnSetTensorNdDescriptorEx");
  return descriptor;
}

}  // namespace

template <class Choice, class Rank, class Measure>
void DnnConv::choose(const Rank& rank, const Measure& measure, bool allows_tf32) {
  constexpr size_t most_workspace = size_t{1} << 30;
  std::array<Choice, 16> choices{};
  int count = 0;
  const cudnnStatus_t status = rank(static_cast<int>(choices.size()), &count, choices.data());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && status != CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED) {
    return;
  }
  check(status, "asking cuDNN for a convolution algorithm");
  for (int i = 0; i < count && !algorithm_; ++i) {
    if (choices[i].status != CUDNN_STATUS_SUCCESS || choices[i].determinism != CUDNN_DETERMINISTIC) continue;
    // cuDNN's default would allow TF32.
    check(cudnnSetConvolutionMathType(conv_.get(), allows_tf32 ? choices[i].mathType : CUDNN_FMA_MATH),
          "cudnnSetConvolutionMathType");
    if (measure(choices[i].algo, &workspace_bytes_) == CUDNN_STATUS_SUCCESS && workspace_bytes_ <= most_workspace) {
      algorithm_ = choices[i].algo;
    }
  }
}

DnnConv::DnnConv(cudnnHandle_t handle, const ConvGeometry& g, Pass pass, bool allows_tf32)
    : handle_(handle),
      pass_(pass),
      x_(tensor(listed(g, &ConvAxis::input, {g.batch, g.channels}))),
      y_(tensor(listed(g, &ConvAxis::output, {g.batch, g.filters}))),
      kernel_(created(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)),
      conv_(created(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)) {
  const std::vector<int> sizes = listed(g, &ConvAxis::kernel, {g.filters, g.group_channels()});
  const auto rank = static_cast<int>(sizes.size());
  check(cudnnSetFilterNdDescriptor(kernel_.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, rank, sizes.data()),
        "cudnnSetFilterNdDescriptor");
  check(cudnnSetConvolutionNdDescriptor(conv_.get(), rank - 2, listed(g, &ConvAxis::pad).data(),
                                        listed(g, &ConvAxis::stride).data(), listed(g, &ConvAxis::dilation).data(),
                                        CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        "cudnnSetConvolutionNdDescriptor");
  check(cudnnSetConvolutionGroupCount(conv_.get(), static_cast<int>(g.groups)), "cudnnSetConvolutionGroupCount");
  check(cudnnSetConvolutionMathType(conv_.get(), allows_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH),
        "cudnnSetConvolutionMathType");

  const auto bound = [&](auto function, auto* a, auto* b, auto* c) {
    return std::bind_front(function, handle, a, b, conv_.get(), c);
  };
  auto* const x = x_.get();
  auto* const y = y_.get();
  auto* const w = kernel_.get();
  if (pass == Pass::forward) {
    choose<cudnnConvolutionFwdAlgoPerf_t>(bound(cudnnGetConvolutionForwardAlgorithm_v7, x, w, y),
                                          bound(cudnnGetConvolutionForwardWorkspaceSize, x, w, y), allows_tf32);
  } else if (pass == Pass::input_gradient) {
    choose<cudnnConvolutionBwdDataAlgoPerf_t>(bound(cudnnGetConvolutionBackwardDataAlgorithm_v7, w, y, x),
                                              bound(cudnnGetConvolutionBackwardDataWorkspaceSize, w, y, x),
                                              allows_tf32);
  } else {
    choose<cudnnConvolutionBwdFilterAlgoPerf_t>(bound(cudnnGetConvolutionBackwardFilterAlgorithm_v7, x, y, w),
                                                bound(cudnnGetConvolutionBackwardFilterWorkspaceSize, x, y, w),
                                                allows_tf32);
  }
}

void DnnConv::run(float* x, float* kernel, float* y, void* workspace) const {
  const float one = 1;
  const float zero = 0;
  if (pass_ == Pass::forward) {
    check(cudnnConvolutionForward(handle_, &one, x_.get(), x, kernel_.get(), kernel, conv_.get(),
                                  static_cast<cudnnConvolutionFwdAlgo_t>(*algorithm_), workspace, workspace_bytes_,
                                  &zero, y_.get(), y),
          "cudnnConvolutionForward");
  } else if (pass_ == Pass::input_gradient) {
    check(cudnnConvolutionBackwardData(handle_, &one, kernel_.get(), kernel, y_.get(), y, conv_.get(),
                                       static_cast<cudnnConvolutionBwdDataAlgo_t>(*algorithm_), workspace,
                                       workspace_bytes_, &zero, x_.get(), x),
          "cudnnConvolutionBackwardData");
  } else {
    check(cudnnConvolutionBackwardFilter(handle_, &one, x_.get(), x, y_.get(), y, conv_.get(),
                                         static_cast<cudnnConvolutionBwdFilterAlgo_t>(*algorithm_), workspace,
                                         workspace_bytes_, &zero, kernel_.get(), kernel),
          "cudnnConvolutionBackwardFilter");
  }
}

Dnn::Dnn(Context& context) : allows_tf32_(context.allows_tf32()) {
  check(cudnnCreate(&handle_), "cudnnCreate");
  check(cudnnSetStream(handle_, context.stream()), "cudnnSetStream");
}

const DnnConv& Dnn::conv(const ConvGeometry& g, Pass pass) {
  constexpr size_t most_known = 4096;
  std::vector<int64_t> key{static_cast<int64_t>(pass), g.batch, g.channels, g.filters, g.groups};
  for (const ConvAxis& axis : g.axes) {
    key.insert(key.end(), {axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.pad});
  }
  if (known_.size() == most_known) known_.clear();
  return known_.try_emplace(key, handle_, g, pass, allows_tf32_).first->second;
}

}  // namespace tarn::cuda
