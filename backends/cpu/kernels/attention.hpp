// Attention in tiles of queries and keys, so that no matrix of all their pairs ever exists.
#pragma once

#include <tarn/backend.hpp>

namespace tarn::cpu {

struct AttentionProblem {
  In query;  ///< These three are (batch, length, heads, size).
  In key;
  In value;
  In bias;  ///< These two are optional, and broadcast to (batch, query heads, queries, keys).
  In mask;
  float scale = 1;
  float cap = 0;  ///< 0 for none.
  bool is_causal = false;
  int64_t window = 0;  ///< 0 for none.
  float dropout_rate = 0;
  const int64_t* seed = nullptr;  ///< A random key.
};

/// `log_totals` is as `ir::Attention` defines it.
void attention(const AttentionProblem& problem, Out y, Out log_totals);

/// `gradients` are those of query, key, value and perhaps bias.
void attention_gradient(const AttentionProblem& problem, In y, In log_totals, In dy, std::span<const Out> gradients);

}  // namespace tarn::cpu
