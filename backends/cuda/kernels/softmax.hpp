#pragma once

#include "backends/core/scalar_math.hpp"
#include "backends/cuda/kernels/fold.hpp"

namespace tarn::cuda {

/// The largest of some logits, and the sum of exp(logit - largest).
struct SoftmaxDivisor {
  struct Total {
    float largest;
    float sum;
  };

  TARN_HOST_DEVICE static Total none() { return {-INFINITY, 0}; }
  TARN_HOST_DEVICE static Total of(float logit) { return {logit, 1}; }
  TARN_HOST_DEVICE static Total join(const Total& a, const Total& b) {
    const float largest = evaluate(Binary::maximum, a.largest, b.largest);
    if (largest == -INFINITY) return none();
    return {largest, a.sum * std::exp(a.largest - largest) + b.sum * std::exp(b.largest - largest)};
  }
};

/// Softmax along the rows of a matrix, and what is built on it.
struct SoftmaxRows : SoftmaxDivisor {
  enum class Result { probabilities, logarithms, cross_entropy, cross_entropy_gradient };
  Result result;
  int64_t size;
  const float* x;
  float* y;
  const int64_t* labels = nullptr;  ///< These two are for the cross-entropy and its gradient.
  Fault* fault = nullptr;
  const float* upstream = nullptr;

  struct Terms {
    const float* row;
    TARN_HOST_DEVICE Total operator()(int64_t j) const { return of(row[j]); }
  };
  TARN_HOST_DEVICE Terms terms(int64_t row) const { return {x + row * size}; }

  TARN_HOST_DEVICE void finish(int64_t row, const Total& total) const {
    if (labels == nullptr) return;
    const int64_t label = labels[row];
    const bool is_valid = label >= 0 && label < size;
    if (!is_valid) *fault = {Fault::index, label, size};
    if (result != Result::cross_entropy) return;
    y[row] = is_valid ? std::log(total.sum) - (x[row * size + label] - total.largest) : 0;
  }

  TARN_HOST_DEVICE void write(int64_t row, int64_t j, const Total& total) const {
    const int64_t at = row * size + j;
    const float shifted = x[at] - total.largest;
    switch (result) {
      case Result::probabilities: y[at] = std::exp(shifted) / total.sum; break;
      case Result::logarithms: y[at] = shifted - std::log(total.sum); break;
      case Result::cross_entropy: break;
      case Result::cross_entropy_gradient:
        y[at] = upstream[row] * (std::exp(shifted) / total.sum - (j == labels[row] ? 1.0F : 0.0F));
        break;
    }
  }
};

}  // namespace tarn::cuda
