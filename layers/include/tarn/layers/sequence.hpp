// Layers for sequences that are not recurrent.
#pragma once

#include <tarn/layer.hpp>

namespace tarn {

struct MaskingOptions {
  double mask_value = 0;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<MaskingOptions> = std::tuple(&MaskingOptions::mask_value);

/// Masks the steps of (batch, steps, features) whose features all equal `mask_value`, and sets them to 0.
///
///     Masking(-1)
using Masking = BuiltinLayer<"Masking", MaskingOptions>;

struct RepeatVectorOptions {
  int64_t n = 0;
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<RepeatVectorOptions> = std::tuple(&RepeatVectorOptions::n);

/// From (batch, features) to (batch, n, features).
///
///     RepeatVector(10)
using RepeatVector = BuiltinLayer<"RepeatVector", RepeatVectorOptions>;

struct DotOptions {
  Sizes axes{};            ///< One for both inputs, or one for each.
  bool normalize = false;  ///< Gives cosines.
  std::string name{};
};
template <>
inline constexpr auto detail::leading_options<DotOptions> = std::tuple(&DotOptions::axes);

/// For each sample, the sums of products of two inputs along `axes`. The first input's other axes come first.
///
///     Dot(2)({a, b})  // (batch, 3, 8) and (batch, 5, 8) give (batch, 3, 5).
using Dot = BuiltinLayer<"Dot", DotOptions>;

// These two take a query of (batch, queries, size), a value of (batch, keys, value size) and perhaps a key of (batch,
// keys, size), which is otherwise the value. They give softmax(scores) . value. Their calls take the keywords
// "use_causal_mask" and "return_attention_scores".

struct DotAttentionOptions {
  bool use_scale = false;          ///< Learns one factor.
  std::string score_mode = "dot";  ///< Or "concat", for weight * sum(tanh(scale * (query + key))).
  double dropout = 0;
  std::optional<int64_t> seed{};
  std::string name{};
};

/// Luong's attention: scores = scale * query . key.
///
///     Attention({.use_scale = true})({decoded, encoded})
using Attention = BuiltinLayer<"Attention", DotAttentionOptions>;

struct AdditiveAttentionOptions {
  bool use_scale = true;  ///< Learns a factor for each feature.
  double dropout = 0;
  std::optional<int64_t> seed{};
  std::string name{};
};

/// Bahdanau's attention: scores = sum(scale * tanh(query + key)).
///
///     AdditiveAttention()({decoded, encoded})
using AdditiveAttention = BuiltinLayer<"AdditiveAttention", AdditiveAttentionOptions>;

}  // namespace tarn
