#include "autograd/ops/attention.hpp"

#include <tarn/layers/attention.hpp>
#include <tarn/ops/matmul.hpp>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "layers/base/builtin.hpp"
#include "layers/base/masks.hpp"
#include "layers/base/random_layer.hpp"
#include "layers/keras_ops/operation.hpp"

namespace tarn {
namespace {

/// A dense layer from several last axes to several others.
class Projection final : public LayerImpl {
 public:
  template <class Options>
  Projection(const std::string& name, Shape from, Shape to, const Options& o)
      : LayerImpl(name), from_(std::move(from)), to_(std::move(to)) {
    kernel_ = add_weight({"kernel",
                          join(from_, to_),
                          o.kernel_initializer,
                          true,
                          o.kernel_regularizer,
                          o.kernel_constraint,
                          {},
                          matrix()});
    if (o.use_bias) bias_ = add_weight({"bias", to_, o.bias_initializer, true, o.bias_regularizer, o.bias_constraint});
  }

  std::string class_name() const override { return "EinsumDense"; }
  Origin origin() const override { return {"keras.layers"}; }

  Tensors call(const Tensors& inputs, const CallOptions& /*options*/) const override {
    const Shape rows = inputs[0].shape().slice(0, inputs[0].rank() - from_.rank());
    expect_shape("the input", inputs[0].shape(), join(rows, from_));
    const Tensor y = view_as(ops::matmul(view_as(inputs[0], join(rows, {from_.size()})), view_as(kernel_, matrix())),
                             join(rows, to_));
    return {bias_.defined() ? y + bias_ : y};
  }

 private:
  Shape matrix() const { return {from_.size(), to_.size()}; }

  Shape from_;
  Shape to_;
  Variable kernel_;
  Variable bias_;
};

/// One call's tensors by their role. Masks may be absent.
template <class Value>
struct Roles {
  Value query, value, key, attention_mask, query_mask, value_mask, key_mask;

  Roles(const std::vector<Value>& inputs, const Config& arguments) {
    Fields fields(arguments.is_null() ? Config::object() : arguments);
    fields.ignore({"training", "use_causal_mask", "return_attention_scores", mask_rules_keyword});
    std::vector<bool> is_named(inputs.size());
    const auto take_keyword = [&](const char* keyword, Value& role) {
      Config reference;
      fields(keyword, reference);
      if (reference.is_null()) return false;
      const size_t index = is_input_reference(reference) ? reference["input"].as_integer() : inputs.size();
      if (index >= inputs.size()) {
        fail("the keyword '{}' is {}; expected {{\"input\": i}}, naming one of the {} inputs", keyword,
             shown(reference), inputs.size());
      }
      role = inputs[index];
      is_named[index] = true;
      return true;
    };
    take_keyword("attention_mask", attention_mask);
    take_keyword("query_mask", query_mask);
    take_keyword("value_mask", value_mask);
    take_keyword("key_mask", key_mask);
    const bool has_query = take_keyword("query", query);
    const bool has_value = take_keyword("value", value);
    const bool has_key = take_keyword("key", key);
    fields.finish_strictly();

    // The inputs that no keyword names fill the roles that are left, in this order.
    std::deque<Value> positional;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_named[i]) positional.push_back(inputs[i]);
    }
    const auto take_next = [&](Value& role) {
      if (positional.empty()) {
        fail("expected a query, a value and perhaps a key; for self-attention, pass the same tensor twice");
      }
      role = positional.front();
      positional.pop_front();
    };
    if (!has_query) take_next(query);
    if (!has_value) take_next(value);
    if (!has_key) {
      key = value;
      if (!positional.empty()) take_next(key);
    }
    if (!positional.empty()) fail("expected at most a query, a value and a key; name a mask by its keyword");
  }
};

/// The sizes in which multi-head and grouped-query attention differ. `query` and `key` count heads.
struct Heads {
  int64_t query;
  int64_t key;
  int64_t key_size;
  int64_t value_size;
  Sizes output_shape{};
  Sizes axes{};
};

