#pragma once

#include <tarn/ops/random.hpp>

#include <optional>

namespace tarn::ops {

/// `bias` and `mask` have 2 to 4 axes, and broadcast to (batch, query heads, query length, key length).
struct AttentionOptions {
  Tensor bias{};                            ///< Added to the logits, after any cap.
  Tensor mask{};                            ///< True where a query may see a key.
  std::optional<double> scale{};            ///< 1 / sqrt(head size) by default.
  bool is_causal = false;                   ///< Query i sees the keys up to i.
  std::optional<double> logits_soft_cap{};  ///< With c, a scaled logit z becomes c * tanh(z / c).
  std::optional<int64_t> sliding_window{};  ///< A query sees the keys that are fewer than this many places away.
  double dropout_rate = 0;  ///< The share of the softmax's weights that is dropped; the others are scaled up.
  random::Seed seed{};      ///< For the dropout.
};

/// softmax(query key^T * scale + bias) value, on (batch, length, heads, size). Each key head serves a run of
/// neighbouring query heads. A query that sees no key gives zeros. On `cpu`, memory grows with the length and not with
/// its square, for the result and the first gradient.
Tensor dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                             const AttentionOptions& options = {});

}  // namespace tarn::ops
