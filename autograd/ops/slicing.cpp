// Taking a regular block out of a tensor, putting one into a tensor, and joining tensors.

#include <algorithm>

#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"
#include "backends/core/block_layout.hpp"

namespace tarn {
namespace {

using ir::Placement;

/// Works out a Placement, which starts as the whole tensor. Selecting 4:0:-2 on axis 1 of shape (3, 5) gives
/// block (3, 2), starts {0, 4} and steps {1, -2}.
struct Placer : Placement {
  explicit Placer(const Shape& shape)
      : Placement{shape, shape, std::vector<int64_t>(shape.rank(), 0), std::vector<int64_t>(shape.rank(), 1)} {}
  Placer(const Placement& given) : Placement(given) {}

  /// For vmap: the same block in each of `size` slices.
  Placement with_leading_axis(int64_t size) const {
    Placer result(join({size}, whole));
    result.block = join({size}, block);
    std::copy(starts.begin(), starts.end(), result.starts.begin() + 1);
    std::copy(steps.begin(), steps.end(), result.steps.begin() + 1);
    return result;
  }

  void select(int axis, const Slice& range) {
    const int64_t size = whole[axis];
    const int64_t step = std::max(range.step, -std::numeric_limits<int64_t>::max());
    if (step == 0) fail("slice: the step of axis {} is 0", axis);
    if (size == unknown) return;
    // Positions are clamped to [0, size] going forward, and to [-1, size - 1] going backward.
    const int64_t low = step > 0 ? 0 : -1;
    const auto place = [&](const std::optional<int64_t>& position, bool is_low_end) {
      if (!position) return is_low_end ? low : low + size;
      return std::clamp(*position < 0 ? *position + size : *position, low, low + size);
    };
    starts[axis] = place(range.start, step > 0);
    steps[axis] = step;
    const int64_t distance = (place(range.stop, step < 0) - starts[axis]) * (step > 0 ? 1 : -1);
    block[axis] = distance > 0 ? ceil_divide(distance, std::abs(step)) : 0;
  }
};

Tensor embed(const Tensor& x, const Placement& placement, double background);

/// Takes the block out of the whole. It and Embed are each the gradient of the other.
class Extract final : public BuiltinOp {
 public:
  explicit Extract(Placement placement) : placement_(std::move(placement)) {}

  std::string_view name() const override { return "slice"; }
  ir::Kind kind() const override { return ir::StridedSlice{placement_}; }
  Specs infer(const Specs& in) const override { return {{placement_.block, in[0].dtype}}; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.copy(out[0].shape(), *BlockLayout(placement_), *RowMajor(out[0].shape()), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override { return {embed(call.upstream[0], placement_, 0)}; }
  Tensors batch(const Batch& call) const override {
    return {apply_op<Extract>(call.inputs, Placer(placement_).with_leading_axis(call.size))};
  }

 private:
  Placement placement_;
};

/// Puts the block into a whole that is `background` elsewhere.
class Embed final : public BuiltinOp {
 public:
  Embed(Placement placement, double background) : placement_(std::move(placement)), background_(background) {}

  std::string_view name() const override { return "pad"; }
  ir::Kind kind() const override { return ir::Pad{placement_, background_}; }
  Specs infer(const Specs& in) const override { return {{placement_.whole, in[0].dtype}}; }
  bool runs_on_empty_input() const override { return true; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    backend.fill(background_, out[0]);
    if (in[0].size() == 0) return;
    backend.copy(in[0].shape(), *RowMajor(in[0].shape()), *BlockLayout(placement_), in[0], out[0]);
  }
  Tensors vjp(const Pullback& call) const override { return {apply_op<Extract>(call.upstream, placement_)}; }
  Tensors batch(const Batch& call) const override {
    return {embed(call.inputs[0], Placer(placement_).with_leading_axis(call.size), background_)};
  }

 private:
  Placement placement_;
  double background_;
};

Tensor embed(const Tensor& x, const Placement& placement, double background) {
  return apply_op<Embed>({x}, placement, background);
}

class Concatenate final : public LeadingAxesOp {
 public:
  explicit Concatenate(int axis) : axis_(axis) {}

  std::string_view name() const override { return "concatenate"; }
  ir::Kind kind() const override { return ir::Concatenate{axis_}; }
  Specs infer(const Specs& in) const override {
    Shape shape = in[0].shape.with(axis_, 0);
    for (const TensorSpec& part : in) {
      if (!compatible(part.shape, shape.with(axis_, unknown))) {
        fail("shapes {} and {} differ on an axis other than {}", in[0].shape, part.shape, axis_ + shape.rank());
      }
      const int64_t length = add_sizes(shape[axis_], part.shape[axis_]);
      for (int i = 0; i < shape.rank(); ++i) shape[i] = std::max(shape[i], part.shape[i]);
      shape[axis_] = length;
    }
    return {{shape, in[0].dtype}};
  }
  bool runs_on_empty_input() const override { return true; }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    RowMajor target(out[0].shape());
    for (const In& part : in) {
      if (part.size() > 0) backend.copy(part.shape(), *RowMajor(part.shape()), *target, part, out[0]);
      target->offset += part.shape()[axis_] * target->strides.end()[axis_];
    }
  }
  Tensors vjp(const Pullback& call) const override {
    Tensors gradients(call.inputs.size());
    int64_t start = 0;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const int64_t stop = start + call.inputs[i].shape()[axis_];
      if (call.wanted[i]) gradients[i] = ops::slice_axis(call.upstream[0], axis_, {start, stop});
      start = stop;
    }
    return gradients;
  }

