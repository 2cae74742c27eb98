// Attention without heads or projections, in which the classes differ only by how they score a query against a key.

#include <tarn/layers/sequence.hpp>

#include <cmath>

#include "layers/base/masks.hpp"
#include "layers/base/random_layer.hpp"

namespace tarn {
namespace {

template <class Options>
class ScoreAttention : public RandomLayer<Options> {
 protected:
  /// (..., queries, keys).
  virtual Tensor scores(const Tensor& query, const Tensor& key) const = 0;

  /// (..., queries, keys, size).
  static Tensor pair_sums(const Tensor& query, const Tensor& key) {
    return ops::expand_dims(query, -2) + ops::expand_dims(key, -3);
  }

  void describe(Fields& fields, Options& o) const override {
    fields("use_scale", o.use_scale);
    fields("dropout", o.dropout);
    fields.rare("seed", o.seed, nullptr);
    fields.unsupported("causal", false);
  }

  void validate() override {
    RandomLayer<Options>::validate();
    this->expect_within("dropout", this->options_.dropout, 0, std::nextafter(1.0, 0.0));
  }

 private:
  CallStyle call_style() const override { return CallStyle::list; }
  bool reads_keywords() const override { return true; }
  MaskUse mask_use() const override { return MaskUse::own; }

  static Tensor checked_mask(const Tensor& x) {
    if (x.rank() < 3) fail("an input has shape {}; expected (batch, length, features)", x.shape());
    if (mask_of(x).defined()) expect_mask_of_rows(mask_of(x), x);
    return mask_of(x);
  }

  Tensor weights_for(Tensor logits, const Tensor& value_mask, bool is_causal, const CallOptions& call) const {
    constexpr double hiding_penalty = 1e9;
    Tensor is_seen = value_mask.defined() ? ops::expand_dims(value_mask, -2) : Tensor();
    if (is_causal && logits.shape()[-1] != unknown && logits.shape()[-2] != unknown) {
      const auto positions = [&](int axis) { return ops::arange(logits.shape()[axis], DType::int64, logits.device()); };
      const Tensor is_earlier = ops::greater_equal(ops::expand_dims(positions(-2), 1), positions(-1));
      is_seen = is_seen.defined() ? is_seen && is_earlier : is_earlier;
    }
    if (is_seen.defined()) logits = ops::where(is_seen, logits, logits - hiding_penalty);
    Tensor weights = ops::softmax(logits);
    const double rate = this->options_.dropout;
    if (!call.training || rate == 0) return weights;
    return ops::where(ops::greater_equal(this->uniform(weights.shape(), call), rate), weights / (1 - rate), 0);
  }

  Tensors call(const Tensors& inputs, const CallOptions& call) const override {
    if (inputs.size() < 2 || inputs.size() > 3)
      fail("expected a query, a value and perhaps a key, got {} inputs", inputs.size());
    bool is_causal = false;
    bool gives_scores = false;
    Fields keywords(call.arguments.is_null() ? Config::object() : call.arguments);
    keywords("use_causal_mask", is_causal);
    keywords("return_attention_scores", gives_scores);
    keywords.ignore({"training"});
    keywords.finish_strictly();

    const Tensor query_mask = checked_mask(inputs[0]);
    const Tensor value_mask = checked_mask(inputs[1]);
    const Tensor query = inputs[0].to(this->dtype());
    const Tensor key = inputs.back().to(this->dtype());
    if (!sizes_agree(query.shape()[-1], key.shape()[-1])) {
      fail("the query has shape {} and the key {}; expected as many features", query.shape(), key.shape());
    }
    const Tensor weights = weights_for(scores(query, key), value_mask, is_causal, call);
    const Tensor y = with_mask(where_shown(query_mask, ops::matmul(weights, inputs[1]), 0), query_mask);
    return gives_scores ? Tensors{y, weights} : Tensors{y};
  }
};

class DotAttentionImpl final : public ScoreAttention<DotAttentionOptions> {
  void describe(Fields& fields, Options& o) const override {
    ScoreAttention::describe(fields, o);
    fields("score_mode", o.score_mode);
  }

  void validate() override {
    ScoreAttention::validate();
    choice_of("score_mode", options_.score_mode, {"dot", "concat"});
  }

  void build(const Specs& /*inputs*/) override {
    if (options_.use_scale) scale_ = add_weight({"scale", {}, "ones"});
    if (options_.score_mode == "concat") concat_weight_ = add_weight({"concat_score_weight", {}, "ones"});
  }

  Tensor scores(const Tensor& query, const Tensor& key) const override {
    const auto scaled = [&](const Tensor& x) { return scale_.defined() ? x * scale_ : x; };
    if (!concat_weight_.defined()) return scaled(ops::matmul(query, key, {.transpose_b = true}));
    return concat_weight_ * ops::sum(ops::tanh(scaled(pair_sums(query, key))), -1);
  }

  Variable scale_;
  Variable concat_weight_;
};

class AdditiveAttentionImpl final : public ScoreAttention<AdditiveAttentionOptions> {
  void describe(Fields& fields, Options& o) const override {
    ScoreAttention::describe(fields, o);
    fields.unsupported("score_mode", "dot");  // Keras 2 saves its base class's default.
  }

  void build(const Specs& inputs) override {
    if (options_.use_scale) scale_ = add_weight({"scale", {known_size(inputs[0].shape, -1)}, "glorot_uniform"});
  }

  Tensor scores(const Tensor& query, const Tensor& key) const override {
    const Tensor terms = ops::tanh(pair_sums(query, key));
    return ops::sum(scale_.defined() ? terms * scale_ : terms, -1);
  }

  Variable scale_;
};

}  // namespace

void add_score_attention_layers(LayerTable& table) {
  add_builtin<DotAttentionImpl>(table, "Attention");
  add_builtin<AdditiveAttentionImpl>(table, "AdditiveAttention");
}

}  // namespace tarn
