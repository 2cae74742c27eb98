#include "backends/cuda/kernels/small_steps.hpp"
#include "backends/cuda/kernels/transposition.hpp"

namespace tarn::cuda {
namespace {

using WideWord = Pack<uint32_t, wide_lanes>;

/// The matrices, if the block is dense on both sides and only its last two axes trade places.
std::optional<Transposition> as_transposition(const StridedLoop<2>& loop, In x, Out y) {
  constexpr int64_t least_side = 8;  // Thinner matrices would leave most of a tile empty.
  const size_t rank = loop.axes.size();
  if (size_of(x.dtype) != sizeof(uint32_t) || rank < 2 || rank > 3) return std::nullopt;
  const auto& columns = loop.axes[rank - 2];
  const auto& rows = loop.axes[rank - 1];
  const int64_t slab = rows.size * columns.size;
  const bool fits = std::min(rows.size, columns.size) >= least_side &&
                    columns.strides == std::array<int64_t, 2>{1, rows.size} &&
                    rows.strides == std::array<int64_t, 2>{columns.size, 1} &&
                    (rank == 2 || loop.axes[0].strides == std::array{slab, slab});
  if (!fits) return std::nullopt;
  return Transposition{x.as<uint32_t>() + loop.origin[0], y.as<uint32_t>() + loop.origin[1], rows.size, columns.size,
                       rank == 2 ? 1 : loop.axes[0].size};
}

/// The same loop in units of `factor` elements, if both sides consist of whole and aligned ones.
std::optional<StridedLoop<2>> widened(StridedLoop<2> loop, int64_t factor) {
  if (loop.inner_strides() != std::array<int64_t, 2>{1, 1}) return std::nullopt;
  std::vector<int64_t*> counts{&loop.axes.back().size};
  for (size_t side = 0; side < 2; ++side) {
    counts.push_back(&loop.origin[side]);
    for (size_t axis = 0; axis + 1 < loop.axes.size(); ++axis) counts.push_back(&loop.axes[axis].strides[side]);
  }
  for (int64_t* count : counts) {
    if (*count % factor != 0) return std::nullopt;
    *count /= factor;
  }
  return loop;
}

}  // namespace

void CudaBackend::copy(const Shape& block, const Layout& from, const Layout& to, In x, Out y) {
  const StridedLoop<2> loop(block, from, to);
  if (block.size() > most_small_elements) {
    if (const std::optional<Transposition> matrices = as_transposition(loop, x, y)) {
      transpose_together(context_, {*matrices});
      return;
    }
    const int64_t factor = int64_t{sizeof(WideWord)} / size_of(x.dtype);
    if (const std::optional<StridedLoop<2>> wide = widened(loop, factor)) {
      using Copy = StridedCopy<WideWord, most_strided_axes>;
      launch(context_, block.size() / factor,
             Copy{Offsets<2, most_strided_axes>(*wide), x.as<WideWord>(), y.as<WideWord>()});
      return;
    }
  }
  with_word(x.dtype, [&]<class Word>(Word) {
    launch_or_defer_strided(context_, block.size(), loop, [&]<int Axes>(const Offsets<2, Axes>& offsets) {
      return StridedCopy<Word, Axes>{offsets, x.as<Word>(), y.as<Word>()};
    });
  });
}

void CudaBackend::gather(In x, In indices, Out y) {
  const Context::Session session(context_);
  const Indices checked(indices, x.shape()[1], context_.fault());
  const int64_t rows = y.shape()[1];
  const int64_t inner = y.shape()[2];
  const int64_t factor = int64_t{sizeof(WideWord)} / size_of(x.dtype);
  const bool picks_wide_rows = indices.shape()[2] == 1 && inner % factor == 0 && y.size() > most_small_elements;
  if (picks_wide_rows) {
    launch(context_, y.size() / factor,
           Pick<WideWord>{checked, rows, inner / factor, x.as<WideWord>(), y.as<WideWord>()});
  } else {
    with_word(x.dtype, [&]<class Word>(Word) {
      launch_or_defer(context_, y.size(), Pick<Word>{checked, rows, inner, x.as<Word>(), y.as<Word>()});
    });
  }
  context_.report_faults();
}

void CudaBackend::scatter_add(In x, In indices, Out y) {
  if (x.dtype != DType::float32) {
    Backend::scatter_add(x, indices, y);
    return;
  }
  const Context::Session session(context_);
  constexpr int64_t busy_threads = 1 << 16;
  const int64_t lines = y.shape()[0] * y.shape()[2];
  int64_t buckets = 1;
  while (2 * buckets <= y.shape()[1] && lines * buckets < busy_threads) buckets *= 2;
  const Indices checked(indices, y.shape()[1], context_.fault());
  const Scatter scatter{checked, x.shape()[1], buckets, y.shape()[2], x.as<float>(), y.as<float>()};
  if (std::max(y.size(), x.size() * buckets) <= most_small_elements) {
    launch_or_defer(context_, lines * buckets, scatter);
  } else {
    launch(context_, lines * buckets, scatter);
  }
  context_.report_faults();
}

}  // namespace tarn::cuda
