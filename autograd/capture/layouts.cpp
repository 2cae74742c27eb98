// Layout propagation. Convolution is channels-last, so a channels-first model transposes around each one:
//
//   conv -> transpose -> relu -> max_pool -> transpose -> conv
//
// The result of a transpose is known to have a channels-last source. An op whose inputs have such sources works on
// those instead, and is followed by a transpose, which gives its result a source too. Transposing a value back then
// just gives its source, and the transposes that nothing reads any more are removed:
//
//   conv -> relu -> max_pool -> conv

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "autograd/capture/op_rewriter.hpp"
#include "autograd/capture/passes.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {
namespace {

/// A value that holds (outer, inner, channels), where the value that it is the source of holds `sizes`.
struct LayoutSource {
  size_t value;
  Shape sizes;  ///< (outer, channels, inner).

  ir::Ref ref() const { return {value, {sizes[0], sizes[2], sizes[1]}}; }
};

/// (outer, a, b), if the transpose only swaps two adjacent runs of axes that reach to the end.
std::optional<Shape> swapped_runs(const Shape& input, const std::vector<int64_t>& axes) {
  int first = 0;
  while (first < input.rank() && axes[first] == first) ++first;
  if (first == input.rank()) return std::nullopt;
  const auto middle = static_cast<int>(axes[first]);
  std::vector<int64_t> rotated(axes.size());
  std::iota(rotated.begin(), rotated.end(), 0);
  std::rotate(rotated.begin() + first, rotated.begin() + middle, rotated.end());
  if (rotated != axes) return std::nullopt;
  return Shape{input.slice(0, first).size(), input.slice(first, middle).size(), input.from(middle).size()};
}

class LayoutPass {
 public:
  explicit LayoutPass(Recording& recording) : rewriter_(recording) {}

  void run() {
    rewriter_.run([&](const ir::Node& node) -> ir::Refs {
      const ir::Kind& kind = node.kind;
      if (const auto* transpose = kind.as<ir::Transpose>()) return cancel(node, *transpose);
      if (kind.is_elementwise() && !kind.is<ir::Broadcast>()) return move_elementwise(node);
      if (kind.is<ir::ChannelMoments, ir::BatchNorm, ir::BatchNormSums, ir::BatchNormGradient>())
        return move_norm(node);
      if (const auto* pool = kind.as<ir::Pool>()) return move_pool(node, *pool);
      if (const auto* gradient = kind.as<ir::PoolGradient>()) return move_pool(node, gradient->pool);
      return {};
    });
  }

 private:
  const LayoutSource* source_of(const ir::Ref& ref) const {
    const auto found = sources_.find(ref.value);
    return found != sources_.end() ? &found->second : nullptr;
  }

  bool has_source(const ir::Ref& ref, const Shape& sizes) const {
    return source_of(ref) != nullptr && source_of(ref)->sizes == sizes;
  }

  ir::Ref swap_last_axes(const ir::Ref& ref) {
    const auto transposed = [](const Tensors& x) { return Tensors{ops::transpose(x[0], {0, 2, 1})}; };
    return rewriter_.emit_ops(transposed, {ref})[0];
  }

  /// A channels-last result in the layout of `sizes`.
  ir::Ref to_channels_first(const ir::Ref& result, const Shape& sizes) {
    const LayoutSource source{result.value, sizes};
    ir::Ref restored = swap_last_axes(source.ref());
    // A transpose of axes of size 1 is only a reshape.
    if (restored.value != source.value) sources_.emplace(restored.value, source);
    return restored;
  }

  ir::Refs cancel(const ir::Node& node, const ir::Transpose& transpose) {
    const ir::Ref& x = node.inputs[ir::Transpose::x];
    const std::optional<Shape> sizes = swapped_runs(x.shape, transpose.axes);
    if (!sizes) return {};
    if (has_source(x, *sizes)) return {source_of(x)->ref()};
    sources_.emplace(node.outputs[0].value, LayoutSource{x.value, {(*sizes)[0], (*sizes)[2], (*sizes)[1]}});
    return {};
  }

  /// Each input must be a scalar, or of the output's size with a source of one and the same layout.
  ir::Refs move_elementwise(const ir::Node& node) {
    std::optional<Shape> sizes;
    ir::Refs inputs = node.inputs;
    for (ir::Ref& input : inputs) {
      if (input.shape.size() == 1) {
        input.shape = {};
        continue;
      }
      const LayoutSource* source = source_of(input);
      if (source == nullptr || input.shape.size() != node.outputs[0].shape.size()) return {};
      if (sizes && *sizes != source->sizes) return {};
      sizes = source->sizes;
      input = source->ref();
    }
    if (!sizes) return {};
    return {to_channels_first(rewriter_.emit_op(OpKernel::of(node), inputs)[0], *sizes)};
  }

  ir::Refs move_norm(const ir::Node& node) {
    const auto is_per_channel = [](const ir::Ref& ref) { return ref.shape.rank() == 1; };
    const Shape& sizes = node.inputs[0].shape;
    ir::Refs inputs = node.inputs;
    for (ir::Ref& input : inputs) {
      if (is_per_channel(input)) continue;
      if (!has_source(input, sizes)) return {};
      input = {source_of(input)->value, {sizes[0] * sizes[2], sizes[1], 1}};
    }
    ir::Refs outputs = rewriter_.emit_op(OpKernel::of(node), inputs);
    if (!is_per_channel(outputs[0])) outputs[0] = to_channels_first(outputs[0], sizes);
    return outputs;
  }

  ir::Refs move_pool(const ir::Node& node, ir::Pool pool) {
    const SpatialAxes axes = pool.spec.axes;
    if (!axes.channels_first) return {};
    const auto split = [&](const Shape& x) {
      return Shape{axes.batch_sizes(x).size(), x[axes.channel()], axes.spatial_sizes(x).size()};
    };
    const auto channels_last = [&](const Shape& x) {
      return join(join(axes.batch_sizes(x), axes.spatial_sizes(x)), {x[axes.channel()]});
    };
    const auto is_movable = [&](const ir::Ref& input) { return has_source(input, split(input.shape)); };
    if (std::ranges::none_of(node.inputs, is_movable)) return {};

    ir::Refs inputs;
    for (const ir::Ref& input : node.inputs) {
      // An upstream without a source is the small side, and cheap to transpose.
      const size_t moved =
          is_movable(input) ? source_of(input)->value : swap_last_axes({input.value, split(input.shape)}).value;
      inputs.push_back({moved, channels_last(input.shape)});
    }
    pool.spec.axes.channels_first = false;
    const Shape& result = node.outputs[0].shape;
    const OpPtr op = node.kind.is<ir::Pool>() ? make_op(pool, node.outputs.size() > ir::Pool::indices)
                                              : make_op(ir::PoolGradient{pool}, channels_last(result));
    ir::Refs outputs = rewriter_.emit_op(op, inputs);
    for (ir::Ref& output : outputs) output = to_channels_first(output, split(result));
    return outputs;
  }

  OpRewriter rewriter_;
  std::unordered_map<size_t, LayoutSource> sources_;  ///< By value.
};

}  // namespace

void propagate_layouts(Recording& recording) { LayoutPass(recording).run(); }

}  // namespace tarn::capture
