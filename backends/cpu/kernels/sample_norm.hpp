#pragma once

#include <tarn/dtype.hpp>

namespace tarn::cpu {

/// x is (samples, pixels, channels), and gamma and beta are (channels).
struct SampleNormProblem {
  const float* x;
  const float* gamma;
  const float* beta;
  int64_t samples;
  int64_t pixels;
  int64_t channels;
  int64_t groups;
  float epsilon;
  bool is_centered;
};

/// What the gradient reads besides. The first two are (samples, groups).
struct SampleNormSaved {
  const float* means;
  const float* inverse_deviations;
  const float* upstream;
};

}  // namespace tarn::cpu
