// A value that is (outer, channels, inner) may have a twin that holds the same as (outer, inner, channels). An op whose
// inputs have twins works on those, and its result gets a twin too. Transposing a value then just gives its twin.

#include <unordered_map>

#include "autograd/capture/rewriter.hpp"
#include "autograd/ops/common.hpp"

namespace tarn::capture {
namespace {

struct Twin {
  size_t value;
  Shape sizes;  ///< (outer, channels, inner).

  Ref flat() const { return {value, {sizes[0], sizes[2], sizes[1]}}; }
};

/// (outer, a, b), if the transpose only swaps two neighbouring runs of axes that reach to the end.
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
  explicit LayoutPass(Program& program) : rewriter_(program) {}

  void run() {
    rewriter_.run([&](const Node& node) -> Refs {
      if (const auto* transpose = node.as<form::Transpose>()) return cancelled(node, *transpose);
      if (node.as<form::Elementwise>() != nullptr) return elementwise(node);
      if (node.as<form::Norm>() != nullptr) return norm(node);
      if (const auto* pool = node.as<form::Pool>()) return pooled(node, *pool);
      return {};
    });
  }

 private:
  const Twin* twin_of(const Ref& ref) const { return twins_.contains(ref.value) ? &twins_.at(ref.value) : nullptr; }

  /// The value whose twin is `result`.
  Ref restored(const Ref& result, const Shape& sizes) {
    const Twin twin{result.value, sizes};
    Ref value = rewriter_.emit(
        [](const Tensors& x) {
          return Tensors{ops::transpose(x[0], {0, 2, 1})};
        },
        {twin.flat()})[0];
    if (value.value != twin.value) twins_.emplace(value.value, twin);
    return value;
  }

  Refs cancelled(const Node& node, const form::Transpose& transpose) {
    const std::optional<Shape> sizes = swapped_runs(node.inputs[0].shape, transpose.axes);
    if (!sizes) return {};
    const Twin* twin = twin_of(node.inputs[0]);
    if (twin != nullptr && twin->sizes == *sizes) return {twin->flat()};
    twins_.emplace(node.outputs[0].value, Twin{node.inputs[0].value, {(*sizes)[0], (*sizes)[2], (*sizes)[1]}});
    return {};
  }

  Refs elementwise(const Node& node) {
    const int64_t size = node.outputs[0].shape.size();
    std::optional<Shape> sizes;
    Refs inputs = node.inputs;
    for (Ref& input : inputs) {
      const Twin* twin = twin_of(input);
      if (input.shape.size() == 1) {
        input.shape = {};
        continue;
      }
      if (twin == nullptr || input.shape.size() != size || sizes.value_or(twin->sizes) != twin->sizes) return {};
      sizes = twin->sizes;
      input = twin->flat();
    }
    if (!sizes || node.as<form::Broadcast>() != nullptr) return {};
    return {restored(rewriter_.emit(node.op, inputs)[0], *sizes)};
  }

  Refs norm(const Node& node) {
    const Shape& sizes = node.inputs[0].shape;
    Refs inputs = node.inputs;
    for (Ref& input : inputs) {
      if (input.shape.rank() < 3) continue;
      if (twin_of(input) == nullptr || twin_of(input)->sizes != sizes) return {};
      input = {twin_of(input)->value, {sizes[0] * sizes[2], sizes[1], 1}};
    }
    Refs outputs = rewriter_.emit(node.op, inputs);
    if (outputs[0].shape.rank() == 3) outputs[0] = restored(outputs[0], sizes);
    return outputs;
  }

  Refs pooled(const Node& node, form::Pool pool) {
    const SpatialAxes axes = pool.spec.axes;
    if (!std::exchange(pool.spec.axes.channels_first, false)) return {};
    const auto split = [&](const Shape& x) {
      return Shape{axes.batch_sizes(x).size(), x[axes.channel()], axes.spatial_sizes(x).size()};
    };
    const auto channels_last = [&](const Shape& x) {
      return join(join(axes.batch_sizes(x), axes.spatial_sizes(x)), {x[axes.channel()]});
    };
    Refs inputs = node.inputs;
    bool has_twin = false;
    for (const Ref& input : inputs)
      has_twin = has_twin || (twin_of(input) != nullptr && twin_of(input)->sizes == split(input.shape));
    if (!has_twin) return {};
    for (Ref& input : inputs) {
      // An upstream without a twin is the small side, and cheap to transpose.
      const bool is_twinned = twin_of(input) != nullptr && twin_of(input)->sizes == split(input.shape);
      const auto transposed = [](const Tensors& x) { return Tensors{ops::transpose(x[0], {0, 2, 1})}; };
      input = {
          is_twinned ? twin_of(input)->value : rewriter_.emit(transposed, {{input.value, split(input.shape)}})[0].value,
          channels_last(input.shape)};
    }
    Refs outputs = rewriter_.emit(pool_op(pool, node.outputs.size() > 1, channels_last(node.outputs[0].shape)), inputs);
    for (Ref& output : outputs) output = restored(output, split(node.outputs[0].shape));
    return outputs;
  }

  Rewriter rewriter_;
  std::unordered_map<size_t, Twin> twins_;
};

}  // namespace

void cancel_layout_changes(Program& program) { LayoutPass(program).run(); }

}  // namespace tarn::capture
