#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace tarn::cuda {

/// Any status but success is an Error that names `call`, and says what to do where that is known.
void check(cudaError_t status, const char* call);

[[noreturn]] void fail_for_lack_of_memory(const char* what);

/// A size that a library takes as an int.
int narrow(int64_t size, const char* what);

}  // namespace tarn::cuda