/// Moves the attended axes of (batch, ..., heads, size) together, and lets the others join the batch.
///
/// To attend over axis 1 of (batch, height, width, heads, size), `order` is {0, 2, 1, 3, 4}, and `flattened` gives
/// (batch * width, height, heads, size).
struct AxisOrder {
  std::vector<int64_t> order{0};
  int attended = 0;

  /// `rank` is that of the layer's input.
  AxisOrder(const Sizes& axes, int rank) {
    std::vector<int64_t> chosen = axes.values();
    for (int64_t& axis : chosen) axis += axis < 0 ? rank : 0;
    for (int64_t axis = 1; axis < rank - 1; ++axis) {
      if (axes.empty()) {
        chosen.push_back(axis);
      } else if (std::ranges::count(chosen, axis) == 0) {
        order.push_back(axis);
      }
    }
    attended = static_cast<int>(chosen.size());
    order.insert(order.end(), chosen.begin(), chosen.end());
    std::vector<int64_t> all(rank - 1);
    std::iota(all.begin(), all.end(), 0);
    if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end())) {
      fail("attention_axes is {}; expected different axes from 1 to {}", to_config(axes).dump(), rank - 2);
    }
    order.insert(order.end(), {rank - 1, rank});
  }

  int batch_axes() const { return static_cast<int>(order.size()) - 2 - attended; }
  Shape batch_shape(const Tensor& moved) const { return moved.shape().slice(0, batch_axes()); }
  Shape attended_shape(const Tensor& moved) const { return moved.shape().slice(batch_axes(), moved.rank() - 2); }
  Tensor flattened(const Tensor& moved) const {
    return view_as(moved,
                   {batch_shape(moved).size(), attended_shape(moved).size(), moved.shape()[-2], moved.shape()[-1]});
  }
  Tensor restored(const Tensor& moved) const {
    std::vector<int64_t> inverse(order.size());
    for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
    return ops::transpose(moved, inverse);
  }
};

template <class Options>
class AttentionBase : public RandomLayer<Options> {
 protected:
  using RandomLayer<Options>::options_;

  virtual Heads heads() const = 0;
  /// What Keras puts before "query_dense" and the others in saved files.
  virtual std::string key_prefix() const = 0;

  CallStyle call_style() const override { return CallStyle::separate; }
  bool reads_keywords() const override { return true; }
  MaskUse mask_use() const override { return MaskUse::own; }

  void describe(Fields& fields, Options& o) const override {
    fields("dropout", o.dropout);
    fields("use_bias", o.use_bias);
    fields.rare("sliding_window", o.sliding_window, nullptr);
    fields.rare("use_gate", o.use_gate, false);
    describe_weight(fields, "kernel", o.kernel_initializer, o.kernel_regularizer, o.kernel_constraint);
    describe_weight(fields, "bias", o.bias_initializer, o.bias_regularizer, o.bias_constraint);
    fields.rare("seed", o.seed, nullptr);
    fields.ignore({"flash_attention", "query_shape", "key_shape", "value_shape"});
  }

  void validate() override {
    RandomLayer<Options>::validate();
    this->expect_within("dropout", options_.dropout, 0, std::nextafter(1.0, 0.0));
    this->expect_positive("sliding_window", options_.sliding_window.value_or(1));
  }

  void build_call(const Specs& inputs, const Config& arguments) override {
    const Roles<TensorSpec> in(inputs, arguments);
    const Heads h = heads();
    const auto features = [&](const TensorSpec& spec) {
      if (spec.shape.rank() < 3 || spec.shape.rank() != in.query.shape.rank()) {
        fail("an input has shape {}; expected (batch, length..., features), with the rank of the query", spec.shape);
      }
      return Shape{this->known_size(spec.shape, -1)};
    };
    const Shape query = features(in.query);
    const Shape key = features(in.key);
    const Shape value = features(in.value);
    const auto project = [&](const std::string& prefix, const std::string& role, const Shape& from, const Shape& to) {
      const Layer layer(std::make_shared<Projection>(this->state().name + "/" + role, from, to, options_));
      // Keras penalises the results of the projections, besides that of the layer.
      layer.impl().state().activity_regularizer = this->state().activity_regularizer;
      projections_.insert_or_assign(role, this->add_layer(prefix + role + "_dense", layer));
    };
    project(key_prefix(), "query", query, {h.query, h.key_size});
    project(key_prefix(), "key", key, {h.key, h.key_size});
    if (options_.use_gate) project("_", "gate", query, {h.query, h.value_size});
    project(key_prefix(), "value", value, {h.key, h.value_size});
    project(key_prefix(), "output", {h.query, h.value_size}, h.output_shape.empty() ? query : h.output_shape.values());
  }

