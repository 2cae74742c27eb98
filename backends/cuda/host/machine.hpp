// The machine that "cuda-host" pretends to be. docs/backends.md lists the variables that choose it.
#pragma once

#include <cstddef>
#include <optional>

namespace tarn::cuda::host {

inline constexpr int gpu_count = 2;

struct Machine {
  int capability = 0;  ///< 90 for sm_90.
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;
  size_t memory_bytes = 0;
  /// Kernels are counted and not run, and memory holds zeros.
  bool is_idle = false;

  // What can be wrong with a machine.
  bool has_memory_pools = true;
  bool refuses_graphs = false;
  bool lacks_dnn_library = false;
  bool lacks_kernel_code = false;

  bool has_tf32() const { return capability >= 80; }
};

const Machine& machine();

/// The GPU whose context this thread has pushed, if any. A call after `main` ends the process, as it may on a GPU.
std::optional<int> current_gpu();

/// What a tensor core makes of a float: it keeps 10 of the 23 bits of the fraction.
float rounded_to_tf32(float value);

}  // namespace tarn::cuda::host