 private:
  int axis_;  ///< From the end.
};

/// The positions that divide an axis into equal sections. On a free axis, only their number means anything.
std::vector<int64_t> equal_cuts(const Shape& shape, int64_t axis, int64_t sections) {
  // An empty or a free axis divides into any number, which must not exhaust the memory.
  constexpr int64_t most_empty_sections = 1 << 20;
  const int64_t size = std::max<int64_t>(shape[axis], 0);
  if (sections < 1 || size % sections != 0 || sections > std::max(size, most_empty_sections)) {
    fail("axis {} of shape {} does not divide into {} equal sections", axis, shape, sections);
  }
  std::vector<int64_t> cuts;
  for (int64_t i = 1; i < sections; ++i) cuts.push_back(i * (size / sections));
  return cuts;
}

}  // namespace

namespace ops {

Tensor slice(const Tensor& x, const std::vector<Slice>& slices) {
  if (std::ssize(slices) > x.rank()) fail("slice: {} ranges for shape {}", slices.size(), x.shape());
  Placer placement(x.shape());
  for (int axis = 0; axis < std::ssize(slices); ++axis) placement.select(axis, slices[axis]);
  const auto is_one = [](int64_t step) { return step == 1; };
  const bool is_whole =
      placement.block == x.shape() && std::all_of(placement.steps.begin(), placement.steps.end(), is_one);
  return is_whole ? x : apply_op<Extract>({x}, placement);
}

Tensor slice_axis(const Tensor& x, int64_t axis, const Slice& range) {
  std::vector<Slice> slices(in_context("slice", [&] { return x.shape().resolve_axis(axis); }) + 1);
  slices.back() = range;
  return slice(x, slices);
}

Tensor flip(const Tensor& x, int64_t axis) { return slice_axis(x, axis, {.step = -1}); }

Tensor pad(const Tensor& x, const std::vector<Margins>& margins, double value) {
  if (std::ssize(margins) != x.rank()) fail("pad: {} pairs of margins for shape {}", margins.size(), x.shape());
  Placer placement(x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Margins added = margins[axis];
    if (added.before < 0 || added.after < 0) fail("pad: margins [{}, {}] are negative", added.before, added.after);
    placement.starts[axis] = added.before;
    placement.whole[axis] = add_sizes(x.shape()[axis], checked_add(added.before, added.after));
  }
  return placement.whole == x.shape() ? x : embed(x, placement, value);
}

Tensor concatenate(const Tensors& tensors, int64_t axis) {
  if (tensors.empty()) fail("concatenate: there are no tensors");
  const int place = in_context("concatenate", [&] { return tensors[0].shape().resolve_axis(axis); });
  if (tensors.size() == 1) return tensors[0];
  DType dtype = DType::boolean;
  for (const Tensor& tensor : tensors) dtype = promote_types(dtype, tensor.dtype());
  Tensors parts;
  for (const Tensor& tensor : tensors) parts.push_back(tensor.to(dtype));
  return apply_op<Concatenate>(parts, place - tensors[0].rank());
}

Tensor stack(const Tensors& tensors, int64_t axis) {
  Tensors parts;
  for (const Tensor& tensor : tensors) parts.push_back(expand_dims(tensor, axis));
  return concatenate(parts, axis);
}

Tensors split(const Tensor& x, const Sizes& indices_or_sections, int64_t axis) {
  return in_context("split", [&] {
    const bool is_count = !indices_or_sections.empty() && indices_or_sections.listed_axes() == 0;
    const std::vector<int64_t>& given = indices_or_sections.values();
    const std::vector<int64_t> cuts = is_count ? equal_cuts(x.shape(), axis, given[0]) : given;
    Tensors parts;
    std::optional<int64_t> start;
    for (const int64_t cut : cuts) {
      parts.push_back(slice_axis(x, axis, {start, cut}));
      start = cut;
    }
    parts.push_back(slice_axis(x, axis, {start}));
    return parts;
  });
}

}  // namespace ops
}  // namespace tarn
