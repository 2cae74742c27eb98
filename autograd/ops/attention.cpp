// Attention is defined by plain ops. For float32 on the cpu, two tiled ops stand in for it and its first gradient.

#include "autograd/ops/attention.hpp"

#include <tarn/derivatives.hpp>
#include <tarn/ops/matmul.hpp>

#include <cmath>

#include "autograd/ops/common.hpp"
#include "backends/cpu/kernels/attention.hpp"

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
  if (!(options.logits_soft_cap.value_or(1) > 0))
    fail("logits_soft_cap must be above 0, got {}", *options.logits_soft_cap);
  const Shape logits{query[0], query[2], query[1], key[1]};
  for (const auto& [name, tensor] : {std::pair("bias", options.bias), {"mask", options.mask}}) {
    if (!tensor.defined()) continue;
    bool fits = tensor.rank() >= 2 && tensor.rank() <= 4;
    for (int axis = -tensor.rank(); fits && axis < 0; ++axis)
      fits = tensor.shape()[axis] == 1 || sizes_agree(tensor.shape()[axis], logits[axis]);
    if (!fits) fail("the {} has shape {}; expected 2 to 4 axes that broadcast to {}", name, tensor.shape(), logits);
  }
}

/// The attributes of both ops. Their inputs start with query, key, value, bias and mask, all of four axes; a bias or
/// mask that is absent is one element that nothing reads.
struct Tiling {
  double scale;
  bool is_causal;
  std::optional<double> cap;
  bool has_bias;
  bool has_mask;

  AttentionOptions options(const Tensors& in) const {
    return {has_bias ? in[3] : Tensor(), has_mask ? in[4] : Tensor(), scale, is_causal, cap};
  }

  cpu::AttentionProblem problem(std::span<const In> in) const {
    return {in[0],
            in[1],
            in[2],
            has_bias ? in[3] : In(),
            has_mask ? in[4] : In(),
            static_cast<float>(scale),
            static_cast<float>(cap.value_or(0)),
            is_causal};
  }
};

/// The mapped axis joins the batch. A bias or mask that all samples share stays as it is, unless it needs a gradient.
Tensors batch_attention(const Batch& call, bool has_bias_gradient) {
  const int64_t batch = call.inputs[0].shape()[-4];
  Tensors inputs = call.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape tail = inputs[i].shape().from(inputs[i].rank() - 3);
    const bool may_stay = i == 4 || (i == 3 && !has_bias_gradient);
    if (may_stay && !call.mapped[i] && inputs[i].shape()[0] == 1) continue;
    inputs[i] = view_as(ops::broadcast_to(inputs[i], join({call.size, batch}, tail)),
                        join({multiply_sizes(call.size, batch)}, tail));
  }
  Tensors outputs = tarn::apply(call.op, inputs);
  for (Tensor& output : outputs) output = view_as(output, join({call.size, batch}, output.shape().from(1)));
  if (has_bias_gradient) outputs[3] = sum_to(outputs[3], outputs[3].shape().with(1, call.inputs[3].shape()[-4]));
  return outputs;
}

/// (..., output, log of each row's total, upstream) -> the gradients of query, key, value and perhaps bias.
class AttentionGradient final : public Op {
 public:
  AttentionGradient(const Tiling& tiling, bool of_bias) : tiling_(tiling), of_bias_(of_bias) {}

  std::string_view name() const override { return "attention_gradient"; }
  Specs infer(const Specs& in) const override { return {in.begin(), in.begin() + (of_bias_ ? 4 : 3)}; }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    cpu::attention_gradient(tiling_.problem(in), in[5], in[6], in[7], out);
  }

  /// The output and the totals are functions of the other inputs, which the plain ops compute again.
  Tensors vjp(const Pullback& call) const override {
    const Tensors& in = call.inputs;
    const auto plain = [&](const Tensors& x) {
      return weighted_values(attention_weights(x[0], x[1], tiling_.options({x[0], x[1], x[2], x[3], in[4]})), x[2]);
    };
    const auto first_gradients = [&](const Tensors& x) {
      Tensors gradients = tarn::vjp(plain, Tensors(x.begin(), x.end() - 1)).second(x.back());
      gradients.resize(call.outputs.size());
      return gradients;
    };
    const Tensors second = tarn::vjp(first_gradients, Tensors{in[0], in[1], in[2], in[3], in[7]}).second(call.upstream);
    return {second[0], second[1], second[2], second[3], {}, {}, {}, second[4]};
  }

  Tensors batch(const Batch& call) const override { return batch_attention(call, of_bias_); }

 private:
  Tiling tiling_;
  bool of_bias_;
};

class Attention final : public Op, public Expandable {
 public:
  explicit Attention(const Tiling& tiling) : tiling_(tiling) {}

  Tensors in_plain_ops(const Tensors& in) const override {
    return {weighted_values(attention_weights(in[0], in[1], tiling_.options(in)), in[2])};
  }

  std::string_view name() const override { return "attention"; }
  Specs infer(const Specs& in) const override {
    return {{in[0].shape.with(3, in[2].shape[3])}, {in[0].shape.with(3, 1)}};
  }

  void run(Backend& /*backend*/, std::span<const In> in, std::span<const Out> out) const override {
    cpu::attention(tiling_.problem(in), out[0], out[1]);
  }

  Tensors vjp(const Pullback& call) const override {
    Tensors inputs = call.inputs;
    inputs.insert(inputs.end(), {call.outputs[0], call.outputs[1], call.upstream[0]});
    return tarn::apply(std::make_shared<AttentionGradient>(tiling_, call.wanted[3]), inputs);
  }

  Tensors batch(const Batch& call) const override { return batch_attention(call, false); }

 private:
  Tiling tiling_;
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
  if (options.is_causal) {
    const Tensor rows = expand_dims(arange(q[1], DType::int64, query.device()), 1);
    logits = where(less_equal(arange(key.shape()[1], DType::int64, query.device()), rows), logits, hidden);
  }
  if (logits.size() == 0 || !(options.bias.defined() || options.mask.defined())) return softmax(logits);
  const Tensor sees_nothing = equal(max(logits, -1, true), hidden);
  return where(sees_nothing, 0, softmax(where(sees_nothing, 0, logits)));
}

Tensor weighted_values(const Tensor& weights, const Tensor& value) {
  const Tensor sums = ops::matmul(in_groups(weights, value.shape()[2]), ops::move_axis(value, 2, 1));
  return ops::move_axis(view_as(sums, weights.shape().with(3, value.shape()[3])), 1, 2);
}

Tensor ops::dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                  const AttentionOptions& options) {
  return at_place("dot_product_attention", [&] {
    check_arguments(query.shape(), key.shape(), value.shape(), options);
    const DType dtype = std::max({query.dtype(), key.dtype(), value.dtype(), DType::float32});
    const Device device = query.device();
    if (dtype != DType::float32 || device != "cpu")
      return weighted_values(attention_weights(query.to(dtype), key, options), value);
    const Tiling tiling{scale_of(options, query.shape()), options.is_causal, options.logits_soft_cap,
                        options.bias.defined(), options.mask.defined()};
    return apply_op<Attention>(
        {query.to(dtype), key.to(dtype), value.to(dtype), with_four_axes(options.bias, dtype, device),
         with_four_axes(options.mask, DType::boolean, device)},
        tiling);
  });
}

}  // namespace tarn
