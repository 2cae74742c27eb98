#pragma once

/// Marks a function that CUDA kernels may call too.
#ifdef __CUDACC__
#define TARN_HOST_DEVICE __host__ __device__
#else
#define TARN_HOST_DEVICE
#endif