  Tensors call(const Tensors& inputs, const CallOptions& call) const override {
    const Roles<Tensor> in = with_own_masks({inputs, call.arguments});
    const auto project = [&](const char* role, const Tensor& x) {
      return projections_.at(role)(with_mask(x, {}).to(this->dtype()), {.losses = call.losses});
    };
    const AxisOrder axes(heads().axes, in.query.rank());
    const Tensor query = ops::transpose(project("query", in.query), axes.order);
    const Tensor key = ops::transpose(project("key", in.key), axes.order);
    const Tensor value = axes.flattened(ops::transpose(project("value", in.value), axes.order));
    const Shape scores = join(join(axes.batch_shape(query), {heads().query}),
                              join(axes.attended_shape(query), axes.attended_shape(key)));

    const auto is_set = [&](const char* keyword) {
      return !call.arguments[keyword].is_null() &&
             in_context(keyword, [&] { return call.arguments[keyword].as_bool(); });
    };
    ops::AttentionOptions op_options{.is_causal = is_set("use_causal_mask")};
    op_options.mask = joint_mask(in, op_options.is_causal);
    if (op_options.mask.defined()) op_options.mask = flat_mask(op_options.mask, scores, axes);
    const bool drops = call.training && options_.dropout > 0;
    const bool gives_scores = is_set("return_attention_scores");
    Tensor weights;
    Tensor y;
    op_options.sliding_window = options_.sliding_window;
    if (drops) {
      op_options.dropout_rate = options_.dropout;
      // Axes that are not attended join the batch, and the op counts its rows.
      const int64_t rows_per_sample = axes.batch_shape(query).from(1).size();
      op_options.seed = this->next_key({.first_sample = call.first_sample * std::max<int64_t>(rows_per_sample, 1)});
    }
    if (gives_scores) {
      weights = attention_weights(axes.flattened(query), axes.flattened(key), op_options);
      y = weighted_values(dropped_weights(weights, op_options), value);
    } else {
      y = ops::dot_product_attention(axes.flattened(query), axes.flattened(key), value, op_options);
    }
    if (op_options.mask.defined() && !gives_scores && options_.dropout == 0)
      y = with_blind_queries(y, value, op_options);
    y = axes.restored(view_as(y, query.shape().with(-1, heads().value_size)));
    y = project("output", options_.use_gate ? y * ops::sigmoid(project("gate", in.query)) : y);
    y = with_mask(y, mask_of(in.query));
    return gives_scores ? Tensors{y, view_as(weights, scores)} : Tensors{y};
  }

 private:
  /// An input's own mask serves where no keyword gives one.
  static Roles<Tensor> with_own_masks(Roles<Tensor> in) {
    for (const auto& [mask, input] :
         {std::pair(&in.query_mask, &in.query), {&in.value_mask, &in.value}, {&in.key_mask, &in.key}}) {
      if (mask->defined() || !mask_of(*input).defined()) continue;
      *mask = mask_of(*input);
      expect_mask_of_rows(*mask, *input);
    }
    return in;
  }

  /// Without dropout or scores, Keras gives a query that sees no key the mean of all values, and not zeros.
  Tensor with_blind_queries(const Tensor& y, const Tensor& value, const ops::AttentionOptions& op_options) const {
    const Tensor sees_any = ops::move_axis(any_along(op_options.mask, -1), 1, 2);  // (batch, queries, heads)
    const Tensor mean = ops::repeat(ops::mean(value, 1, true), heads().query / heads().key, 2);
    return where_shown(sees_any, y, mean);
  }

