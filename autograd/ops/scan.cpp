// A scan is unrolled into ordinary ops, so tapes, vmap, capture and every backend serve it as they are. What keeps its
// gradient linear is Unstack: n separate slices would each send back a gradient the size of the whole sequence.

#include <tarn/ops/sequence.hpp>

#include <algorithm>

#include "autograd/core/tensor_data.hpp"
#include "autograd/ops/builtin_op.hpp"
#include "autograd/ops/common.hpp"
#include "backends/core/layouts.hpp"

namespace tarn {
namespace {

Shape without_axis(const Shape& shape, int64_t axis) {
  const int place = shape.resolve_axis(axis);
  return join(shape.slice(0, place), shape.from(place + 1));
}

class Unstack final : public LeadingAxesOp {
 public:
  explicit Unstack(int axis) : axis_(axis) {}

  std::string_view name() const override { return "unstack"; }
  ir::Kind kind() const override { return ir::Unstack{axis_}; }
  Specs infer(const Specs& in) const override {
    if (in[0].shape[axis_] == unknown)
      fail("the axis of shape {} is free, so its slices cannot be counted", in[0].shape);
    return Specs(in[0].shape[axis_], {without_axis(in[0].shape, axis_), in[0].dtype});
  }
  void run(Backend& backend, std::span<const In> in, std::span<const Out> out) const override {
    RowMajor source(in[0].shape());
    const int64_t step = source->strides.end()[axis_];
    source->strides.erase(source->strides.end() + axis_);
    const RowMajor target(out[0].shape());
    for (const Out& slice : out) {
      backend.copy(slice.shape(), *source, *target, in[0], slice);
      source->offset += step;
    }
  }
  Tensors vjp(const Pullback& call) const override { return {ops::stack(call.upstream, axis_)}; }

 private:
  int axis_;  ///< From the end.
};

/// `unknown` if it is free in every sequence.
int64_t common_length(const Tensors& sequences, int64_t axis) {
  if (sequences.empty()) fail("there is no sequence");
  int64_t length = unknown;
  for (const Tensor& sequence : sequences) {
    const int64_t own = sequence.shape()[axis];
    if (!sizes_agree(own, length)) fail("the sequences have the lengths {} and {}", length, own);
    length = std::max(length, own);
  }
  if (length == 0) fail("the sequence, of shape {}, has no steps", sequences[0].shape());
  return length;
}

void check_carry_is_kept(const Tensors& initial, const Tensors& next) {
  if (next.size() != initial.size())
    fail("scan: the step gives {} carried tensors for {}", next.size(), initial.size());
  for (size_t i = 0; i < next.size(); ++i) {
    if (compatible(next[i].shape(), initial[i].shape()) && next[i].dtype() == initial[i].dtype()) continue;
    fail("scan: carried tensor {} starts as {} {}, but the step makes it {} {}", i, initial[i].dtype(),
         initial[i].shape(), next[i].dtype(), next[i].shape());
  }
}

/// Only placeholders have free sizes, and one step tells their shapes.
ops::Scanned scan_shapes(const ops::ScanStep& step, const Tensors& initial, const Tensors& sequences, int64_t axis,
                         int64_t length) {
  Tensors slices;
  for (const Tensor& sequence : sequences) {
    slices.push_back(TensorData::placeholder({without_axis(sequence.shape(), axis), sequence.dtype()}));
  }
  ops::Scanned result = step(initial, slices);
  check_carry_is_kept(initial, result.carry);
  for (Tensor& output : result.outputs) {
    output = TensorData::placeholder({ops::expand_dims(output, axis).shape().with(axis, length), output.dtype()});
  }
  return result;
}

}  // namespace

Tensors ops::unstack(const Tensor& x, int64_t axis) {
  const int place = in_context("unstack", [&] { return x.shape().resolve_axis(axis); });
  return x.shape()[place] == 0 ? Tensors() : tarn::apply(std::make_shared<Unstack>(place - x.rank()), {x});
}

ops::Scanned ops::scan(const ScanStep& step, const Tensors& initial, const Tensors& sequences,
                       const ScanOptions& options) {
  const int64_t length = in_context("scan", [&] { return common_length(sequences, options.axis); });
  const auto has_free_size = [](const Tensor& sequence) { return !sequence.shape().is_known(); };
  if (std::ranges::any_of(sequences, has_free_size)) return scan_shapes(step, initial, sequences, options.axis, length);

  std::vector<Tensors> slices_by_position(length);
  for (const Tensor& sequence : sequences) {
    const Tensors slices = unstack(sequence, options.axis);
    for (int64_t position = 0; position < length; ++position) slices_by_position[position].push_back(slices[position]);
  }
  Scanned whole{initial};
  std::vector<Tensors> stacks;
  for (int64_t done = 0; done < length; ++done) {
    const int64_t position = options.reverse ? length - 1 - done : done;
    const Scanned next = step(whole.carry, slices_by_position[position]);
    check_carry_is_kept(initial, next.carry);
    if (done == 0) stacks.assign(next.outputs.size(), Tensors(length));
    if (next.outputs.size() != stacks.size()) {
      fail("scan: the step gives {} outputs, but gave {} at first", next.outputs.size(), stacks.size());
    }
    whole.carry = next.carry;
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i][position] = next.outputs[i];
  }
  for (const Tensors& parts : stacks) whole.outputs.push_back(stack(parts, options.axis));
  return whole;
}

}  // namespace tarn
