// Attention is defined by plain ops. Two fused ops stand in for it and its first gradient where a backend has them.

#include "autograd/ops/attention.hpp"

#include <tarn/derivatives.hpp>
#include <tarn/ops/matmul.hpp>

#include <cmath>

#include "autograd/ops/common.hpp"
#include "autograd/ops/fused_op.hpp"

namespace tarn {
namespace {

using ops::AttentionOptions;

double scale_of(const AttentionOptions& options, const Shape& query) {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(query[3], 1))));
}

void check_arguments(const Shape& query, const Shape& key, const Shape& value, const AttentionOptions& options) {
  if (query.rank() != 4 || key.rank() != 4 || value.rank() != 4) {
    fail("query, key and value have shapes {}, {} and {}; expected (batch, length, heads, size)", query, key, value);
  }
  expect_shape("the key", key, {query[0], unknown, unknown, query[3]});
  expect_shape("the value", value, key.with(3, unknown));
  if (query[2] < 1 || key[2] < 1 || query[2] % key[2] != 0) {
    fail("{} query heads do not divide among {} key heads; make the first a multiple of the second", query[2], key[2]);
  }
  if (!(options.logits_soft_cap.value_or(1) > 0)) {
    fail("logits_soft_cap must be above 0, got {}", *options.logits_soft_cap);
  }
  if (options.sliding_window.value_or(1) < 1)
    fail("sliding_window must be at least 1, got {}", *options.sliding_window);
  if (!(options.dropout_rate >= 0 && options.dropout_rate <= 1))
    fail("dropout_rate must be from 0 to 1, got {}", options.dropout_rate);
  const Shape logits{query[0], query[2], query[1], key[1]};
  for (const auto& [name, tensor] : {std::pair("bias", options.bias), {"mask", options.mask}}) {
    if (!tensor.defined()) continue;
    bool fits = tensor.rank() >= 2 && tensor.rank() <= 4;
    for (int axis = -tensor.rank(); fits && axis < 0; ++axis) {
      fits = tensor.shape()[axis] == 1 || sizes_agree(tensor.shape()[axis], logits[axis]);
    }
    if (!fits) fail("the {} has shape {}; expected 2 to 4 axes that broadcast to {}", name, tensor.shape(), logits);
  }
}

/// The definition of attention, on the operands of `ir::Attention`.
Tensor unfused_attention(const ir::Attention& attention, const Tensors& in) {
  using enum ir::Attention::Operand;
  const AttentionOptions options{attention.has_bias ? in[bias] : Tensor(),
                                 attention.has_mask ? in[mask] : Tensor(),
                                 attention.scale,
                                 attention.is_causal,
                                 attention.soft_cap,
                                 attention.window,
                                 attention.dropout_rate,
                                 in[seed]};
  return weighted_values(dropped_weights(attention_weights(in[query], in[key], options), options), in[value]);
}

/// The mapped axis joins the batch. A bias or mask that all samples share stays as it is, unless it needs a gradient.
Tensors batch_attention(const Batch& call, bool has_bias_gradient) {
  const int64_t batch = call.inputs[0].shape()[-4];
  Tensors inputs = call.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i == ir::Attention::seed) continue;
    const Shape tail = inputs[i].shape().from(inputs[i].rank() - 3);
    const bool may_stay = i == ir::Attention::mask || (i == ir::Attention::bias && !has_bias_gradient);
    if (may_stay && !call.mapped[i] && inputs[i].shape()[0] == 1) continue;
    inputs[i] = view_as(ops::broadcast_to(inputs[i], join({call.size, batch}, tail)),
                        join({multiply_sizes(call.size, batch)}, tail));
  }
  Tensors outputs = tarn::apply(call.op, inputs);
  for (Tensor& output : outputs) output = view_as(output, join({call.size, batch}, output.shape().from(1)));
  if (has_bias_gradient) {
    Tensor& of_bias = outputs[ir::Attention::bias];
    of_bias = sum_to(of_bias, of_bias.shape().with(1, call.inputs[ir::Attention::bias].shape()[-4]));
  }
  return outputs;
}

class AttentionGradient final : public FusedOp {
 public:
  AttentionGradient(const ir::Attention& attention, bool of_bias) : attention_(attention), of_bias_(of_bias) {}

  std::string_view name() const override { return "attention_gradient"; }
  ir::Kind kind() const override { return ir::AttentionGradient{attention_}; }
  Specs infer(const Specs& in) const override { return {in.begin(), in.begin() + gradient_count()}; }
  Tensors batch(const Batch& call) const override {
    return attention_.dropout_rate > 0 ? FusedOp::batch(call) : batch_attention(call, of_bias_);
  }

  /// The forward results are functions of the other inputs, so this computes them again.
  Tensors unfused(const Tensors& in) const override {
    const auto attended = [&](Tensors sources) {
      sources.insert(sources.end(), in.begin() + gradient_count(), in.end());
      return unfused_attention(attention_, sources);
    };
    const Tensors sources(in.begin(), in.begin() + gradient_count());
    return tarn::vjp(attended, sources).second(in[ir::AttentionGradient::upstream]);
  }

 private:
  /// Those of query, key, value and perhaps bias, which are the first inputs.
  int gradient_count() const { return of_bias_ ? 4 : 3; }

  ir::Attention attention_;
  bool of_bias_;
};

class Attention final : public FusedOp {
 public:
  explicit Attention(const ir::Attention& attention) : attention_(attention) {}

