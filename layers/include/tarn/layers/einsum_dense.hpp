#pragma once

#include <tarn/activation.hpp>
#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct EinsumDenseOptions {
  std::string equation{};
  Shape output_shape{};  ///< Without the batch axis and those that "..." stands for. A size from the input may be
                         ///< `unknown`.
  ActivationFunction activation{};
  std::optional<std::string> bias_axes{};  ///< Letters of the output. Without them there is no bias.
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  std::string name{};
};

/// y = activation(einsum(equation, x, kernel) + bias).
///
///     EinsumDense({.equation = "abc,cde->abde", .output_shape = {unknown, 4, 8}, .bias_axes = "de"})
using EinsumDense = BuiltinLayer<"EinsumDense", EinsumDenseOptions>;

}  // namespace tarn
