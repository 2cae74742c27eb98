// Finding a GPU, and making it the current one without disturbing the host program.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>

namespace tarn::cuda {

/// The GPU that the bare name "cuda" stands for: number 0, or under an MPI launcher that of the local rank.
int default_gpu();

/// Whether `main` has ended and CUDA may have shut down. Static tensors are freed after that.
bool has_cuda_ended();

class Gpu {
 public:
  explicit Gpu(int index);

  /// These go through the driver's stack of contexts. Going back with cudaSetDevice would open a context, which takes
  /// hundreds of megabytes, on a GPU that the thread never used.
  void push() const;
  void pop() const noexcept;

  int index() const { return index_; }
  int64_t memory_bytes() const { return memory_bytes_; }
  /// Such as "NVIDIA H200, sm_90, 150 GB".
  const std::string& description() const { return description_; }

 private:
  int index_;
  int64_t memory_bytes_ = 0;
  std::string description_;
  CUcontext context_ = nullptr;
  decltype(&cuCtxPushCurrent) push_ = nullptr;
  decltype(&cuCtxPopCurrent) pop_ = nullptr;
};

}  // namespace tarn::cuda
