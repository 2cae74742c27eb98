#pragma once

#include <tarn/activation.hpp>
#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct DenseOptions {
  int64_t units = 0;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<DenseOptions> = std::tuple(&DenseOptions::units,
                                                                         &DenseOptions::activation);

/// y = activation(x kernel + bias), from (batch, ..., features) to (batch, ..., units). The weights are the kernel,
/// (features, units), and the bias, (units).
///
///     Dense(10)
///     Dense(64, "relu", {.use_bias = false})
using Dense = BuiltinLayer<"Dense", DenseOptions>;

struct EmbeddingOptions {
  int64_t input_dim = 0;
  int64_t output_dim = 0;
  Initializer embeddings_initializer = "uniform";
  Regularizer embeddings_regularizer{};
  Constraint embeddings_constraint{};
  std::string name{};
  bool mask_zero = false;  ///< Index 0 is padding, which the output's mask hides.
};
template <>
inline constexpr auto detail::leading_options<EmbeddingOptions> = std::tuple(&EmbeddingOptions::input_dim,
                                                                             &EmbeddingOptions::output_dim);

/// y = embeddings[x], from indices of (batch, ...) to (batch, ..., output_dim). The weight is (input_dim, output_dim).
/// An index outside 0 to `input_dim` - 1 is an error.
///
///     Embedding(1000, 16)
using Embedding = BuiltinLayer<"Embedding", EmbeddingOptions>;

/// Passes its inputs on.
using Identity = BuiltinLayer<"Identity", NameOptions>;

}  // namespace tarn
