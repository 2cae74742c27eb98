// `repeat` and `tile`, which are broadcasts between two reshapes.

#include <algorithm>

#include "autograd/ops/common.hpp"

namespace tarn {
namespace {

void check_repeats(const Sizes& repeats) {
  for (const int64_t count : repeats.values()) {
    if (count < 0) fail("repeats must not be negative, got {}", count);
  }
}

/// Lengthens `axis` by repeating each block of the axes from `first_in_block` on. With x seen as (blocks, block), the
/// result is (blocks, count, block). A block that includes `axis` tiles, and one that starts after it repeats entries.
Tensor repeat_blocks(const Tensor& x, int axis, int first_in_block, int64_t count) {
  if (count == 1) return x;
  const int64_t blocks = x.shape().slice(0, first_in_block).size();
  const int64_t block = x.shape().from(first_in_block).size();
  const Tensor copies = ops::broadcast_to(view_as(x, {blocks, 1, block}), {blocks, count, block});
  return view_as(copies, x.shape().with(axis, multiply_sizes(x.shape()[axis], count)));
}

/// The counts {2, 0, 1} give the indices {0, 0, 2}.
Tensor repeated_indices(const std::vector<int64_t>& counts, Device device) {
  int64_t total = 0;
  for (const int64_t count : counts) total = checked_add(total, count);
  const auto fill = [&](void* data) {
    auto* next = static_cast<int64_t*>(data);
    for (int64_t i = 0; i < std::ssize(counts); ++i) next = std::fill_n(next, counts[i], i);
  };
  return Tensor::generate({{total}, DType::int64}, fill, device);
}

}  // namespace

Tensor ops::repeat(const Tensor& x, const Sizes& repeats, std::optional<int64_t> axis) {
  if (!axis) return repeat(view_as(x, {x.size()}), repeats, 0);
  return in_context("repeat", [&] {
    check_repeats(repeats);
    const int place = x.shape().resolve_axis(*axis);
    const std::vector<int64_t>& counts = repeats.values();
    if (counts.size() == 1) return repeat_blocks(x, place, place + 1, counts[0]);
    if (!sizes_agree(x.shape()[place], std::ssize(counts))) {
      fail("{} counts for axis {} of shape {}; expected one count, or one for each entry", counts.size(), place,
           x.shape());
    }
    return take(x, repeated_indices(counts, x.device()), place);
  });
}

Tensor ops::tile(const Tensor& x, const Sizes& repeats) {
  return in_context("tile", [&] {
    check_repeats(repeats);
    const std::vector<int64_t>& counts = repeats.values();
    Tensor tiled = x;
    while (tiled.rank() < std::ssize(counts)) tiled = expand_dims(tiled, 0);
    const int first_axis = tiled.rank() - static_cast<int>(counts.size());
    for (int axis = tiled.rank() - 1; axis >= first_axis; --axis) {
      tiled = repeat_blocks(tiled, axis, axis, counts[axis - first_axis]);
    }
    return tiled;
  });
}

}  // namespace tarn
