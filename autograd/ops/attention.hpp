// Attention in two steps of plain ops, for callers that need the weights in between.
#pragma once

#include <tarn/ops/attention.hpp>

namespace tarn {

/// (batch, query heads, query length, key length).
Tensor attention_weights(const Tensor& query, const Tensor& key, const ops::AttentionOptions& options);
/// The weights with the dropout of `options`.
Tensor dropped_weights(const Tensor& weights, const ops::AttentionOptions& options);
Tensor weighted_values(const Tensor& weights, const Tensor& value);

}  // namespace tarn
