// Attention layers. Their inputs are query, value and perhaps key, in Keras's order.
//
// Call keywords: "use_causal_mask" and "return_attention_scores" are bools. "attention_mask" is (batch, queries, keys),
// and "query_mask", "value_mask" and "key_mask" are (batch, length). Each mask is one more input, which the keyword
// names by its position, as in {"attention_mask": {"input": 2}}.
#pragma once

#include <tarn/layer.hpp>
#include <tarn/weight_options.hpp>

namespace tarn {

struct MultiHeadAttentionOptions {
  int64_t num_heads = 0;
  int64_t key_dim = 0;
  std::optional<int64_t> value_dim{};
  double dropout = 0;
  bool use_bias = true;
  Sizes output_shape{};                     ///< The query's last size by default.
  Sizes attention_axes{};                   ///< All but the batch and the features by default.
  std::optional<int64_t> sliding_window{};  ///< A query sees the keys that are fewer than this many positions away.
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  bool use_gate = false;  ///< Multiplies each head's result by a sigmoid of the query.
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<MultiHeadAttentionOptions> =
    std::tuple(&MultiHeadAttentionOptions::num_heads, &MultiHeadAttentionOptions::key_dim);

/// Projects query, key and value for each head, computes softmax(q k^T / sqrt(key_dim)) v, and projects the heads'
/// results to the output. A query of (batch, queries, features) and a value of (batch, keys, any features) give
/// (batch, queries, features). Without a key, the value serves as one.
///
///     MultiHeadAttention(8, 64)({x, x})  // Self-attention with 8 heads, on a Symbol.
using MultiHeadAttention = BuiltinLayer<"MultiHeadAttention", MultiHeadAttentionOptions>;

struct GroupQueryAttentionOptions {
  int64_t head_dim = 0;
  int64_t num_query_heads = 0;
  int64_t num_key_value_heads = 0;
  double dropout = 0;
  bool use_bias = true;
  std::optional<int64_t> sliding_window{};
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  bool use_gate = false;
  std::optional<int64_t> seed{};
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<GroupQueryAttentionOptions> =
    std::tuple(&GroupQueryAttentionOptions::head_dim, &GroupQueryAttentionOptions::num_query_heads,
               &GroupQueryAttentionOptions::num_key_value_heads);

/// Multi-head attention in which each key and value head serves num_query_heads / num_key_value_heads query heads.
///
///     GroupQueryAttention(64, 8, 2)({x, x})
using GroupQueryAttention = BuiltinLayer<"GroupQueryAttention", GroupQueryAttentionOptions>;

}  // namespace tarn
