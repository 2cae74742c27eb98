// Normalization. Channels are on axis 1.

#include <numeric>

#include "layers/onnx/node_call.hpp"

namespace tarn::onnx {
namespace {

constexpr double usual_epsilon = 1e-5;

Tensors by_batch_statistics(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const ops::BatchNormOptions options{.axis = node.work_along(x, 1), .epsilon = node.number("epsilon", usual_epsilon)};
  const double momentum = node.number("momentum", 0.9);
  node.attributes.ignore({"is_test"});
  node.attributes.unsupported("spatial", 1);
  const ops::Moments running{node.tensor(3), node.tensor(4)};
  if (!node.flag("training_mode")) return {ops::batch_norm(x, running, node.tensor(1), node.tensor(2), options)};
  node.work_from(x, 0);
  const ops::BatchNormResult result = ops::batch_norm_training(x, node.tensor(1), node.tensor(2), options);
  return {result.output, momentum * running.mean + (1 - momentum) * result.moments.mean,
          momentum * running.variance + (1 - momentum) * result.moments.variance};
}

/// Operator sets 18 to 20 have one scale and bias for each group, and later ones for each channel.
Tensor by_groups(NodeCall& node, int64_t groups) {
  const Tensor x = node.tensor(0);
  node.work_from(x, 1);
  node.attributes.ignore({"stash_type"});
  const auto by_channel = [&](size_t input) {
    const Tensor given = node.tensor(input);
    return given.size() == groups && groups > 0 ? ops::repeat(given, x.shape()[1] / groups, 0) : given;
  };
  const double epsilon = node.number("epsilon", usual_epsilon);
  return ops::move_axis(ops::group_norm(ops::move_axis(x, 1, -1), groups, by_channel(1), by_channel(2), epsilon), -1,
                        1);
}

Integers trailing_axes(NodeCall& node, const Tensor& x) {
  const int first = x.shape().resolve_axis(node.integer("axis", -1));
  node.work_from(x, first);
  node.attributes.ignore({"stash_type"});
  Integers axes(x.rank() - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Tensors by_layer(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Integers axes = trailing_axes(node, x);
  const Tensor mean = ops::mean(x, axes, true);
  const Tensor inverse_deviation = ops::rsqrt(ops::var(x, axes, true) + node.number("epsilon", usual_epsilon));
  const Tensor scaled = (x - mean) * inverse_deviation * node.tensor(1);
  return {node.has(2) ? scaled + node.tensor(2) : scaled, mean, inverse_deviation};
}

Tensor by_root_mean_square(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const Tensor mean_square = ops::mean(ops::square(x), trailing_axes(node, x), true);
  return x * ops::rsqrt(mean_square + node.number("epsilon", usual_epsilon)) * node.tensor(1);
}

/// Zeros give NaN, as ONNX's own tests ask.
Tensor by_length(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const int axis = node.work_along(x, node.integer("axis", -1));
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, got {}", p);
  const Tensor total = ops::sum(p == 1 ? ops::abs(x) : ops::square(x), axis, true);
  return p == 1 ? x / total : x * ops::rsqrt(total);
}

/// The mean square is over a window of channels, of which the larger half lies behind.
Tensor by_local_response(NodeCall& node) {
  const Tensor x = node.tensor(0);
  const int64_t size = node.integer("size", 0);
  const Tensor squares = ops::expand_dims(ops::move_axis(ops::square(x), node.work_along(x, 1), -1), -1);
  const Tensor means = ops::average_pool(squares, {.pool_size = size,
                                                   .strides = 1,
                                                   .padding = std::vector<Margins>{{(size - 1) / 2, size / 2}},
                                                   .count_include_pad = true,
                                                   .spatial_rank = 1});
  const Tensor energy = node.number("bias", 1) + node.number("alpha", 1e-4) * ops::squeeze(means, -1);
  return x * ops::move_axis(ops::power(energy, -node.number("beta", 0.75)), -1, 1);
}

}  // namespace

void add_normalization_operators(OperatorTable& table) {
  table["BatchNormalization"] = {by_batch_statistics};
  table["InstanceNormalization"] =
      with_one_output([](NodeCall& node) { return by_groups(node, node.tensor(0).shape()[1]); });
  table["GroupNormalization"] =
      with_one_output([](NodeCall& node) { return by_groups(node, node.integer("num_groups", 0)); });
  table["LayerNormalization"] = {by_layer};
  table["RMSNormalization"] = with_one_output(by_root_mean_square);
  table["LpNormalization"] = with_one_output(by_length);
  table["LRN"] = with_one_output(by_local_response);
}

}  // namespace tarn::onnx
