#pragma once

#include <tarn/gradcheck.hpp>

namespace tarn {

using Values = std::vector<double>;

/// sum(function(inputs) * weights) for fixed random weights: a scalar that depends on every output element.
class Objective {
 public:
  Objective(TensorFunction function, int64_t seed) : function_(std::move(function)), seed_(seed) {}

  /// One per input; no tensor for an integer one.
  Tensors gradients(const Tensors& inputs) const;
  /// The terms of the sum, so that two points can be subtracted before they are added up.
  Values terms(const Tensors& inputs) const;

 private:
  Tensors weighted_outputs(const Tensors& inputs) const;

  TensorFunction function_;
  int64_t seed_;
  mutable Tensors weights_;
};

/// The position of a flat element along each axis.
std::vector<int64_t> index_of(const Shape& shape, int64_t element);

/// The share of its tolerance that an error uses. NaN uses infinitely much.
double share_of(double error, double allowed);

/// Compares the float64 `gradient` of input `number` with central differences. `centre` is the objective's terms there.
void check_differences(const Objective& objective, const Tensors& inputs, const Values& centre, size_t number,
                       const Tensor& gradient, const GradcheckOptions& options, TensorCheck& result);

}  // namespace tarn