  std::string_view name() const override { return "attention"; }
  ir::Kind kind() const override { return attention_; }
  Tensors unfused(const Tensors& in) const override { return {unfused_attention(attention_, in)}; }

  /// With dropout each slice must get the mask that it would get alone, so the slices take turns.
  Tensors batch(const Batch& call) const override {
    if (attention_.dropout_rate > 0) return Op::batch(call);  // NOLINT(bugprone-parent-virtual-call)
    return batch_attention(call, false);
  }

  Specs infer(const Specs& in) const override {
    const TensorSpec& query = in[ir::Attention::query];
    return {{query.shape.with(-1, in[ir::Attention::value].shape[-1]), query.dtype},
            {query.shape.with(-1, ir::Attention::log_total_parts), query.dtype}};
  }

  Tensors vjp(const Pullback& call) const override {
    Tensors inputs = call.inputs;
    inputs.insert(inputs.end(), call.outputs.begin(), call.outputs.end());
    inputs.push_back(call.upstream[ir::Attention::attended]);
    return apply_fused(std::make_shared<AttentionGradient>(attention_, call.wanted[ir::Attention::bias]), inputs);
  }

 private:
  ir::Attention attention_;
};

Tensor with_four_axes(const Tensor& x, DType dtype, Device device) {
  if (!x.defined()) return view_as(Tensor::scalar(0, dtype, device), {1, 1, 1, 1});
  return view_as(x.to(dtype), join(std::vector<int64_t>(4 - x.rank(), 1), x.shape()));
}

/// (batch, heads, length, size) as (batch, groups, the heads of a group one after the other, size).
Tensor in_groups(const Tensor& x, int64_t groups) {
  const Shape& shape = x.shape();
  return view_as(x, {shape[0], groups, multiply_sizes(shape[1] / groups, shape[2]), shape[3]});
}

}  // namespace

Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  using namespace ops;
  constexpr double hidden = -std::numeric_limits<double>::infinity();
  const Shape& q = query.shape();
  check_arguments(q, key.shape(), key.shape(), options);
  Tensor logits = matmul(in_groups(move_axis(query * scale_of(options, q), 2, 1), key.shape()[2]), move_axis(key, 2, 1),
                         {false, true});
  logits = view_as(logits, {q[0], q[2], q[1], key.shape()[1]});
  if (options.logits_soft_cap) logits = *options.logits_soft_cap * tanh(logits / *options.logits_soft_cap);
  if (options.bias.defined()) logits = logits + options.bias.to(logits.dtype());
  if (options.mask.defined()) logits = where(options.mask, logits, hidden);
  if (options.is_causal || options.sliding_window) {
    const auto positions = [&](int64_t count) { return arange(count, DType::int64, query.device()); };
    const Tensor lead = expand_dims(positions(q[1]), 1) - positions(key.shape()[1]);
    if (options.is_causal) logits = where(greater_equal(lead, 0), logits, hidden);
    if (options.sliding_window) logits = where(less(abs(lead), *options.sliding_window), logits, hidden);
  }
  const bool may_see_nothing = options.bias.defined() || options.mask.defined() || options.sliding_window;
  if (logits.size() == 0 || !may_see_nothing) return softmax(logits);
  const Tensor sees_nothing = equal(max(logits, -1, true), hidden);
  return where(sees_nothing, 0, softmax(where(sees_nothing, 0, logits)));
}

Tensor dropped_weights(const Tensor& weights, const AttentionOptions& options) {
  if (options.dropout_rate == 0) return weights;
  const Tensor draws =
      random::uniform(weights.shape(), {.dtype = weights.dtype(), .seed = options.seed, .device = weights.device()});
  return ops::where(ops::greater_equal(draws, options.dropout_rate), weights / (1 - options.dropout_rate), 0);
}

Tensor weighted_values(const Tensor& weights, const Tensor& value) {
  const Tensor sums = ops::matmul(in_groups(weights, value.shape()[2]), ops::move_axis(value, 2, 1));
  return ops::move_axis(view_as(sums, weights.shape().with(3, value.shape()[3])), 1, 2);
}

Tensor ops::dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const AttentionOptions& options) {
  return in_context("dot_product_attention", [&] {
    check_arguments(query.shape(), key.shape(), value.shape(), options);
    DType dtype = DType::float32;
    for (const Tensor& input : {query, key, value}) dtype = promote_types(dtype, input.dtype());
    const Device device = query.device();
    const ir::Attention attention{.scale = scale_of(options, query.shape()),
                                  .is_causal = options.is_causal,
                                  .soft_cap = options.logits_soft_cap,
                                  .has_bias = options.bias.defined(),
                                  .has_mask = options.mask.defined(),
                                  .window = options.sliding_window,
                                  .dropout_rate = options.dropout_rate};
    const Tensor seed = (options.dropout_rate > 0 ? options.seed : random::Seed(0)).key(device);
    if (seed.spec() != TensorSpec{{3}, DType::int64})
      fail("the seed is {} {}; expected int64 (3,), as a SeedGenerator gives", seed.dtype(), seed.shape());
    const Tensors inputs{query.to(dtype),
                         key.to(dtype),
                         value.to(dtype),
                         with_four_axes(options.bias, dtype, device),
                         with_four_axes(options.mask, DType::boolean, device),
                         seed};
    return apply_fused(std::make_shared<Attention>(attention), inputs)[ir::Attention::attended];
  });
}

}  // namespace tarn