  /// The logical and of every mask and the sliding window, or no tensor. The op applies the causal mask itself.
  Tensor joint_mask(const Roles<Tensor>& in, bool is_causal) const {
    Tensors masks;
    if (in.query_mask.defined()) masks.push_back(ops::expand_dims(in.query_mask, -1));
    for (const Tensor& of_keys : {in.value_mask, in.key_mask}) {
      if (of_keys.defined()) masks.push_back(ops::expand_dims(of_keys, -2));
    }
    if (in.query.rank() > 3 && (!masks.empty() || is_causal || options_.sliding_window)) {
      fail("use_causal_mask, sliding_window and masks of one input need (batch, length, features), got {}",
           in.query.shape());
    }
    Tensor joint = in.attention_mask;
    for (const Tensor& mask : masks) joint = joint.defined() ? ops::logical_and(joint, mask) : mask;
    return joint;
  }

  /// As in Keras, missing axes go in front of the queries' and keys' axes.
  static Tensor flat_mask(Tensor mask, const Shape& scores, const AxisOrder& axes) {
    if (mask.rank() < 2 * axes.attended || mask.rank() > scores.rank()) {
      fail("attention_mask has shape {}, which does not fit scores of shape {}", mask.shape(), scores);
    }
    while (mask.rank() < scores.rank()) mask = ops::expand_dims(mask, -2 * axes.attended - 1);
    if (scores.rank() == 4) return mask;
    const int head_axis = axes.batch_axes();
    const Shape full = scores.with(head_axis, mask.shape()[head_axis]);
    const int keys = full.rank() - axes.attended;
    return view_as(ops::broadcast_to(mask, full), {full.slice(0, head_axis).size(), full[head_axis],
                                                   full.slice(head_axis + 1, keys).size(), full.from(keys).size()});
  }

  std::map<std::string, Layer> projections_;
};

class MultiHeadImpl final : public AttentionBase<MultiHeadAttentionOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("num_heads", o.num_heads);
    fields.required("key_dim", o.key_dim);
    fields("value_dim", o.value_dim);
    fields("output_shape", o.output_shape);
    fields("attention_axes", o.attention_axes);
    AttentionBase::describe(fields, o);
  }

  void validate() override {
    AttentionBase::validate();
    expect_positive("num_heads", options_.num_heads);
    expect_positive("key_dim", options_.key_dim);
    expect_positive("value_dim", options_.value_dim.value_or(1));
    for (const int64_t size : options_.output_shape.values()) expect_positive("output_shape", size);
  }

  Heads heads() const override {
    const Options& o = options_;
    return {o.num_heads, o.num_heads, o.key_dim, o.value_dim.value_or(o.key_dim), o.output_shape, o.attention_axes};
  }
  std::string key_prefix() const override { return ""; }
};

class GroupQueryImpl final : public AttentionBase<GroupQueryAttentionOptions> {
  void describe(Fields& fields, Options& o) const override {
    fields.required("head_dim", o.head_dim);
    fields.required("num_query_heads", o.num_query_heads);
    fields.required("num_key_value_heads", o.num_key_value_heads);
    AttentionBase::describe(fields, o);
  }

  void validate() override {
    AttentionBase::validate();
    const Options& o = options_;
    expect_positive("head_dim", o.head_dim);
    expect_positive("num_query_heads", o.num_query_heads);
    expect_positive("num_key_value_heads", o.num_key_value_heads);
    if (o.num_query_heads % o.num_key_value_heads != 0) {
      fail("num_query_heads is {}; make it a multiple of num_key_value_heads, {}", o.num_query_heads,
           o.num_key_value_heads);
    }
  }

  Heads heads() const override {
    return {options_.num_query_heads, options_.num_key_value_heads, options_.head_dim, options_.head_dim};
  }
  std::string key_prefix() const override { return "_"; }
};

}  // namespace

void add_attention_layers(LayerTable& table) {
  add_builtin<MultiHeadImpl>(table, "MultiHeadAttention");
  add_builtin<GroupQueryImpl>(table, "GroupQueryAttention");
}

}  // namespace tarn
