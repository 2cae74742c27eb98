#include "backends/cuda/libraries/dnn_descriptor.hpp"

#include <algorithm>

#include "backends/cuda/runtime/errors.hpp"
#include "backends/cuda/runtime/gpu.hpp"
#include "backends/support/fail.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace tarn::cuda {
namespace {

/// While it plans, cuDNN leaks unfinished cuBLASLt handles, and the reserves of libraries that it loads and unloads.
#ifdef __SANITIZE_ADDRESS__
using IgnoredLeaks = __lsan::ScopedDisabler;
#else
struct IgnoredLeaks {};
#endif

/// What to do about a status that tells of the installation and not of the call, or else null. Some of these lie among
/// the statuses for "not supported".
const char* remedy_for(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED:
    case CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE: return "add the folder of libcudnn_*.so to LD_LIBRARY_PATH";
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH: return "keep only one version of cuDNN in LD_LIBRARY_PATH";
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER: return "update the NVIDIA driver";
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART:
      return "install the cuDNN that is built for this version of CUDA";
    case CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH: return "install a cuDNN that supports this GPU";
    case CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING:
      return "add the folders of libnvrtc and libcublasLt to LD_LIBRARY_PATH";
    default: return nullptr;
  }
}

/// Whether cuDNN only declines one graph or engine.
bool is_refusal(cudnnStatus_t status) {
  // One engine may be meant for other GPUs. If all are, cudnnCreate has failed.
  if (status == CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH) return true;
  const int category = CUDNN_STATUS_CATEGORY(status);
  return remedy_for(status) == nullptr &&
         (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM);
}

}  // namespace

void check_dnn(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) fail_for_lack_of_memory(call);
  if (const char* remedy = remedy_for(status)) fail("{} failed: {}; {}", call, cudnnGetErrorString(status), remedy);
  constexpr size_t longest_detail = 512;
  char detail[longest_detail] = "";
  cudnnGetLastErrorString(detail, longest_detail);
  fail("{} failed: {} {}", call, cudnnGetErrorString(status), detail);
}

struct Descriptor::State {
  cudnnBackendDescriptor_t handle = nullptr;
  std::vector<Descriptor> parts;

  ~State() {
    if (handle != nullptr && !has_cuda_ended()) cudnnBackendDestroyDescriptor(handle);
  }
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check_dnn(cudnnBackendCreateDescriptor(type, &state_->handle), "cudnnBackendCreateDescriptor");
}

cudnnBackendDescriptor_t Descriptor::handle() const { return state_->handle; }

Descriptor& Descriptor::set_array(Name name, Type type, int64_t count, const void* values) {
  check_dnn(cudnnBackendSetAttribute(handle(), name, type, count, values), "cudnnBackendSetAttribute");
  return *this;
}

Descriptor& Descriptor::set(Name name, const std::vector<Descriptor>& parts) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& part : parts) {
    handles.push_back(part.handle());
    state_->parts.push_back(part);
  }
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
}

bool Descriptor::try_finalize() {
  [[maybe_unused]] const IgnoredLeaks in_cudnn;
  const cudnnStatus_t status = cudnnBackendFinalize(handle());
  if (is_refusal(status)) return false;
  check_dnn(status, "cudnnBackendFinalize");
  return true;
}

Descriptor& Descriptor::finalize() {
  [[maybe_unused]] const IgnoredLeaks in_cudnn;
  check_dnn(cudnnBackendFinalize(handle()), "cudnnBackendFinalize");
  return *this;
}

int64_t Descriptor::get_array(Name name, Type type, int64_t most, void* values) const {
  [[maybe_unused]] const IgnoredLeaks in_cudnn;
  int64_t count = 0;
  const cudnnStatus_t status = cudnnBackendGetAttribute(handle(), name, type, most, &count, values);
  // The heuristics do their work when they are read.
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && is_refusal(status)) return 0;
  check_dnn(status, "cudnnBackendGetAttribute");
  return std::min(count, most);
}

std::vector<Descriptor> Descriptor::get_parts(Name name, cudnnBackendDescriptorType_t type, int64_t most) const {
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < most; ++i) {
    Descriptor& part = parts.emplace_back(type);
    part.state_->parts.push_back(*this);  // It may point into this one.
    handles.push_back(part.handle());
  }
  parts.erase(parts.begin() + get_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles.data()), parts.end());
  return parts;
}

}  // namespace tarn::cuda
